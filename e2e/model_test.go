package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-lapse/lapse/decide"
)

const (
	modelRate       = 150 // operations a second
	modelNamespaces = 4
	modelNames      = 150 // in each
	// statedLag is how long a change to a Namespace or a policy may take to bind, with the proxy's delays.
	statedLag = 5 * time.Second
	maxDelay  = 300 * time.Millisecond
)

// model drives random changes, and tells its oracle of them.
type model struct {
	*scene
	random *rand.Rand
	oracle *oracle
	kills  int
}

func setting(t *testing.T, name, fallback string) uint64 {
	t.Helper()
	value, err := strconv.ParseUint(cmp.Or(os.Getenv(name), fallback), 10, 64)
	require.NoError(t, err, name)
	return value
}

// The seed fixes the operations and the series of faults. Which request meets which fault is up to timing.
func TestUnderRandomChangesFaultsAndCrashesOnlyWhatIsDueGoesAndAllOfItDoes(t *testing.T) {
	seed, operations := setting(t, "LAPSE_MODEL_SEED", "1"), setting(t, "LAPSE_MODEL_OPERATIONS", "3000")
	m := &model{scene: newScene(t, "configmaps").withPolicies("expirypolicies"), random: rand.New(rand.NewPCG(seed, 1))}
	for range modelNamespaces - 1 {
		m.otherNamespace()
	}
	m.oracle = newOracle(m.scene)
	for i, namespace := range m.scope {
		m.setSurroundings(namespace, surroundings{protected: i == 0, after: []time.Duration{0, time.Hour}[i%2]})
	}
	faults := &faults{random: rand.New(rand.NewPCG(seed, 2))}
	heal := m.throughProxy().inject(everything, faults.strike)
	m.launch()
	pace := rate.NewLimiter(modelRate, 1)
	for range operations {
		require.NoError(t, pace.Wait(t.Context()))
		m.step()
	}
	heal()
	underFaults := len(m.oracle.deletions())

	var left int
	m.until("all that is due has gone", func() (done bool) {
		left, done = m.oracle.nothingDue()
		return done
	})
	require.NoError(t, m.lapse.Stop())
	deleted, lag := m.oracle.judge()
	t.Logf("seed %d: %d operations, %d faults, %d kills; lapse deleted %d objects, %d of them under faults, and left %d; the longest lag was %s",
		seed, operations, faults.count(), m.kills, deleted, underFaults, left, lag)
	assert.Positive(t, underFaults)
	assert.Positive(t, left)
	assert.Positive(t, m.kills)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (m *model) step() {
	namespace := pick(m.random, m.scope...)
	o := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: numbered(m.random.IntN(modelNames))}}
	value := pick(m.random, "0", "1s", "2s", "4s", "1h", "1h", "never", "30", instant(time.Now().Add(2*time.Second)))
	labels := pick(m.random, map[string]string{decide.TTLLabel: value}, map[string]string{"class": "doomed"},
		map[string]string{decide.TTLLabel: value, "class": "doomed"}, map[string]string{decide.TTLLabel: value, decide.ProtectLabel: "true"})
	next := m.oracle.current(namespace)
	switch roll := m.random.IntN(1000); {
	case roll < 1:
		m.kills++
		m.lapse.Kill()
		m.launch()
	case roll < 3:
		m.proxy.cut(func(r request) bool { return r.verb == "WATCH" })
	case roll < 5:
		next.protected = !next.protected
		m.setSurroundings(namespace, next)
	case roll < 8:
		next.after, next.suspended = pick(m.random, 0, 2*time.Second, time.Hour), m.random.IntN(4) == 0
		m.setSurroundings(namespace, next)
	case roll < 150:
		m.oracle.remove(o)
		fallthrough
	case roll < 550:
		o.Labels = labels
		require.NoError(m, client.IgnoreAlreadyExists(cluster.Client.Create(m.Context(), o)))
	default:
		change := pick(m.random, ttl(value), ttl(value), unlabelled, protected, unprotected, unprotected, doomed, "labels: {class: null}", annotation(decide.RenewedAtAnnotation, ago(0)))
		require.NoError(m, client.IgnoreNotFound(cluster.Client.Patch(m.Context(), o, m.metadataPatch(change))))
	}
}

func (m *model) setSurroundings(namespace string, next surroundings) {
	m.oracle.change(namespace, next, func() {
		m.apply(namespaceManifest(namespace, fmt.Sprintf(`labels: {lapse.dev/protect: "%t"}`, next.protected)))
		m.apply(manifest(policyVersion, "ExpiryPolicy", "model",
			spec(doomedConfigMaps, fmt.Sprintf("expire: {after: %q}, suspend: %t", next.after, next.suspended)), "namespace: "+namespace))
	})
}

// faults disturbs about one request in five.
type faults struct {
	mu     sync.Mutex
	random *rand.Rand
	struck int
}

func (f *faults) count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.struck
}

func (f *faults) strike(response http.ResponseWriter, r *http.Request, pass func()) {
	f.mu.Lock()
	roll, delay := f.random.IntN(100), time.Duration(f.random.Int64N(int64(maxDelay)))
	if roll < 20 {
		f.struck++
	}
	f.mu.Unlock()
	switch {
	case roll < 1:
		answer(http.StatusTooManyRequests, "1")(response, r, pass)
	case roll < 3:
		answer(http.StatusInternalServerError, "")(response, r, pass)
	case roll < 5:
		answer(http.StatusGone, "")(response, r, pass)
	case roll < 7:
		panic(http.ErrAbortHandler)
	case roll < 9 && r.Method != http.MethodGet:
		pass() // the request has its effect, and the answer breaks off
		panic(http.ErrAbortHandler)
	case roll < 20:
		time.Sleep(delay)
		fallthrough
	default:
		pass()
	}
}
