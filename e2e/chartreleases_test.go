package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide/helm"
)

func TestThePresetLetsReleasesExpireAndGivesNobodyMoreThanThat(t *testing.T) {
	s, sh := chartScene(t)
	author, _ := s.listeningClient(s.credentials)
	s.applyFiles("../deploy/crds/*.yaml")
	s.grant("create,patch", "expirypolicies.lapse.dev", "clusterexpirypolicies.lapse.dev")
	s.grant("get,patch", "secrets")
	developer, r := s.terminalAs(s.credentials), releases{s, s.terminal(), "helm"}
	install := "helm upgrade --install lapse " + chart + " -n lapse --create-namespace --set presets.helmReleases=true"
	sh.must(install)
	s.awaitOutput(sh, "kubectl create secret generic token --dry-run=server --as system:serviceaccount:lapse:lapse", "no Secret but the lock")
	r.deploy("pr", "--set workloads=true --labels cleanup.kyverno.io/ttl=never")
	r.deploy("pr", "--set workloads=true --labels cleanup.kyverno.io/ttl=1h")
	for _, label := range []string{helm.RenewedKey + "=2001-01-01T000000Z", helm.SkipHooksKey + "=true", helm.LockKey + "=2"} {
		s.awaitOutput(developer.shell, "kubectl label --dry-run=server secret/sh.helm.release.v1.pr.v2 "+label, "takes the right to delete secrets")
	}
	s.startRendered("lapse")
	s.awaitWebhook()
	r.deploy("pr", "--set workloads=true"+dueAtOnce)
	r.requireGone("pr")
	assert.Empty(t, r.contents(s.namespace, "secrets,services,deployments,statefulsets"))
	assert.Empty(t, s.complaints())
	role := r.sh.must("lapse rbac releases.helm.sh 2>/dev/null")
	assert.Contains(t, role, "create")
	assert.NotContains(t, role, "- helm.sh")

	const match = "match: {resources: [releases.helm.sh], names: [none]}"
	tryBoth := func(own, cluster string) {
		t.Helper()
		if err := s.tryPolicy(author, "ExpiryPolicy", match, atOnce); own == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, own)
		}
		require.ErrorContains(t, s.tryPolicy(author, "ClusterExpiryPolicy", match, atOnce), cluster)
	}
	s.grant("delete", "secrets")
	tryBoth("delete deployments.apps", "delete *.*")
	sh.must(install + ",webhook.enabled=false")
	s.until("the admission policy is in force", func() bool { return s.tryPolicy(author, "ExpiryPolicy", match, atOnce) != nil })
	tryBoth("cannot delete configmaps", "cannot delete every resource")
	for _, resource := range helm.Usual() {
		s.grantIn(s.namespace, "delete", resource.String())
	}
	tryBoth("", "cannot delete every resource")
	require.NoError(t, s.tryPolicy(cluster.Client, "ClusterExpiryPolicy", match, atOnce))
}
