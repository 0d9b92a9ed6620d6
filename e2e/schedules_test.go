package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

// nightly is a schedule whose tick is twelve hours away, either way.
func nightly() string {
	return fmt.Sprintf(`schedule: "0 %d * * *"`, (time.Now().UTC().Hour()+12)%24)
}

func TestAPolicyAppliedBetweenTicksWaitsForTheNext(t *testing.T) {
	s := policyScene(t, "configmaps")
	o := s.yesterdaysConfigMap("long-expired", doomed)
	policy := s.policy("nightly", doomedConfigMaps, "expire: {after: 1h}", nightly())
	for range 2 { // nor does a restart bring it forward
		s.start()
		status := s.awaitCount(policy, "NotYetDue", 1)
		assert.InDelta(t, 11.5, status.NextRun.Sub(policy.GetCreationTimestamp().Time).Hours(), 1)
		assert.True(t, status.NextRun.Equal(status.NextDeadline))
		assert.Nil(t, status.LastRun)
		s.awaitMetric(1, "lapse_policy_objects", `state="matched"`)
		s.passTime(2)
		s.requirePresent(o)
		require.NoError(t, s.lapse.Stop())
	}
}

func TestTicksMissedInDowntimeGiveOneCatchUpRunUnlessThePolicyWasEdited(t *testing.T) {
	s := policyScene(t, "configmaps")
	missed := fmt.Sprintf("observedGeneration: 1, nextRun: %q", ago(60*time.Hour))
	policy := s.setStatus(s.policy("missed", doomedConfigMaps, nightly()), missed)
	s.setStatus(s.policy("edited", "match: {resources: [cm], names: [spared]}", nightly()), missed)
	edited := s.policy("edited", "match: {resources: [cm], names: [spared, more]}", nightly())
	due, spared, recent := s.yesterdaysConfigMap("due", doomed), s.yesterdaysConfigMap("spared"), s.configMap("made-since-the-last-tick", doomed)
	latecomer := s.yesterdaysConfigMap("latecomer")
	s.start()
	s.requireDeleted(due)
	status := s.awaitStatus(policy, "has run", func(status v1alpha1.PolicyStatus) bool { return status.LastRun != nil })
	assert.True(t, status.NextRun.After(time.Now()))
	s.awaitCount(edited, "NotYetDue", 1)

	s.patch(latecomer, doomed)
	s.awaitCount(policy, "NotYetDue", 2)
	s.lapse.Kill()
	s.start()
	s.awaitMetric(3, "lapse_policy_objects", `state="matched"`)
	s.passTime(2)
	s.requirePresent(spared, recent, latecomer)
}

func TestAnObjectThatWasProtectedAtItsTickWaitsForTheNext(t *testing.T) {
	s := policyScene(t, "configmaps", "secrets")
	policy := s.setStatus(s.policy("missed", doomedConfigMaps, nightly()), fmt.Sprintf("observedGeneration: 1, nextRun: %q", ago(36*time.Hour)))
	shielded, owner := s.yesterdaysConfigMap("shielded", `labels: {class: doomed, lapse.dev/protect: "true"}`), s.yesterdaysConfigMap("owner", doomed)
	precious := s.secret("precious", protected, ownedBy(owner))
	s.start()
	s.requireKept(shielded, "Protected")
	s.requireKept(owner, "ProtectedDependent")
	s.patch(shielded, unprotected)
	s.remove(precious)
	s.awaitCount(policy, "NotYetDue", 2)
	s.requirePresent(shielded, owner)
}

func TestFailuresInOneRunStopNeitherTheOthersNorLaterRuns(t *testing.T) {
	s := policyScene(t, "configmaps")
	proxy := s.throughProxy()
	const done = `done: "yes"`
	vanished, failing, plain := s.withData("vanished", done, doomed), s.withData("failing", done, doomed), s.withData("plain", done, doomed)
	lacking := s.withData("lacking", "other: field", doomed)
	release := proxy.holdUp(deleteOf(vanished))
	heal := proxy.inject(deleteOf(failing), answer(http.StatusInternalServerError, ""))
	s.start()
	policy := s.policy("run", doomedConfigMaps, condition("object.data.done == 'yes'"), `schedule: "@every 2s"`)
	s.awaitRequests(1, deleteOf(vanished))
	s.remove(vanished)
	release()
	s.awaitAudit(vanished, "gone", "Expired")
	s.awaitAudit(failing, "failed", "ServerError")
	s.requireDeleted(plain)
	heal()
	s.requireDeleted(failing)

	later := s.withData("later", done, doomed)
	s.requireDeleted(later)
	assert.True(t, s.auditOf(later)[0].Deadline.After(s.auditOf(plain)[0].Deadline))
	status := s.awaitStatus(policy, "has counted", func(status v1alpha1.PolicyStatus) bool { return status.Deleted == 3 })
	assert.Positive(t, status.Failed)
	assert.Contains(t, status.EvaluationError, `lacking: the condition "test" fails: there is no "done"`)
	s.requirePresent(lacking)
}

func TestTwentyPoliciesThatShareATickEachRunOnceWhileTheServerIsSlow(t *testing.T) {
	const period = 6
	s := policyScene(t, "configmaps")
	proxy := s.throughProxy()
	proxy.inject(func(r request) bool { return r.verb == http.MethodDelete || sent(http.MethodGet, "/configmaps")(r) },
		func(_ http.ResponseWriter, _ *http.Request, pass func()) {
			<-time.After(time.Second)
			pass()
		})
	var policies []object
	for i := range 20 {
		fields := []string{fmt.Sprintf(`match: {resources: [cm], names: ["p%d-*"]}`, i), fmt.Sprintf(`schedule: "@every %ds"`, period)}
		if i%2 == 0 {
			fields = append(fields, condition("now > timestamp(object.metadata.creationTimestamp)"))
		}
		policies = append(policies, s.policy(fmt.Sprint("p", i), fields...))
	}
	s.start()
	s.awaitRun(policies[0])
	for round := range 2 {
		var objects []object
		for i := range policies {
			objects = append(objects, s.configMap(fmt.Sprintf("p%d-%d", i, round)))
		}
		s.requireDeleted(objects...)
		for _, o := range objects {
			deadline := s.auditOf(o)[0].Deadline
			assert.True(t, deadline.Unix()%period == 0 && deadline.After(o.GetCreationTimestamp().Time), "%s went at %s", o.GetName(), deadline)
			assert.Len(t, proxy.seen(deleteOf(o)), 1)
		}
	}
	for _, policy := range policies {
		s.awaitStatus(policy, "has deleted two", func(status v1alpha1.PolicyStatus) bool { return status.Deleted == 2 && status.LastRun != nil })
	}
	assert.Empty(t, s.complaints())
}

// Time cannot be moved here, so objects expire around each change of the clocks, and status shows their ticks.
func TestATickThatTheClocksSkipOrRepeatFallsOnce(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.start()
	for expiry, tick := range map[string]string{
		"2100-03-28T00:00:00Z": "2100-03-28T01:00:00Z", // 02:30 does not exist, so it is 03:00
		"2100-03-28T01:00:00Z": "2100-03-29T00:30:00Z",
		"2100-10-31T00:00:00Z": "2100-10-31T00:30:00Z", // the first 02:30
		"2100-10-31T00:30:00Z": "2100-11-01T01:30:00Z", // and not the second
	} {
		policy := s.policy(unique("berlin"), doomedConfigMaps, `schedule: "30 2 * * *"`, "timeZone: Europe/Berlin", fmt.Sprintf(`expire: {at: "timestamp('%s')"}`, expiry))
		s.configMap("subject", doomed)
		assert.Equal(t, tick, s.awaitCount(policy, "NotYetDue", 1).NextDeadline.UTC().Format(time.RFC3339))
	}
}

func TestAConditionOnTheClockIsScannedPageByPageAtEachTick(t *testing.T) {
	s := policyScene(t, "configmaps")
	proxy := s.throughProxy()
	s.configMaps(260, asDoomed)
	ripe := time.Now().Add(6 * time.Second).UTC().Truncate(time.Second)
	o := s.withData("ripening", fmt.Sprintf("ripe: %q", ripe.Format(time.RFC3339)), doomed)
	policy := s.policy("ripe", doomedConfigMaps, `schedule: "@every 2s"`, condition("has(object.data) && now > timestamp(object.data.ripe)"))
	s.start()
	assert.Contains(t, s.awaitReason(policy, "Active"), "scans")
	s.requireDeleted(o)
	assert.False(t, s.auditOf(o)[0].Time.Before(ripe))
	assert.True(t, s.awaitRun(policy).Scans)
	pages := proxy.seen(sent(http.MethodGet, "/configmaps"))
	assert.True(t, slices.ContainsFunc(pages, func(r request) bool { return r.query.Has("continue") }))
	assert.False(t, slices.ContainsFunc(pages, func(r request) bool {
		ofMetadata := !streamsLists(t) && strings.Contains(r.accept, "PartialObjectMetadata")
		return !r.query.Has("limit") || !r.query.Has("continue") && r.query.Get("limit") != "250" && !ofMetadata
	}))

	heal := proxy.inject(sent(http.MethodGet, "/configmaps"), answer(http.StatusInternalServerError, ""))
	assert.Contains(t, s.awaitReason(policy, "Unknown"), "cannot list configmaps")
	heal()
	s.awaitReason(policy, "Active")
	assert.Len(t, s.configMapsLeft(), 260)
}

func TestIdlePoliciesAndTheirTicksListNothing(t *testing.T) {
	s := clusterPolicyScene(t, "podtemplates")
	proxy := s.throughProxy()
	template := func(name string) object {
		return s.apply(manifest("v1", "PodTemplate", name, "template: {spec: {"+containers+"}}"))
	}
	template("idle")
	var policies []object
	for i := range 50 {
		policies = append(policies, s.policy(fmt.Sprint("idle-", i), "match: {resources: [podtemplates]}", "expire: {after: 1h}", condition("has(object.template)")))
	}
	ticking := s.policy("ticking", "match: {resources: [podtemplates], names: [due]}", `schedule: "@every 1s"`)
	s.start("--discovery-interval=1s")
	for _, policy := range policies {
		s.awaitCount(policy, "NotYetDue", 1)
	}
	reads := func(r request) bool {
		// A watch that is only renewed lists nothing, and neither does the search for an install.
		return !r.query.Has("fieldSelector") && !strings.HasSuffix(r.path, "/configmaps/lapse") &&
			(r.query.Has("sendInitialEvents") || r.verb == http.MethodGet && strings.Contains(r.path, "/v1"))
	}
	lists, read := s.templateReads().lists, len(proxy.seen(reads))
	require.Positive(t, lists)
	s.requireDeleted(template("due"))
	for range 3 {
		assert.False(t, s.awaitRun(ticking).Scans)
	}
	assert.InDelta(t, lists, s.templateReads().lists, 0)
	assert.Len(t, proxy.seen(reads), read)
	assert.Len(t, slices.DeleteFunc(s.lapse.Log(), func(line harness.Line) bool { return line.Msg != "running a policy" }), 51)

	s.awaitRun(s.policy("scanning", "match: {resources: [podtemplates]}", `schedule: "@every 1s"`, condition("now < timestamp(0)")))
	s.until("the counts show a scan", func() bool { return s.templateReads().lists > lists+1 })
}
