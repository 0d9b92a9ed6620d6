package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

type releaseVerdict struct {
	Resource, Name, Reason, Rule, Detail string
	Deletes                              bool
	Deadline                             time.Time
	Members, LeftBehind                  []struct{ Resource, Name string }
}

func (r releases) explain(name string) releaseVerdict {
	r.Helper()
	return decode[releaseVerdict](r.sh, "lapse explain -o json release/"+name)
}

func TestTheClusterAfterAReleaseExpiresEqualsThatAfterHelmUninstall(t *testing.T) {
	withEachHelm(t, func(r releases) {
		kind, twin := r.ownGadgets("Namespaced"), r.apply(namespaceManifest(unique("twin"))).GetName()
		r.grant(deleting, kind.resource)
		r.grant("get", "clusterroles.rbac.authorization.k8s.io")
		r.letEditDelete(kind)
		gadget := func(name string) string { return manifest(kind.group+"/v1", "Gadget", name, "") }
		kinds := "configmaps,secrets,services,endpoints,serviceaccounts,pvc,pods,deployments,replicasets,statefulsets,controllerrevisions," + kind.resource
		for _, namespace := range []string{twin, r.namespace} {
			flags := "--set workloads=true --labels cleanup.kyverno.io/ttl=2d -n " + namespace
			r.deploy("pr", flags, gadget("dropped"))
			r.deploy("pr", flags+" --set colour=red", gadget("b"), gadget("a"))
			r.deploy("pr", flags+" --set colour=blue", gadget("b"), gadget("a"))
			r.until("the database runs", func() bool { return slices.Contains(r.contents(namespace, "pods"), "Pod/pr-db-0") })
		}
		r.start()
		plan := decode[struct{ Items []releaseVerdict }](r.sh, "lapse plan -o json").Items
		require.Len(r, plan, 1)
		assert.Equal(r, []any{"releases.helm.sh", "pr", true}, []any{plan[0].Resource, plan[0].Name, plan[0].Deletes})
		assert.Contains(r, r.sh.must("lapse plan releases"), "statefulsets.apps/pr-db")

		r.sh.must(r.helm + " uninstall pr -n " + twin + "; lapse ttl release/pr 0")
		assert.Contains(r, r.requireGone("pr").Detail, "pr-kept")
		left := []string{"ConfigMap/pr-kept", "PersistentVolumeClaim/data-pr-db-0"}
		for _, namespace := range []string{twin, r.namespace} {
			r.until("the garbage is collected", func() bool { return len(r.contents(namespace, kinds)) <= len(left) })
			assert.Equal(r, left, r.contents(namespace, kinds), namespace)
		}
		members := []string{
			"services/pr-front", "statefulsets.apps/pr-db", "deployments.apps/pr-web", "persistentvolumeclaims/pr-uploads",
			"configmaps/pr-settings", "secrets/pr-login", "serviceaccounts/pr-account", kind.resource + "/b", kind.resource + "/a",
		}
		var planned []string
		for _, member := range plan[0].Members {
			planned = append(planned, member.Resource+"/"+member.Name)
		}
		assert.Equal(r, members, planned)
		assert.Equal(r, append(members, "secrets/sh.helm.release.v1.pr.v1", "secrets/sh.helm.release.v1.pr.v2", "secrets/sh.helm.release.v1.pr.v3"), r.deletedOf("pr"))
		assert.Equal(r, "[]\n", r.sh.must(r.helm+" list --pending --deployed --failed --uninstalling -o json"))
		assert.Empty(r, r.complaints())
		r.deploy("pr", "--set workloads=true")
	}, chartWorkloads()...)
}

func TestUpgradesAndRollbacksRenewAReleaseAndKeepWhatTheCommandsWrote(t *testing.T) {
	withEachHelm(t, func(r releases) {
		r.throughProxy()
		r.start()
		r.deploy("pr", "--labels cleanup.kyverno.io/ttl=1h")
		last := r.explain("pr").Deadline
		require.WithinDuration(r, time.Now().Add(time.Hour), last, 5*time.Minute)
		deploys := []string{r.deployCommand("pr", "--set colour=red"), r.helm + " rollback pr 1"}
		for _, command := range deploys {
			r.passTime(2)
			r.sh.must(command)
			next := r.explain("pr").Deadline
			require.True(r, next.After(last), command)
			last = next
		}
		assert.Empty(r, r.proxy.seen(func(sent request) bool { return strings.Contains(sent.path, r.namespace+"/secrets/") }), "no record is read before it is due")

		r.sh.must("lapse ttl release/pr 3h; lapse ttl releases -l name=pr --extend 2d")
		last = r.explain("pr").Deadline
		require.WithinDuration(r, time.Now().Add(51*time.Hour), last, 5*time.Minute)
		for _, command := range deploys {
			r.sh.must(command)
			require.Equal(r, last, r.explain("pr").Deadline, command)
		}

		r.sh.must("lapse protect release pr")
		r.deploy("pr", dueAtOnce+",lapse.dev/renewed-at=null")
		r.requireWhole("pr", "Protected")
		r.sh.must(r.helm + " rollback pr 1")
		require.Equal(r, "Protected", r.explain("pr").Reason)
		assert.Contains(r, r.sh.must("lapse unprotect release/pr"), "releases.helm.sh/pr goes in 2d")

		r.sh.must("lapse ttl release/pr never")
		r.deploy("pr", "--labels cleanup.kyverno.io/ttl=3s,lapse.dev/renewed-at=null")
		assert.GreaterOrEqual(r, r.requireGone("pr").Lateness, 0.0)
		assert.Empty(r, r.settings())
	})
}

func TestOnlyTheHighestRevisionGivesAReleaseItsTTL(t *testing.T) {
	r := parallelReleases(t)
	r.deploy("spared", dueAtOnce)
	r.deploy("spared", "--labels cleanup.kyverno.io/ttl=null")
	r.deploy("once-protected", "--labels lapse.dev/protect=true")
	r.deploy("once-protected", dueAtOnce+",lapse.dev/protect=null")
	r.deploy("history", dueAtOnce, manifest("v1", "ConfigMap", "left", "", annotation("helm.sh/resource-policy", "keep")))
	r.sh.must("helm uninstall history --keep-history; HELM_DRIVER=configmap " + r.deployCommand("elsewhere", dueAtOnce))
	r.start()
	assert.Contains(t, r.requireWhole("once-protected", "Protected"), "its record secrets "+r.namespace+"/sh.helm.release.v1.once-protected.v1")
	assert.Contains(t, r.requireKept(r.named("configmap", "sh.helm.release.v1.elsewhere.v1"), "ForeignOwner").Detail, "stores in Secrets")
	r.requireGone("history")
	assert.Equal(t, []string{"secrets/sh.helm.release.v1.history.v1"}, r.deletedOf("history"))
	assert.Contains(t, r.sh.must("lapse unprotect release/once-protected"), "goes now")
	r.requireGone("once-protected")
	assert.False(t, slices.ContainsFunc(r.lapse.Audit(), func(line harness.Line) bool { return strings.Contains(line.Name, "spared") }))

	r.sh.must("kubectl delete secret sh.helm.release.v1.spared.v2")
	assert.Contains(t, r.requireWhole("spared", "Unknown"), "superseded")
	r.patch(r.named("secret", "sh.helm.release.v1.spared.v1"), "labels: {status: deployed}")
	r.requireGone("spared")
	assert.Contains(t, r.sh.refused("lapse ttl release/spared 1h"), `releases.helm.sh "spared" not found`)
}

func TestAPendingReleaseWaitsAndRefusesTheCommands(t *testing.T) {
	r := parallelReleases(t)
	r.deploy("pr", dueAtOnce)
	record := r.named("secret", "sh.helm.release.v1.pr.v1")
	r.patch(record, "labels: {status: pending-install}")
	r.start()
	r.passTime(2)
	assert.Equal(t, record.GetCreationTimestamp().Add(time.Hour).UTC(), r.explain("pr").Deadline)
	assert.Contains(t, r.sh.refused("lapse protect release/pr"), "it is pending")
	assert.Empty(t, r.deletedOf("pr"))
	r.backdate(r.current(record))
	r.requireGone("pr")
}

func TestAPolicyKeepsTheNewestReleasesAndItsBreakerCountsEachOnce(t *testing.T) {
	r := parallelReleases(t)
	r.withPolicies(v1alpha1.ExpiryPolicies)
	for _, name := range []string{"pr-1", "pr-2", "pr-3", "other"} {
		r.deploy(name, "--labels tier=preview")
	}
	r.deploy("pr-main", "--labels tier=preview")
	r.deploy("pr-main", "--labels tier=stable")
	r.start()
	r.passTime(2)
	r.deploy("pr-1", "--set colour=red")
	fields := []string{"match: {resources: [releases.helm.sh], names: [pr-*], selector: {matchLabels: {tier: preview}}}", "keep: {newest: 1}", `expire: {after: "0", from: LastDeployed}`}
	draft := r.sh.write("policy.yaml", manifest(policyVersion, "ExpiryPolicy", "previews", spec(fields...)))
	var planned []string
	for _, item := range decode[struct{ Items []releaseVerdict }](r.sh, "lapse validate --strict -f "+draft+" >&2; lapse plan -o json -f "+draft).Items {
		planned = append(planned, item.Name+" "+item.Reason)
	}
	assert.ElementsMatch(t, []string{"pr-2 Expired", "pr-3 Expired", "pr-1 Retained"}, planned)

	r.awaitReason(r.policy("previews", append(fields, "limits: {maxDeletes: 1}")...), "LimitReached")
	assert.Empty(t, slices.Concat(r.deletedOf("pr-2"), r.deletedOf("pr-3")))
	policy := r.policy("previews", append(fields, "limits: {maxDeletes: 2}")...)
	r.requireGone("pr-2")
	r.requireGone("pr-3")
	r.awaitStatus(policy, "has deleted two", func(status v1alpha1.PolicyStatus) bool { return status.Deleted == 2 && status.Matched == 1 })
	assert.Equal(t, "other\npr-1\npr-main\n", r.sh.must("helm list --short"))
	assert.Contains(t, r.awaitReason(r.policy("bare", "match: {resources: [releases]}", atOnce), "InvalidPolicy"), "write releases.helm.sh")
}

func TestAReleaseHasOneWarningAndOnePostAndItsValuesReachNeither(t *testing.T) {
	r := parallelReleases(t)
	var mu sync.Mutex
	var posts string
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, post *http.Request) {
		body, _ := io.ReadAll(post.Body)
		mu.Lock()
		defer mu.Unlock()
		posts += string(body)
	}))
	t.Cleanup(chat.Close)
	r.deploy("pr", "")
	r.deploy("pr", "--labels cleanup.kyverno.io/ttl=30m")
	archive := r.folderStore()
	sh := r.archiving(archive, "--warn-before=1h", "--notify-url="+chat.URL)
	r.awaitRelease("pr", "warned", "NotYetDue")
	shown := sh.must("lapse explain release/pr; lapse plan -o yaml")
	r.deploy("pr", dueAtOnce)
	r.requireGone("pr")
	require.NoError(t, r.lapse.Stop())
	mu.Lock()
	defer mu.Unlock()
	assert.Equal(t, []int{2, 2}, []int{strings.Count(posts, `"resource":`), strings.Count(posts, `"resource":"releases.helm.sh"`)}, posts)
	assert.Equal(t, "release/pr\n", sh.must(`kubectl get events --no-headers | awk '$3 == "ExpiresSoon" {print $4}'`))
	everything := fmt.Sprint(shown, posts, r.lapse.Audit(), r.lapse.Log(), sh.must("kubectl get events -o yaml; find "+archive.location+" -type f -exec cat {} +"))
	assert.NotContains(t, everything, password)
	assert.NotContains(t, everything, `"kind": "Secret"`)

	restored := sh.must(`lapse restore "$A" release/pr`)
	assert.Contains(t, restored, "only its members are back")
	assert.Contains(t, restored, "secrets/pr-login")
	assert.Equal(t, []string{"ConfigMap/pr-settings"}, r.settings())
	r.deploy("pr", "--set colour=red")
}

func TestARestoredReleaseCanBeUpgradedAndRolledBack(t *testing.T) {
	withEachHelm(t, func(r releases) {
		r.deploy("pr", "--set workloads=true,password=other")
		r.deploy("pr", "--reuse-values --set colour=red"+dueAtOnce)
		const kinds = "configmaps,secrets,services,serviceaccounts,deployments,statefulsets"
		before := r.contents(r.namespace, kinds)
		sh := r.archiving(r.folderStore(), "--archive-secrets")
		r.requireGone("pr")
		r.until("its claim is gone", func() bool { return !strings.Contains(sh.must("kubectl get pvc"), "pr-uploads") })
		assert.Equal(r, []string{"pr"}, sh.archived(""))
		assert.Contains(r, sh.must(`lapse explain "$A" release/pr`), "brings it back")

		r.deploy("pr", "")
		assert.Contains(r, sh.refused(`lapse restore "$A" release/pr`), "a release of that name is installed")
		r.sh.must(r.helm + " uninstall pr")
		assert.Contains(r, sh.must(`lapse restore "$A" release/pr`), "releases.helm.sh/pr restored")
		assert.Equal(r, before, r.contents(r.namespace, kinds))
		sh.must(`lapse restore "$A" release/pr`)
		r.sh.must(fmt.Sprintf("%s upgrade pr %s --reuse-values --set colour=blue", r.helm, previewChart))
		assert.Equal(r, "blue b3RoZXI=", sh.must("kubectl get configmap/pr-settings secret/pr-login -o jsonpath='{.items[0].data.colour} {.items[1].data.password}'"))
		r.sh.must(r.helm + " rollback pr 1")
		assert.Equal(r, "Protected", r.explain("pr").Reason)
	}, chartWorkloads()...)
}
