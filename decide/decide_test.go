package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var created = time.Date(2030, 1, 2, 3, 0, 0, 0, time.UTC)

// subject is an object and its surroundings. As made by newSubject, it expires an hour after created.
type subject struct {
	resource  *Resource
	object    metav1.ObjectMeta
	guards    Guards
	facts     Facts
	inherited Veto
	dryRun    bool
}

func newSubject() *subject {
	s := &subject{
		resource: resource("", "configmaps", "ConfigMap"),
		object: metav1.ObjectMeta{
			Namespace: "ci", Name: "artifact", UID: "0e5cbf34-6e0b-4a4e-9d6d-0d6f1c1f2a11", ResourceVersion: "7",
			CreationTimestamp: metav1.NewTime(created), Labels: map[string]string{TTLLabel: "1h"}, Annotations: map[string]string{},
		},
		facts: Facts{Synced: true},
	}
	s.labelNamespace(nil)
	return s
}

func resource(group, plural, kind string) *Resource {
	return &Resource{GroupVersionResource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}, Kind: kind, Namespaced: true}
}

func clusterResource(group, plural, kind string) *Resource {
	r := resource(group, plural, kind)
	r.Namespaced = false
	return r
}

func (s *subject) labelNamespace(labels map[string]string) {
	s.facts.Namespace = s.guards.Namespace(clusterResource("", "namespaces", "Namespace"), &metav1.ObjectMeta{Name: "ci", Labels: labels})
}

func (s *subject) becomeNamespace(name string) {
	s.resource, s.object.Namespace, s.object.Name, s.facts.Namespace = clusterResource("", "namespaces", "Namespace"), "", name, nil
}

func (s *subject) ownedBy(apiVersion, kind string, controller bool) {
	s.object.OwnerReferences = append(s.object.OwnerReferences, metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Controller: &controller})
}

func (s *subject) RenewedInside(*Record) (time.Time, Veto) { return time.Time{}, Veto{} }

func (s *subject) Facts(*Record, metav1.DeletionPropagation) Facts { return s.facts }

func (s *subject) Inherited(*Record) Veto { return s.inherited }

func (s *subject) Release(*Record) *Release { return nil }

func (s *subject) Namespace(string) *Namespace { return s.facts.Namespace }

func (s *subject) InForce(*Rule) bool { return true }

func (s *subject) Filtered(*Rule, Key) Veto { return Veto{} }

func (s *subject) RuleState(*Rule, string) RuleState { return RuleState{} }

func (s *subject) deadline(record *Record) time.Time {
	deadline, _ := s.decider().Deadline([]*Record{record}, created)
	return deadline
}

func (s *subject) record() *Record { return s.guards.Record(s.resource, &s.object) }

func (s *subject) decider() *Decider {
	return &Decider{Label: LabelRule(), Guards: &s.guards, Lookup: s, DryRun: s.dryRun}
}

func (s *subject) judge(now time.Time) Verdict { return s.decider().Judge([]*Record{s.record()}, now) }

func names(texts ...string) (parsed ResourceNames) {
	for _, text := range texts {
		name, _ := ParseResourceName(text)
		parsed = append(parsed, name)
	}
	return parsed
}

func TestZeroValuesKeepTheObject(t *testing.T) {
	assert.False(t, Verdict{}.Deletes())
	s := newSubject()
	s.facts = Facts{}
	assert.Equal(t, Unknown, s.judge(created.Add(day)).Reason)
}

func TestAnObjectExpiresAtItsDeadlineAndNotBefore(t *testing.T) {
	for name, test := range map[string]struct {
		ttl, renewed string
		want         time.Time
	}{
		"duration":                {"1h", "", created.Add(time.Hour)},
		"zero":                    {"0", "", created},
		"instant":                 {"2030-01-03", "", created.Add(21 * time.Hour)},
		"far instant":             {"9999-12-31", "", time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)},
		"longest duration":        {"106751d", "", created.AddDate(0, 0, 106751)},
		"renewed":                 {"1h", "2030-01-02T05:00:00Z", created.Add(3 * time.Hour)},
		"renewed in another zone": {"1h", " 2030-01-02t07:00:00+02:00\n", created.Add(3 * time.Hour)},
		"renewed before creation": {"1h", "2020-01-01T00:00:00Z", created.Add(time.Hour)},
		"renewed instant":         {"2030-01-03", "2031-01-01T00:00:00Z", created.Add(21 * time.Hour)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubject()
			s.object.Labels[TTLLabel] = test.ttl
			if test.renewed != "" {
				s.object.Annotations[RenewedAtAnnotation] = test.renewed
			}
			assert.Equal(t, test.want, s.deadline(s.record()).UTC())
			assert.Equal(t, NotYetDue, s.judge(test.want.Add(-time.Nanosecond)).Reason)
			assert.True(t, s.judge(test.want).Deletes())
		})
	}
}

func TestEachGuardGivesItsReason(t *testing.T) {
	replicaSets := resource("apps", "replicasets", "ReplicaSet")
	for name, test := range map[string]struct {
		change func(*subject)
		want   Reason
	}{
		"no guard":         {func(*subject) {}, Expired},
		"no label":         {func(s *subject) { s.object.Labels = nil }, NotMatched},
		"bad label":        {func(s *subject) { s.object.Labels[TTLLabel] = "1M" }, InvalidTTL},
		"empty label":      {func(s *subject) { s.object.Labels[TTLLabel] = "" }, InvalidTTL},
		"dry run":          {func(s *subject) { s.dryRun = true }, DryRun},
		"protected":        {func(s *subject) { s.object.Labels[ProtectLabel] = "" }, Protected},
		"protect is False": {func(s *subject) { s.object.Labels[ProtectLabel] = "False" }, Protected},
		"protect is false": {func(s *subject) { s.object.Labels[ProtectLabel] = "false" }, Expired},
		"annotation":       {func(s *subject) { s.object.Annotations[ProtectLabel] = "true" }, Protected},
		"never":            {func(s *subject) { s.object.Labels[TTLLabel] = "never" }, Protected},
		"selector": {func(s *subject) {
			s.guards.Selectors = []labels.Selector{labels.Nothing(), labels.Set{TTLLabel: "1h"}.AsSelector()}
		}, Protected},
		"in a protected Namespace":  {func(s *subject) { s.labelNamespace(map[string]string{ProtectLabel: "true"}) }, Protected},
		"in a Namespace of never":   {func(s *subject) { s.labelNamespace(map[string]string{TTLLabel: "never"}) }, Expired},
		"in kube-system":            {func(s *subject) { s.object.Namespace = "kube-system" }, ProtectedNamespace},
		"in a chosen namespace":     {func(s *subject) { s.guards.Namespaces = []string{"ci"} }, ProtectedNamespace},
		"in default":                {func(s *subject) { s.object.Namespace = "default" }, Expired},
		"default itself":            {func(s *subject) { s.becomeNamespace("default") }, ProtectedNamespace},
		"kube-public itself":        {func(s *subject) { s.becomeNamespace("kube-public") }, ProtectedNamespace},
		"protected resource":        {func(s *subject) { s.guards.Resources = names("ConfigMap") }, ProtectedResource},
		"resource of another group": {func(s *subject) { s.guards.Resources = names("configmaps.example.com") }, Expired},
		"foreign owner":             {func(s *subject) { s.guards.Owners = names("jobs.batch"); s.ownedBy("batch/v1", "Job", false) }, ForeignOwner},
		"owner of another group":    {func(s *subject) { s.guards.Owners = names("jobs.batch"); s.ownedBy("example.com/v1", "Job", true) }, Expired},
		"protected dependent":       {func(s *subject) { s.facts.Related = []Veto{{Reason: ProtectedDependent, Detail: "pods ci/web"}} }, ProtectedDependent},
		"terminating":               {func(s *subject) { s.object.DeletionTimestamp = new(metav1.NewTime(created)) }, Terminating},
		"missing right":             {func(s *subject) { s.facts.MissingRight = "cannot delete" }, Forbidden},
		"halted":                    {func(s *subject) { s.facts.Halt = Veto{Reason: Paused, Detail: "the stop is set"} }, Paused},
		"not synced":                {func(s *subject) { s.facts.Synced = false }, Unknown},
		"stale Namespaces":          {func(s *subject) { s.facts.NamespacesStale = "no answer" }, Unknown},
		"unseen Namespace":          {func(s *subject) { s.facts.Namespace = nil }, Unknown},
		"copied from a workload":    {func(s *subject) { s.inherited = Veto{Reason: Inherited, Detail: "a Deployment"} }, Inherited},
		"a lasting reason after a brief one": {func(s *subject) {
			s.facts.Related = []Veto{{Reason: Unknown, Detail: "being read", Transient: true}, {Reason: InUse, Detail: "a Pod"}}
		}, InUse},
		"Helm's record": {func(s *subject) { s.object.Name, s.object.Labels["owner"] = "sh.helm.release.v1.web.v3", "helm" }, ForeignOwner},
		"the Project of a system namespace": {func(s *subject) {
			s.becomeNamespace("kube-system")
			s.resource = clusterResource("project.openshift.io", "projects", "Project")
		}, ProtectedNamespace},
		"unreadable renewal":     {func(s *subject) { s.object.Annotations[RenewedAtAnnotation] = "2030-01-02" }, Unknown},
		"unreadable propagation": {func(s *subject) { s.object.Annotations[PropagationAnnotation] = "" }, Unknown},
		"no creation time":       {func(s *subject) { s.object.CreationTimestamp = metav1.Time{} }, Unknown},
		"no UID":                 {func(s *subject) { s.object.UID = "" }, Unknown},
		"no version":             {func(s *subject) { s.object.ResourceVersion = "" }, Unknown},
		"Endpoints":              {func(s *subject) { s.resource = resource("", "endpoints", "Endpoints") }, Inherited},
		"controlled ReplicaSet":  {func(s *subject) { s.resource = replicaSets; s.ownedBy("apps/v1", "Deployment", true) }, Inherited},
		"ReplicaSet on its own":  {func(s *subject) { s.resource = replicaSets; s.ownedBy("v1", "Secret", false) }, Expired},
		"controlled revision": {func(s *subject) {
			s.resource = resource("apps", "controllerrevisions", "ControllerRevision")
			s.ownedBy("apps/v1", "StatefulSet", true)
		}, Inherited},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSubject()
			test.change(s)
			verdict := s.judge(created.Add(day))
			assert.Equal(t, test.want, verdict.Reason)
			assert.Equal(t, test.want == Expired, verdict.Deletes())
			assert.Equal(t, test.want == Expired || test.want == NotMatched, verdict.Detail == "", "a refusal explains itself")
		})
	}
}

func TestPropagationIsAlwaysNamed(t *testing.T) {
	s := newSubject()
	assert.Equal(t, metav1.DeletePropagationBackground, s.judge(created.Add(day)).Propagation)
	for text, want := range map[string]metav1.DeletionPropagation{
		"orphan": metav1.DeletePropagationOrphan, "FOREGROUND\n": metav1.DeletePropagationForeground, "Background": metav1.DeletePropagationBackground,
	} {
		s.object.Annotations[PropagationAnnotation] = text
		assert.Equal(t, want, s.judge(created.Add(day)).Propagation)
	}
}

func TestARecordGivesBackWhatWasPackedIntoIt(t *testing.T) {
	s := newSubject()
	record := s.record()
	assert.Equal(t, []string{"ci", "artifact", "configmaps ci/artifact", string(s.object.UID), "7", "1h"},
		[]string{record.Key().Namespace(), record.Key().Name(), record.Key().String(), string(record.UID()), record.Version(), record.TTL()})
	s.becomeNamespace("preview")
	assert.Equal(t, []string{"", "preview"}, []string{s.record().Key().Namespace(), s.record().Key().Name()})
}

func TestAResourceIsNamedAsForKubectl(t *testing.T) {
	jobs := resource("batch", "cronjobs", "CronJob")
	jobs.Aliases = []string{"cj", "cronjob"}
	for text, want := range map[string]bool{
		"CronJob": true, "cronjobs": true, "CJ": true, "cronjobs.batch": true, "cronjob.v1beta1.batch": true,
		"jobs": false, "cronjobs.apps": false, "cronjobs.example.batch": false, "cronjobs.v1": false,
	} {
		name, err := ParseResourceName(text)
		require.NoError(t, err)
		assert.Equal(t, want, name.Names(jobs), text)
	}
	for _, text := range []string{"", "*", "batch/jobs", "jobs."} {
		_, err := ParseResourceName(text)
		assert.Error(t, err, text)
	}
}
