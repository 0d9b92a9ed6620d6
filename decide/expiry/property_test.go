package expiry

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-lapse/lapse/decide"
)

// world is a small random cluster: policies, objects and all that a Decider looks up.
type world struct {
	*rand.Rand
	policies   []randomPolicy
	objects    []*decide.Object
	namespaces map[string]*metav1.ObjectMeta
	guards     decide.Guards
	facts      decide.Facts
	standing   decide.RuleState
}

type randomPolicy struct {
	match, timing       string
	exclude, conditions []string
}

func (w *world) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w *world) filter() string {
	return w.pick(`names: ["a*"]`, `names: ["*1"]`, "namespaces: [ci]", `namespaces: ["q*"]`, "selector: {matchLabels: {tier: web}}",
		"selector: {matchExpressions: [{key: tier, operator: NotIn, values: [web]}]}", "namespaceSelector: {matchLabels: {stage: test}}")
}

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), namespaces: map[string]*metav1.ObjectMeta{}, facts: decide.Facts{Synced: true}}
	for _, name := range []string{"ci", "qa"} {
		w.namespaces[name] = &metav1.ObjectMeta{Name: name, Labels: map[string]string{"stage": w.pick("test", "live")}}
	}
	for range 1 + w.IntN(3) {
		w.policies = append(w.policies, randomPolicy{
			match: w.pick("", w.filter()),
			timing: w.pick(inAnHour, "expire: {after: 3d}", `schedule: "@hourly"`, inAnHour+", dryRun: true", inAnHour+", allowedOwners: [Secret]",
				at("timestamp(object.metadata.creationTimestamp) + ttl(object.data.ttl)")),
			conditions: []string{w.pick("true", "object.data.state != 'busy'", "namespaceObject.metadata.labels.stage != 'live'")},
		})
	}
	for i := range 24 {
		meta := &metav1.ObjectMeta{
			Name: fmt.Sprint(w.pick("a", "b"), i), Namespace: w.pick("ci", "qa"), UID: "u", ResourceVersion: "1", CreationTimestamp: metav1.NewTime(created),
			Labels:      map[string]string{"tier": w.pick("web", "db"), w.pick("other", "other", decide.TTLLabel): w.pick("1h", "3d")},
			Annotations: map[string]string{},
		}
		if w.IntN(4) == 0 {
			meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: w.pick("Secret", "Pod")}}
		}
		w.objects = append(w.objects, &decide.Object{Resource: served[0], Meta: meta, Body: map[string]any{
			"metadata": map[string]any{"creationTimestamp": created.Format(time.RFC3339)},
			"data":     map[string]any{"state": w.pick("busy", "done"), "ttl": w.pick("1h", "3d")},
		}})
	}
	return w
}

func (w *world) Namespace(name string) *decide.Namespace {
	if w.namespaces[name] == nil {
		return nil
	}
	return w.guards.Namespace(served[3], w.namespaces[name])
}

func (w *world) RenewedInside(*decide.Record) (time.Time, decide.Veto) {
	return time.Time{}, decide.Veto{}
}

func (w *world) Facts(record *decide.Record, _ metav1.DeletionPropagation) decide.Facts {
	facts := w.facts
	facts.Namespace = w.Namespace(record.Key().Namespace())
	return facts
}

func (w *world) Inherited(*decide.Record) decide.Veto          { return decide.Veto{} }
func (w *world) Release(*decide.Record) *decide.Release        { return nil }
func (w *world) InForce(*decide.Rule) bool                     { return true }
func (w *world) Filtered(*decide.Rule, decide.Key) decide.Veto { return decide.Veto{} }

func (w *world) RuleState(*decide.Rule, string) decide.RuleState { return w.standing }
func (w *world) TakenOver(*decide.Rule) bool                     { return true }
func (w *world) Tripped(*decide.Rule) bool                       { return false }

// due returns the names of the objects that would be deleted a day after their creation.
func (w *world) due(t *testing.T) (names []string) {
	t.Helper()
	var rules []*decide.Rule
	for _, p := range w.policies {
		var conditions []string
		for _, expression := range p.conditions {
			conditions = append(conditions, fmt.Sprintf("{name: test, expression: %q}", expression))
		}
		if rule, err := bind(t, "", "match: {resources: [configmaps], "+p.match+"}", p.timing,
			"exclude: ["+strings.Join(p.exclude, ",")+"]", "conditions: ["+strings.Join(conditions, ",")+"]"); err == nil {
			rule.Policy = decide.NewDocument(&decide.Resource{}, &metav1.ObjectMeta{}, nil)
			rules = append(rules, rule)
		}
	}
	decider := decide.Decider{Label: decide.LabelRule(), Guards: &w.guards, Lookup: w, Breakers: w}
	for _, object := range w.objects {
		seen := decide.Object{Resource: object.Resource, Meta: object.Meta, Body: object.Body, Namespace: w.namespaces[object.Meta.Namespace]}
		records := []*decide.Record{w.guards.Record(object.Resource, object.Meta)}
		if record := w.guards.Evaluate(&seen, rules); record != nil {
			records = append(records, record.OnSchedule(nil, created, func(*decide.Rule) time.Time { return created }))
		}
		if decider.Judge(records, created.Add(24*time.Hour)).Deletes() {
			names = append(names, object.Meta.Name)
		}
	}
	return names
}

// restrictions are the protections, exclusions and errors that can be added to a world.
func (w *world) restrictions() map[string]func() {
	object, policy, namespace := w.objects[w.IntN(len(w.objects))], &w.policies[w.IntN(len(w.policies))], w.pick("ci", "qa")
	editData := func(edit func(map[string]any)) {
		for _, each := range w.objects[w.IntN(len(w.objects)):] {
			data, _ := each.Body["data"].(map[string]any)
			edit(data)
		}
	}
	return map[string]func(){
		"protection label":      func() { object.Meta.Labels[decide.ProtectLabel] = "true" },
		"protection annotation": func() { object.Meta.Annotations[decide.ProtectLabel] = "true" },
		"TTL of never":          func() { object.Meta.Labels[decide.TTLLabel] = "never" },
		"protected Namespace": func() {
			if found := w.namespaces[namespace]; found != nil {
				found.Labels[decide.ProtectLabel] = "true"
			}
		},
		"protecting selector": func() { w.guards.Selectors = append(w.guards.Selectors, labels.Set{"tier": "db"}.AsSelector()) },
		"namespace in a flag": func() { w.guards.Namespaces = append(w.guards.Namespaces, namespace) },
		"protected dependent": func() { w.facts.Related = []decide.Veto{{Reason: decide.ProtectedDependent}} },
		"foreign owner": func() {
			object.Meta.OwnerReferences = append(object.Meta.OwnerReferences, metav1.OwnerReference{Kind: "Node"})
		},
		"exclusion":            func() { policy.exclude = append(policy.exclude, "{"+w.filter()+"}") },
		"broken exclusion":     func() { policy.exclude = append(policy.exclude, w.pick("{resources: [nonsense]}", `{names: ["["]}`)) },
		"condition that fails": func() { policy.conditions = append(policy.conditions, w.pick("object.nothing", "!(1 / 0 == 1)", "(")) },
		"field goes missing":   func() { editData(func(data map[string]any) { delete(data, w.pick("state", "ttl")) }) },
		"field is garbled":     func() { editData(func(data map[string]any) { data["ttl"] = w.pick("", "1M", "-1h") }) },
		"unreadable renewal":   func() { object.Meta.Annotations[decide.RenewedAtAnnotation] = "yesterday" },
		"unseen Namespace":     func() { delete(w.namespaces, namespace) },
		"policies not current": func() { w.standing.StaleReason = "no answer" },
	}
}

func TestAddingAProtectionAnExclusionOrAnErrorNeverMakesAnObjectDue(t *testing.T) {
	kinds := slices.Sorted(maps.Keys(newWorld(0).restrictions()))
	spared := map[string]bool{}
	for seed := range uint64(150) {
		w := newWorld(seed)
		for before, step := w.due(t), 0; step < 4; step++ {
			kind := w.pick(kinds...)
			w.restrictions()[kind]()
			after := w.due(t)
			require.Subset(t, before, after, "seed %d, step %d: %s", seed, step, kind)
			if len(after) < len(before) {
				spared[kind] = true
			}
			before = after
		}
	}
	require.Equal(t, kinds, slices.Sorted(maps.Keys(spared)), "each kind must have spared an object at least once")
}
