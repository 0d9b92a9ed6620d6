package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// One control plane serves both, as an install binds every lapse that can see it.
func TestAnInstallsStopOutlastsHelmAndABareRunBesideItDeletesNothing(t *testing.T) {
	const home = "cleanup"
	s, sh := chartScene(t)
	helm := "helm upgrade --install lapse " + chart + " -n " + home + " --create-namespace --set presets.configMaps=true"
	sh.must(helm)
	s.startRendered(home)
	user, flag := s.terminal(), s.awaitSettings(home)

	for _, pause := range []string{"kubectl annotate -n " + home + " configmap/lapse lapse.dev/paused=true", "lapse pause --reason migration" + flag} {
		user.must(pause)
		s.awaitMetric(1, "lapse_paused", `reason="Paused"`)
		o := s.configMap(unique("due"), expired)
		for _, script := range []string{helm + " --set workers=8", helm + " --force-replace --server-side=false", "kubectl delete -n " + home + " configmap/lapse"} {
			t.Log(pause, "; ", script)
			s.awaitStopCoOwned(home)
			s.until(script+" has not met a renewal of the Lease", func() bool {
				output, err := sh.try(script)
				require.True(t, err == nil || strings.Contains(output, "the object has been modified"), output)
				return err == nil
			})
			s.requireStillPaused(o)
		}
		s.awaitStopCoOwned(home)
		require.NoError(t, s.lapse.Stop())
		sh.must("helm uninstall lapse -n " + home + "; " + helm)
		s.startRendered(home)
		s.requireStillPaused(o)
		user.must("lapse resume" + flag)
		s.requireDeleted(o)
	}

	require.NoError(t, s.lapse.Stop())
	bare := s.replica()
	bare.credentials, bare.environment = cluster.Admin(), nil
	o := s.configMap("due", expired)
	requireRefused := func(flags ...string) {
		t.Helper()
		output, err := runToEnd(t, append([]string{"run", "--kubeconfig", filepath.Join(sh.home, "kubeconfig"), "--metrics-bind-address=0"}, flags...)...)
		require.EqualError(t, err, "exit status 1", "%v\n%s", flags, output)
		assert.Contains(t, output, home)
		assert.Contains(t, output, "--standalone")
		s.requirePresent(o)
	}
	requireRefused()
	requireRefused("--namespaces=" + s.namespace)
	requireRefused("--shard=2/2")
	user.refused("POD_NAMESPACE=" + home + " timeout 60 lapse run --metrics-bind-address=0")
	bare.start("--dry-run")
	bare.awaitAudit(o, "dry-run", "DryRun")
	require.NoError(t, bare.lapse.Stop())
	s.requirePresent(o)
	bare.start("--standalone")
	bare.requireDeleted(o)
	require.NoError(t, bare.lapse.Stop())

	// share-b falls to the first of two shares, and share-a to the second.
	sh.must(helm + " --set scope.shard=1/2")
	s.startRendered(home)
	s.awaitOutput(sh, "kubectl get -n "+home+" configmap/lapse -o jsonpath={.data}", "1/2")
	require.NoError(t, s.lapse.Stop())
	o = s.configMap("due", expired, in(s.apply(namespaceManifest("share-b"))))
	requireRefused("--shard=1/2")
	requireRefused("--shard=2/3")
	bare.start("--shard=2/2")
	bare.requireDeleted(s.configMap("due", ttl("2s"), in(s.apply(namespaceManifest("share-a")))))
	s.requirePresent(o)
}
