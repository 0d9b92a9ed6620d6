package e2e

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-lapse/lapse/decide"
)

// showDeadlines makes lapse write each deadline of the next hours to the audit trail.
const showDeadlines = "--warn-before=3h"

// period is the time within which a change was made or seen.
type period struct{ from, until time.Time }

// requireCountsFrom checks that lapse's deadline is the duration after a time in the period. Stored times have whole seconds.
func (s *scene) requireCountsFrom(o object, change period, duration time.Duration) {
	s.Helper()
	deadline := s.awaitAudit(o, "warned", "NotYetDue").Deadline
	assert.WithinRange(s, deadline.Add(-duration), change.from.Truncate(time.Second), change.until.Add(time.Second), o.GetName())
	s.requirePresent(o)
}

func renewedAgo(duration time.Duration) string {
	return annotation(decide.RenewedAtAnnotation, ago(duration))
}

// overdueChanges makes objects of yesterday under the label and under a policy. After change, two hours from their
// creation or renewal are long over. The last ones lose their renewal, which leaves no time in managedFields.
func (s *scene) overdueChanges() (written, removed []object, change func()) {
	s.Helper()
	s.policy("doomed", doomedConfigMaps, "expire: {after: 2h}")
	const week = 7 * 24 * time.Hour
	changes := map[object]string{}
	add := func(name, change string, metadata ...string) object {
		o := s.yesterdaysConfigMap(name, metadata...)
		changes[o] = change
		return o
	}
	// An object that is created with no field at all never gets managedFields.
	const other = "labels: {team: web}"
	written = []object{
		add("new-label", ttl("2h"), other),
		add("shorter-label", ttl("2h"), ttl("30d")),
		add("was-never", ttl("2h"), ttl("never")),
		add("renewal-goes-back", renewedAgo(5*time.Hour), ttl("2h"), renewedAgo(-week)),
		add("policy-newly-matched", doomed, other),
		add("policy-renewal-goes-back", renewedAgo(5*time.Hour), doomed, renewedAgo(-week)),
	}
	removed = []object{
		add("renewal-vanishes", "annotations: null", ttl("2h"), renewedAgo(-week)),
		add("policy-renewal-vanishes", "annotations: null", doomed, renewedAgo(-week)),
	}
	return written, removed, func() {
		for o, change := range changes {
			s.patch(o, change)
		}
	}
}

func TestADurationCountsFromTheChangeThatWouldMakeItOverdueAcrossRestarts(t *testing.T) {
	s := policyScene(t, "configmaps")
	home := s.withHome()
	written, removed, change := s.overdueChanges()
	objects := slices.Concat(written, removed)
	marker := s.yesterdaysConfigMap("marker", doomed)
	s.start(showDeadlines, "--relabel-grace=1s")
	s.requireDeleted(marker) // so the policy runs
	changed := period{from: time.Now()}
	change()
	for _, o := range objects {
		s.awaitAudit(o, "warned", "NotYetDue")
		s.awaitEvent(o, "RelabelGrace")
	}
	changed.until = time.Now()
	for _, o := range objects {
		s.requireCountsFrom(o, changed, 2*time.Hour)
	}

	s.awaitStateSaved(home)
	changed.until = time.Now() // a renewal that has gone back is stored with the time of that write
	s.passTime(3)
	for _, o := range objects {
		s.patch(o, annotation("touched", "later")) // by the same field manager, which must not move the deadline
	}
	s.lapse.Kill()
	s.start(showDeadlines, "--relabel-grace=1s")
	for _, o := range objects {
		s.requireCountsFrom(o, changed, 2*time.Hour)
	}
	user := s.terminal()
	for _, o := range objects {
		assert.WithinRange(t, user.deadline("cm/"+o.GetName()+s.awaitSettings(home)).Add(-2*time.Hour),
			changed.from.Truncate(time.Second), changed.until.Add(time.Second), "lapse explain cm/%s", o.GetName())
	}
}

func TestADurationCountsFromAChangeThatWasMadeWhileLapseWasDown(t *testing.T) {
	s := policyScene(t, "configmaps")
	written, removed, change := s.overdueChanges()
	changed := period{from: time.Now()}
	change()
	changed.until = time.Now()
	for _, o := range removed {
		s.remove(o)
	}
	untouched := []object{s.yesterdaysConfigMap("labelled-at-birth", ttl("2h")), s.yesterdaysConfigMap("matched-at-birth", doomed)}
	annotated := s.yesterdaysConfigMap("annotated-by-another", ttl("2h"))
	s.patch(annotated, annotation("touched", "today"))
	s.until("the start cannot be taken for the change", func() bool { return time.Since(changed.until) > 2*time.Second })
	s.start(showDeadlines, "--relabel-grace=1s")
	for _, o := range written {
		s.requireCountsFrom(o, changed, 2*time.Hour)
	}
	s.requireDeleted(append(untouched, annotated)...)
}

func TestRollingBackOrReplacingADeploymentDoesNotDeleteIt(t *testing.T) {
	needs(t, "kubectl")
	t.Parallel()
	for name, script := range map[string]string{
		"rollout undo": "kubectl rollout undo deploy/web",
		"replace":      `kubectl replace -f "$HOME/web.yaml"`,
	} {
		t.Run(name, func(t *testing.T) {
			s := parallelScene(t, "configmaps", "deployments.apps")
			home, user := s.withHome(), s.terminal()
			// As "lapse ttl deploy/web 1h" left it five hours ago.
			deployment, _, _ := s.deployment("web", "", ttl("1h"), renewedAgo(5*time.Hour))
			s.backdate(s.current(deployment))
			user.write("web.yaml", "---\n"+manifest("apps/v1", "Deployment", "web",
				"spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {"+containers+"}}}", ttl("1h")))
			user.must("kubectl set image deploy/web main=newer")
			s.until("there is a second revision", func() bool {
				var sets appsv1.ReplicaSetList
				require.NoError(t, cluster.Client.List(t.Context(), &sets, client.InNamespace(s.namespace)))
				return len(sets.Items) == 2
			})
			user.must("lapse ttl deploy/web --extend 7d")
			s.start(showDeadlines, "--relabel-grace=1s")
			s.passTime(0)

			changed := period{from: time.Now()}
			user.must(script)
			s.awaitAudit(deployment, "warned", "NotYetDue")
			changed.until = time.Now()
			s.requireCountsFrom(deployment, changed, time.Hour)
			s.awaitStateSaved(home)
			s.lapse.Kill()
			s.start(showDeadlines, "--relabel-grace=1s")
			s.requireCountsFrom(deployment, changed, time.Hour)

			s.patch(deployment, ttl("2s"))
			s.requireDeleted(deployment)
		})
	}
}

func TestTheGraceIsTheLeastWaitAndOnlyForAChangeThatMakesAnObjectOverdue(t *testing.T) {
	s := parallelScene(t, "configmaps")
	old, young, inTime := s.yesterdaysConfigMap("old"), s.configMap("young"), s.yesterdaysConfigMap("in-time")
	s.start(showDeadlines, "--relabel-grace=2h")
	s.passTime(3)
	changed := period{from: time.Now()}
	s.patch(old, ttl("1s"))
	s.patch(young, ttl("1s"))
	s.patch(inTime, ttl("25h"))
	s.passTime(2)
	changed.until = time.Now()
	s.requireCountsFrom(old, changed, 2*time.Hour)
	s.requireCountsFrom(young, changed, 2*time.Hour)
	assert.WithinDuration(t, inTime.GetCreationTimestamp().Add(25*time.Hour), s.awaitAudit(inTime, "warned", "NotYetDue").Deadline, 0)
	assert.Empty(t, s.events(inTime, "RelabelGrace"))
}

func TestZeroAndInstantsMeanWhatTheySay(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.policy("doomed", doomedConfigMaps, atOnce)
	relabelled := func() (objects []object) {
		for _, change := range []string{expired, ttl("0s"), ttl("2020-01-01"), ttl(instant(time.Now().Add(-time.Minute))), doomed} {
			o := s.yesterdaysConfigMap(unique("old"))
			s.patch(o, change)
			objects = append(objects, o)
		}
		return objects
	}
	whileDown := relabelled()
	s.start("--relabel-grace=1h")
	s.requireDeleted(whileDown...)
	s.requireDeleted(relabelled()...)
}

func TestEditingAPolicyGivesNoGrace(t *testing.T) {
	s := policyScene(t, "configmaps")
	o := s.yesterdaysConfigMap("old", doomed)
	policy := s.policy("doomed", doomedConfigMaps, "expire: {after: 30d}")
	s.start("--relabel-grace=1h")
	s.awaitCount(policy, "NotYetDue", 1)
	s.policy("doomed", doomedConfigMaps, "expire: {after: 2h}")
	s.requireDeleted(o)
}

// keepBusy patches the object until it is gone or the test ends.
func (s *scene) keepBusy(o object, every time.Duration) {
	ctx, stop := context.WithCancel(s.Context())
	var patcher sync.WaitGroup
	s.Cleanup(func() {
		stop()
		patcher.Wait()
	})
	patcher.Go(func() {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for i := 0; patchMetadata(ctx, o, annotation("touched", strconv.Itoa(i))) == nil; i++ {
			<-ticker.C
		}
	})
}

// One field manager writes the label and all later changes, so its time in managedFields never stands still.
func TestABusyObjectStillGoesAfterAChange(t *testing.T) {
	s := policyScene(t, "configmaps")
	s.policy("doomed", doomedConfigMaps, "expire: {after: 4s}")
	relabelled := func() (objects []object) {
		for _, change := range []string{ttl("4s"), doomed} {
			o := s.yesterdaysConfigMap(unique("busy"))
			s.patch(o, change)
			s.keepBusy(o, 200*time.Millisecond)
			objects = append(objects, o)
		}
		return objects
	}
	requireDeletedSince := func(began time.Time, objects []object) {
		s.requireDeleted(objects...)
		for _, o := range objects {
			assert.False(t, s.awaitAudit(o, "deleted", "Expired").Time.Before(began.Truncate(time.Second).Add(4*time.Second)), "%s went early", o.GetName())
		}
	}
	began, whileDown := time.Now(), relabelled()
	s.start("--relabel-grace=1s")
	requireDeletedSince(began, whileDown)
	requireDeletedSince(time.Now(), relabelled())
}
