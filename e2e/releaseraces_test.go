package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func locksARelease(r request) bool { return sent(http.MethodPost, "/secrets")(r) }

// twoRevisions makes a release that is due, and returns its objects.
func (r releases) twoRevisions(name string) []string {
	r.Helper()
	r.deploy(name, "")
	r.deploy(name, dueAtOnce)
	return r.settings()
}

func TestAReleaseIsResumedAndArchivedWholeAfterAKillAtEachStep(t *testing.T) {
	r := parallelReleases(t)
	r.throughProxy()
	archive := r.folderStore()
	for i, step := range []filter{
		locksARelease, deletesInEarnest("-settings"), deletesInEarnest("-login"), deletesInEarnest(".v1"), deletesInEarnest(".v3"), deletesInEarnest(".v2"),
	} {
		name, arrived := fmt.Sprint("pr", i), make(chan struct{})
		before := r.twoRevisions(name)
		heal := r.proxy.inject(step, func(_ http.ResponseWriter, request *http.Request, _ func()) {
			r.proxy.forward.ServeHTTP(unheard{}, request)
			close(arrived)
			<-request.Context().Done()
		})
		sh := r.archiving(archive, "--archive-secrets")
		r.until("the step is taken", func() bool { return isClosed(arrived) })
		r.lapse.Kill()
		heal()
		if len(r.settings()) > 0 {
			r.archiving(archive, "--archive-secrets")
			r.requireGone(name)
			require.NoError(t, r.lapse.Stop())
		}
		require.Empty(t, r.settings(), name)
		sh.must(`lapse restore "$A" release/` + name)
		require.Equal(t, before, r.settings())
		sh.must("helm uninstall " + name)
	}
}

// unheard is an answer that never reaches its client.
type unheard struct{}

func (unheard) Header() http.Header            { return http.Header{} }
func (unheard) Write(data []byte) (int, error) { return len(data), nil }
func (unheard) WriteHeader(int)                {}

func isClosed(signal chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func TestAnUpgradeBeforeTheLockWinsWholeAndOneAfterItFailsClearly(t *testing.T) {
	withEachHelm(t, func(r releases) {
		r.throughProxy()
		r.twoRevisions("pr")
		release := r.proxy.holdUp(locksARelease)
		r.start()
		r.awaitRequests(1, locksARelease)
		r.deploy("pr", "--labels cleanup.kyverno.io/ttl=1h")
		upgraded := r.settings()
		release()
		r.passTime(3)
		require.Equal(r, upgraded, r.settings())

		release = r.proxy.holdUp(deletesInEarnest("-login"))
		r.deploy("pr", dueAtOnce)
		r.awaitRequests(1, deletesInEarnest("-login"))
		assert.Contains(r, r.sh.refused(r.deployCommand("pr", "")), "another operation")
		assert.Contains(r, r.sh.must(r.helm+" history pr"), "lapse is removing it")
		release()
		r.requireGone("pr")
		assert.Empty(r, r.settings())
	})
}

func TestARemovalThatIsCalledOffUnlocksTheRelease(t *testing.T) {
	for name, callOff := range map[string]string{
		"a protection": "lapse protect release/pr", "a protected member": "lapse protect secret/pr-login", "an extension": "lapse ttl release/pr 1h",
		"a rollback": "helm rollback pr 1",
	} {
		t.Run(name, func(t *testing.T) {
			r := parallelReleases(t)
			r.throughProxy()
			r.twoRevisions("pr")
			release := r.proxy.holdUp(deletesInEarnest("-settings"))
			r.start()
			r.awaitRequests(1, deletesInEarnest("-settings"))
			r.sh.must(callOff)
			release()
			r.until("it can be upgraded", func() bool {
				_, err := r.sh.try(r.deployCommand("pr", "--labels cleanup.kyverno.io/ttl=1h"))
				return err == nil
			})
			r.passTime(2)
			assert.Subset(t, []string{"configmaps/pr-settings"}, append([]string{}, r.deletedOf("pr")...))
			assert.Subset(t, r.settings(), []string{"Secret/pr-login", "Secret/sh.helm.release.v1.pr.v1"})
		})
	}
}

func TestTheLockOfAProcessThatWasKilledGoesIfTheReleaseStays(t *testing.T) {
	r := parallelReleases(t)
	r.throughProxy()
	before := r.twoRevisions("pr")
	r.proxy.inject(deletesInEarnest("-settings"), hang)
	r.start()
	r.awaitRequests(1, deletesInEarnest("-settings"))
	r.lapse.Kill()
	r.sh.must("lapse ttl release/pr --remove")
	require.Len(t, r.settings(), len(before)+1)
	r.start()
	r.until("the lock is gone", func() bool { return len(r.settings()) == len(before) })
	assert.Equal(t, before, r.settings())
	r.deploy("pr", "")
}

func TestWithoutTheRightToLockARemovalStopsAtANewRevision(t *testing.T) {
	needs(t, "helm", "kubectl")
	s := parallelScene(t, "configmaps", "secrets")
	r := releases{s, s.terminal(), "helm"}
	r.throughProxy()
	r.twoRevisions("pr")
	release := r.proxy.holdUp(deletesInEarnest("-settings"))
	r.start()
	r.awaitLog("goes without a lock")
	r.awaitRequests(1, deletesInEarnest("-settings"))
	r.deploy("pr", "--set colour=red --labels cleanup.kyverno.io/ttl=1h")
	upgraded := r.settings()
	release()
	r.passTime(3)
	require.Equal(t, upgraded, r.settings())
	r.sh.must("lapse ttl release/pr 0")
	r.requireGone("pr")
}

func TestASlowReadingOfAReleaseHidesAProtectionForThreeSecondsAtMost(t *testing.T) {
	r := parallelReleases(t)
	r.twoRevisions("pr")
	r.throughProxy().inject(sent(http.MethodGet, "/pr-login"), func(_ http.ResponseWriter, _ *http.Request, forward func()) {
		time.Sleep(3 * time.Second)
		forward()
	})
	release := r.proxy.holdUp(deletesInEarnest("-settings"))
	r.start()
	r.awaitRequests(1, deletesInEarnest("-settings"))
	r.patch(r.named("secret", "sh.helm.release.v1.pr.v1"), protected)
	r.passTime(4)
	release()
	r.awaitRelease("pr", "kept", "Protected")
	assert.Equal(t, []string{"configmaps/pr-settings"}, r.deletedOf("pr"))
}
