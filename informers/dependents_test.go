package informers

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
)

// slowLists delays the lists of all ConfigMaps of one namespace.
type slowLists struct {
	http.RoundTripper
	by time.Duration
}

func (s slowLists) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, "/default/configmaps") && !request.URL.Query().Has("labelSelector") && !request.URL.Query().Has("fieldSelector") {
		defer time.Sleep(s.by)
	}
	return s.RoundTripper.RoundTrip(request)
}

func (r *rig) startWithSlowLists(by time.Duration, owners ...string) {
	for _, owner := range owners {
		r.api.Apply(owner, fakeapi.TTL("1h"))
	}
	r.start(func(config *Config) { config.REST.Transport = slowLists{config.REST.Transport, by} })
}

func (r *rig) dependents(owner string, due time.Time) (int, error) {
	found, err := r.Dependents(r.Context(), r.Records(r.key(owner))[0], due)
	return len(found.Keys), err
}

func TestACensusIsSharedOnlyWhereThatIsUnlikelyToMissADependent(t *testing.T) {
	const quick, slow, pod, configMap = 100 * time.Millisecond, time.Second, "Pod default/owner", "ConfigMap default/owner"
	for name, each := range map[string]struct {
		owner           string
		takes, then     time.Duration
		dueSince, found bool
	}{
		"a usual owner, if it is quick":                        {owner: pod, takes: quick, found: true},
		"a usual owner of the backlog, if it is slow":          {owner: pod, takes: slow},
		"a usual owner that fell due since, though it is slow": {owner: pod, takes: slow, dueSince: true, found: true},
		"another kind of the backlog":                          {owner: configMap, takes: quick},
		"another kind that fell due since, if it is quick":     {owner: configMap, takes: quick, dueSince: true, found: true},
		"another kind, once it is old":                         {owner: configMap, takes: slow, then: 9 * slow, found: true},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.startWithSlowLists(each.takes, each.owner)
				due := time.Now()
				_, err := r.dependents(each.owner, due)
				require.NoError(r, err)
				r.api.Apply("ConfigMap default/late", r.api.OwnedBy(each.owner))
				if fakeapi.Pass(each.then); each.dueSince {
					due = time.Now()
				}
				count, err := r.dependents(each.owner, due)
				require.NoError(r, err)
				assert.Equal(r, each.found, count == 1)
			})
		})
	}
}

func TestASlowCensusHoldsOneCallerAndWakesTheOthers(t *testing.T) {
	withRig(t, func(r *rig) {
		const owner = "Pod default/owner"
		r.startWithSlowLists(5*time.Second, owner)
		r.api.Apply("ConfigMap default/owned", r.api.OwnedBy(owner))
		due := time.Now()
		var first sync.WaitGroup
		first.Go(func() { _, _ = r.dependents(owner, due) })
		fakeapi.Pass(0)
		_, err := r.dependents(owner, due)
		require.ErrorIs(r, err, decide.ErrCensusPending)
		assert.Equal(r, 250*time.Millisecond, time.Since(due))

		first.Wait()
		assert.Contains(r, r.takeWoken(), decide.OnCensus("default"))
		count, err := r.dependents(owner, due)
		require.NoError(r, err)
		assert.Equal(r, 1, count)
		assert.Equal(r, 5*time.Second, time.Since(due))
	})
}
