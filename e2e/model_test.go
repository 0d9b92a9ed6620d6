package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kube-lapse/lapse/e2e/internal/harness"
)

const (
	modelRate  = 150 // operations a second; each is one write to the API server
	modelGrace = 3 * time.Second
	modelCalm  = time.Second // at least, between two spells
	// modelOvertime is how long a run may go on past its operations, until every kind of case has occurred.
	modelOvertime = 4 * time.Minute
)

// model makes random changes to a cluster of its own, while spells of faults trouble lapse. Its oracle judges the outcome.
type model struct {
	*scene
	random    *rand.Rand
	client    dynamic.Interface
	pace      *rate.Limiter
	oracle    *oracle
	faults    *faults
	processes []*harness.Lapse

	namespaces []string // those that last
	families   [modelFamilies][]*oracleVersion
	operations int
	// successCriteria is set if a Job needs the condition SuccessCriteriaMet to be complete.
	successCriteria bool
}

func setting(t *testing.T, name, fallback string) uint64 {
	t.Helper()
	value, err := strconv.ParseUint(cmp.Or(os.Getenv(name), fallback), 10, 64)
	require.NoError(t, err, name)
	return value
}

// The seed fixes the dice for the operations and for the spells. What an operation finds, and which request meets which
// fault, is up to timing. A run has at least the given number of operations, and at least one spell of each kind.
func TestUnderRandomChangesFaultsAndCrashesOnlyWhatIsDueGoesAndAllOfItDoes(t *testing.T) {
	seed, operations := setting(t, "LAPSE_MODEL_SEED", "1"), int(setting(t, "LAPSE_MODEL_OPERATIONS", "1000"))
	m := newModel(t, seed)
	m.restart()
	m.stepFor(statedLag) // so that there are holds which bind
	dice := rand.New(rand.NewPCG(seed, 3))
	for i := 0; i < len(modelSpells) || m.operations < operations; i++ {
		m.endure(newModelSpell(dice, i, time.Duration(operations-m.operations)*time.Second/modelRate))
	}
	// A slow machine gets less done in a spell, so it is given more of them.
	var lacking []string
	for end := time.Now().Add(modelOvertime); time.Now().Before(end); {
		// What this finds wrong does not count yet: a DELETE may still be waiting for its answer.
		if lacking = m.oracle.judge(m.faults.record()).lacking(); len(lacking) == 0 {
			break
		}
		t.Logf("going on for lack of %q", lacking)
		// A Namespace goes only in a calm, as any fault may hide a protection in it.
		m.create(modelNamespaceKind, "", unique("preview"), "", m.soon())
		m.stepFor(5 * modelCalm)
		m.endure(newModelSpell(dice, 0, 0))
	}

	missed := m.oracle.settle()
	require.NoError(t, m.lapse.Stop())
	m.until("the proxy has the answer to every DELETE", m.faults.idle)
	m.oracle.catchUp()
	record := m.faults.record()
	report := m.oracle.judge(record)
	for _, finding := range slices.Concat(report.wrong[:min(len(report.wrong), 40)], missed[:min(len(missed), 20)]) {
		t.Errorf("%s\n%s", finding.text, m.auditTrail(finding.about))
	}
	t.Logf("seed %d: %d operations, %d spells, %d kills, faults %v", seed, m.operations, len(record.spells), len(m.processes)-1, record.struck)
	t.Logf("lapse deleted %d objects, %d of them under faults; %d wrong, %d missed; the longest lag with no allowance was %s",
		report.deleted, report.underFaults, len(report.wrong), len(missed), report.longestLag)
	for _, rule := range oracleRelationRules {
		t.Logf("of those it deleted %d as %s, %d of them under faults", report.cases["deleted: by being "+rule], rule, report.cases[oracleUnderFaults(rule)])
	}
	t.Logf("the longest lag behind a use or a run was %s", report.longestRelationLag)
	t.Logf("cases: %v", report.cases)
	assert.Empty(t, lacking, "cases that never occurred")
	for _, name := range modelFaultNames {
		assert.Positive(t, record.struck[name], name)
	}
	for _, process := range m.processes {
		assert.False(t, slices.ContainsFunc(process.Log(), func(line harness.Line) bool {
			return strings.Contains(line.Text, "DATA RACE") || strings.HasPrefix(line.Text, "panic:")
		}), "a process had a data race or a panic before it was killed")
	}
}

func newModel(t *testing.T, seed uint64) *model {
	ownCluster(t) // cluster-scoped objects expire here, and what other tests leave behind could hold them
	m := &model{scene: newBareScene(t), random: rand.New(rand.NewPCG(seed, 1)), pace: rate.NewLimiter(modelRate, 10)}
	m.scope, m.successCriteria = nil, since(t, 31)
	m.allowAnyContent(m.definition(modelWidgets.Group, "Namespaced"))
	m.definition(modelClusterWidgets.Group, "Cluster")
	m.withPolicies("expirypolicies").withHome()
	m.grant("create", "events")
	m.grant(reading, "persistentvolumes", "pods", "statefulsets.apps", "customresourcedefinitions.apiextensions.k8s.io", "apiservices.apiregistration.k8s.io")
	m.grant("list,watch", "*.*") // anything may hold a use
	for _, kind := range append([]*modelKind{modelJobs, modelPods}, modelExpiringKinds...) {
		m.grant(deleting, kind.String())
	}
	var err error
	m.client, err = dynamic.NewForConfig(cluster.Admin())
	require.NoError(t, err)
	m.oracle = newOracle(m.scene, m.client)
	for i := range modelNamespaces {
		namespace := m.create(modelNamespaceKind, "", unique("lasting"), "", fmt.Sprintf(`labels: {lapse.dev/protect: "%t"}`, i == 0)).name
		m.create(modelPolicies, namespace, "model", spec(doomedConfigMaps, `allowedOwners: ["*"]`, fmt.Sprintf("expire: {after: %s}", []string{"2s", "0s", "1h"}[i%3])))
		m.addUnusedPolicy(i, namespace)
		m.addNewestPolicy(i, namespace)
		m.namespaces = append(m.namespaces, namespace)
	}
	m.faults = newFaults(m.scene, rand.New(rand.NewPCG(seed, 2)))
	return m
}

// allowAnyContent lets Widgets hold uses and be runs, so that these meet all the faults of a custom resource.
func (m *model) allowAnyContent(definition object) {
	const patch = `[{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/x-kubernetes-preserve-unknown-fields", "value": true}]`
	require.NoError(m, cluster.Client.Patch(m.Context(), definition, client.RawPatch(types.JSONPatchType, []byte(patch))))
	m.until("Widgets keep their spec", func() bool {
		probe := &unstructured.Unstructured{Object: map[string]any{"spec": "kept"}}
		probe.SetGroupVersionKind(modelWidgets.GroupVersion().WithKind(modelWidgets.kind))
		probe.SetNamespace(m.namespace)
		probe.SetName("probe")
		return cluster.Client.Create(m.Context(), probe, client.DryRunAll) == nil && probe.Object["spec"] != nil
	})
}

// restart kills lapse, if it runs, and launches it.
func (m *model) restart() {
	if m.lapse != nil {
		m.lapse.Kill()
		m.faults.note(modelKill, nil)
	}
	// The model uses names again and again, which lapse would rightly take for a re-creation loop.
	m.launch("--relabel-grace="+modelGrace.String(), "--discovery-interval=2s", "--loop-rounds=0")
	m.processes = append(m.processes, m.lapse)
}

// endure goes on with the changes through a spell and the calm after it.
func (m *model) endure(spell modelSpell) {
	m.faults.begin(spell)
	if spell.kill {
		m.restart()
	}
	if spell.cut {
		m.faults.cutWatches(spell.victim)
	}
	m.stepUntil("the spell has met a request", m.faults.hasStruck)
	if spell.name == modelNoise {
		m.stepFor(spell.length / 2)
		m.faults.cutWatches(spell.victim)
		m.stepFor(spell.length / 2)
	} else {
		m.stepFor(spell.length)
	}
	m.faults.end()

	before := m.faults.deleted()
	m.stepFor(modelCalm)
	m.stepUntil("lapse deletes again after "+spell.String(), func() bool { return m.faults.deleted() > before })
}

func (m *model) stepFor(length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); {
		m.step()
	}
}

func (m *model) stepUntil(what string, condition func() bool) {
	for end := time.Now().Add(harness.Patience); !condition(); m.step() {
		require.True(m, time.Now().Before(end), "waiting until %s", what)
	}
}

// auditTrail explains a finding. The oracle does not read it.
func (m *model) auditTrail(v *oracleVersion) string {
	var lines []string
	for _, process := range m.processes {
		for _, line := range process.Audit() {
			if line.UID == string(v.uid) {
				lines = append(lines, fmt.Sprint("  audit: ", oracleTime(line.Time), " ", line.Outcome, " ", line.Reason, " ", line.Rule, " ", line.Detail))
			}
		}
	}
	return strings.Join(lines[max(0, len(lines)-4):], "\n")
}
