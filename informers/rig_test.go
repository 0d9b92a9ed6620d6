package informers

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/e2e/fakeapi"
	"github.com/kube-lapse/lapse/metrics"
)

// rig is a Cluster on fake time. It is also the Listener, and gives each policy a rule that takes every ConfigMap.
type rig struct {
	*testing.T
	*Cluster
	api     *fakeapi.Server
	log     *fakeapi.Output
	decider *decide.Decider
	ended   chan error

	mu    sync.Mutex
	woken []decide.Dependency
	rules map[string]*decide.Rule // by the policy's name
}

var kyvernoConfig = types.NamespacedName{Namespace: "kyverno", Name: "kyverno"}

// withRig leaves it to the test to start the Cluster.
func withRig(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(&rig{T: t, api: fakeapi.New(t), log: &fakeapi.Output{}, ended: make(chan error, 1)})
	})
}

func (r *rig) start(adjust ...func(*Config)) {
	config := Config{
		REST: r.api.REST(), Guards: &decide.Guards{RelabelGrace: time.Minute}, KyvernoConfig: kyvernoConfig, Home: "default", DiscoveryInterval: time.Minute, MaxClockSkew: time.Minute,
		Recount: func(string) {}, RecountKey: func(decide.Key) {}, Warn: func(decide.Subject, decide.Warning) {}, Republish: func() {}, Remember: func() {}, Clocked: func() {},
		Clock: clock.RealClock{}, Metrics: metrics.New(prometheus.NewRegistry()), Log: r.log.Log(),
		Wake: func(dependency decide.Dependency) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.woken = append(r.woken, dependency)
		},
	}
	for _, each := range adjust {
		each(&config)
	}
	cluster, err := New(config)
	require.NoError(r, err)
	r.Cluster, r.decider = cluster, &decide.Decider{Label: decide.LabelRule(), Guards: config.Guards, Lookup: cluster, Breakers: decide.TrippedRules{}}
	var running sync.WaitGroup
	running.Go(func() { r.ended <- cluster.Run(r.Context(), r, r) })
	r.Cleanup(running.Wait)
	fakeapi.Pass(2 * time.Second)
}

// restart returns another process, which finds the state of this one.
func (r *rig) restart() *rig {
	stored, err := json.Marshal(r.State())
	require.NoError(r, err)
	r.api.Apply("ConfigMap default/"+decide.StateConfigMap, "data: "+string(stored))
	next := &rig{T: r.T, api: r.api, log: r.log, ended: make(chan error, 1)}
	next.start()
	return next
}

func (*rig) Changed(decide.Key)             {}
func (*rig) Sweep()                         {}
func (*rig) ClockCorrected()                {}
func (*rig) Needs() []decide.Target         { return nil }
func (*rig) Outdated() <-chan struct{}      { return nil }
func (*rig) Term() (int64, context.Context) { return 0, context.Background() }

func (r *rig) Update(view View) (rules []*decide.Rule) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.rules
	r.rules = map[string]*decide.Rule{}
	for _, policy := range view.Policies {
		rule := before[policy.Meta.Name]
		if rule == nil || !rule.Policy.SamePolicy(policy) || view.Revoked(rule) {
			rule = &decide.Rule{
				Name: policy.Meta.Name, Policy: policy, Selector: labels.Everything(), Namespace: policy.Meta.Namespace,
				Capabilities: decide.Capabilities{Verbs: decide.AllVerbs, HeedsExceptions: true},
				Resources:    decide.Named(view.Resources, func(each *decide.Resource) bool { return each.Resource == "configmaps" }),
				Evaluate: func(*decide.Object) decide.Outcome {
					return decide.Outcome{Reason: decide.NotYetDue, Expiry: time.Unix(1, 0)}
				},
			}
		}
		rules, r.rules[policy.Meta.Name] = append(rules, rule), rule
	}
	return rules
}

func (r *rig) key(object string) decide.Key {
	key := r.api.Key(object)
	key.Resource = r.snapshots.Load().Resources[key.Resource.GroupResource()]
	return key
}

// judge gives the verdict that a worker would come to just before a DELETE.
func (r *rig) judge(object string) decide.Verdict {
	fakeapi.Pass(0)
	for _, record := range r.Records(r.key(object)) {
		r.RefreshSurroundings(r.Context(), record)
	}
	return r.decider.Judge(r.Records(r.key(object)), time.Now())
}

// requireWoken checks that the change announces something that the verdict waits on.
func (r *rig) requireWoken(verdict decide.Verdict, within time.Duration, change func()) {
	r.Helper()
	r.takeWoken()
	change()
	fakeapi.Pass(within)
	woken := r.takeWoken()
	require.True(r, slices.ContainsFunc(verdict.WaitsOn, func(on decide.Dependency) bool { return slices.Contains(woken, on) }), "%q has none of %q", woken, verdict.WaitsOn)
}

func (r *rig) takeWoken() (woken []decide.Dependency) {
	r.mu.Lock()
	defer r.mu.Unlock()
	woken, r.woken = r.woken, nil
	return woken
}

func (r *rig) survey(namespace string) *Survey {
	survey, err := TakeSurvey(r.Context(), SurveyConfig{
		REST: r.api.REST(), Guards: r.config.Guards, KyvernoConfig: kyvernoConfig, Home: "default", Granted: r.Granted(), Namespace: namespace, Now: time.Now(),
		Labelled: func(*decide.Object, *decide.Record) {},
	})
	require.NoError(r, err)
	return survey
}

// explain is judge by a survey.
func (r *rig) explain(survey *Survey, object string) (verdict decide.Verdict) {
	key := r.api.Key(object)
	key.Resource = survey.Resource(key.Resource.GroupResource())
	require.NoError(r, survey.One(r.Context(), key, nil, time.Now(), func(read *decide.Object) {
		record, decider := survey.Following(read, r.config.Guards.Record(key.Resource, read.Meta)), *r.decider
		survey.Inspect(r.Context(), record, true)
		decider.Lookup = survey
		verdict = decider.Judge([]*decide.Record{record}, time.Now())
	}))
	return verdict
}
