package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

func TestAMemberThatTheScopeLeavesOutKeepsItsRelease(t *testing.T) {
	r := parallelReleases(t, "serviceaccounts")
	r.deploy("pr", dueAtOnce, manifest("v1", "ServiceAccount", "account", ""))
	r.start("--exclude-resources=serviceaccounts")
	assert.Contains(t, r.requireWhole("pr", "Forbidden"), "leaves it out")
}

func TestATenantsRoleOnAMemberServesItsPolicyAndNoLabel(t *testing.T) {
	r := releaseScene(t)
	r.withPolicies(v1alpha1.ExpiryPolicies)
	r.scope = nil
	r.grantIn(r.namespace, deleting, "serviceaccounts")
	labelled, matched := unique("labelled"), unique("matched")
	r.deploy(labelled, dueAtOnce, manifest("v1", "ServiceAccount", labelled, ""))
	r.deploy(matched, "", manifest("v1", "ServiceAccount", matched, ""))
	r.policy("releases", "match: {resources: [releases.helm.sh], names: ["+matched+"]}", atOnce)
	r.policy("accounts", "match: {resources: [serviceaccounts], names: [none]}", atOnce)
	r.start()
	r.requireGone(matched)
	r.sh.must("lapse ttl release/" + labelled + " 1s") // a new version is judged by the rights that the policy has had reviewed
	r.until("the label is refused the Role", func() bool {
		require.Empty(t, r.deletedOf(labelled))
		return strings.Contains(fmt.Sprint(r.lapse.Audit()), "only policies may delete it by a Role")
	})
}

func TestAReleaseStaysWholeUntilTheArchiveTakesAllOfIt(t *testing.T) {
	needs(t, "prlimit")
	r := parallelReleases(t)
	r.deploy("pr", "", manifest("v1", "ConfigMap", "z-large", "data: {text: "+strings.Repeat("x", 100_000)+"}"))
	before := r.settings()
	sh := r.archiving(r.folderStore())
	limit := fmt.Sprintf("prlimit --pid %d --fsize=", r.lapse.PID())
	sh.must(limit + "50000:; lapse ttl release/pr 0")
	r.awaitRelease("pr", "failed", "ArchiveFailed")
	require.Equal(t, before, r.settings())
	sh.must(limit + "unlimited:")
	r.requireGone("pr")
}

func TestAMemberThatChangesAfterItsReleaseIsArchivedIsArchivedAgain(t *testing.T) {
	r := parallelReleases(t)
	r.deploy("pr", "--set colour=red"+dueAtOnce)
	release := r.throughProxy().holdUp(locksARelease)
	sh := r.archiving(r.folderStore())
	r.awaitRequests(1, locksARelease)
	sh.must(`kubectl patch configmap/pr-settings -p '{"data": {"colour": "blue"}}'`)
	release()
	r.requireGone("pr")
	sh.must(`lapse restore "$A" release/pr`)
	assert.Equal(t, "blue", sh.must("kubectl get configmap/pr-settings -o jsonpath='{.data.colour}'"))
}

func TestADryRunLeavesTheLockOfAnotherProcess(t *testing.T) {
	r := parallelReleases(t)
	r.deploy("pr", "--labels cleanup.kyverno.io/ttl=2d")
	lock := r.apply(manifest("v1", "Secret", "sh.helm.release.v1.pr.v2", "type: helm.sh/release.v1",
		`labels: {owner: helm, name: pr, version: "2", status: pending-upgrade, lapse.dev/lock: "2"}`))
	r.backdate(lock)
	r.start("--dry-run")
	r.awaitAudit(r.configMap("marker", `labels: {cleanup.kyverno.io/ttl: 3s}`), "dry-run", "DryRun")
	r.requirePresent(lock)
	require.NoError(t, r.lapse.Stop())
	r.start()
	r.awaitGone(lock)
}
