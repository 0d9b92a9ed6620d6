package decide

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide/helm"
)

// relative describes an object in the namespace ci. Its name is also its UID.
type relative struct {
	resource    *Resource // nil for a ConfigMap
	hours       int       // until its own rule deletes it, or 0 if none does
	propagation metav1.DeletionPropagation
	owners      string // the names of ConfigMaps
	meta        metav1.ObjectMeta
	release     *Release
	err         error
}

// family is a Kin, by name.
type family map[string]relative

func (f family) Forecast(id ObjectID) (Verdict, error) {
	own := f[id.Name]
	if own.hours == 0 {
		return Verdict{}, nil
	}
	return Verdict{Reason: Expired, Detail: id.Name, Deadline: created.Add(time.Duration(own.hours) * time.Hour), Propagation: own.propagation, Release: own.release}, nil
}

func (f family) Ties(id ObjectID) (*Ties, error) {
	own, exists := f[id.Name]
	if !exists || own.err != nil {
		return nil, own.err
	}
	if own.resource == nil {
		own.resource = resource("", "configmaps", "ConfigMap")
	}
	if own.meta.Name = id.Name; own.resource.Namespaced {
		own.meta.Namespace = "ci"
	}
	if own.meta.UID == "" {
		own.meta.UID = types.UID(id.Name)
	}
	for name := range strings.FieldsSeq(own.owners) {
		own.meta.OwnerReferences = append(own.meta.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: types.UID(name)})
	}
	return TiesOf(own.resource, &own.meta), nil
}

func (family) Resolve(kind schema.GroupVersionKind) *Resource {
	if kind.Kind != "ConfigMap" {
		return nil
	}
	return resource("", "configmaps", "ConfigMap")
}

func (f family) ending(t *testing.T, endings *Endings, name string) Ending {
	t.Helper()
	ties, err := f.Ties(ObjectID{Name: name})
	require.NoError(t, err)
	own, _ := f.Forecast(ties.ID)
	return endings.Of(ties, own)
}

// alongCase says whose deletion ends the object x: nobody's, if want is empty.
type alongCase struct {
	family family
	want   string
	doubt  bool
}

func checkEndings(t *testing.T, cases map[string]alongCase) {
	t.Helper()
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			ending := test.family.ending(t, NewEndings(test.family, created), "x")
			assert.Equal(t, test.want, ending.Detail)
			assert.Equal(t, test.want != "", ending.Deletes())
			assert.Equal(t, test.want != "" && test.want != "x", ending.Along)
			assert.Equal(t, test.doubt, ending.Doubt != nil, "its doubt is %v", ending.Doubt)
		})
	}
}

func TestAnObjectGoesWithItsLastOwnerOrItsNamespaceUnlessItGoesSooner(t *testing.T) {
	namespaces, unread := clusterResource("", "namespaces", "Namespace"), errors.New("no answer")
	unserved := metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Gadget", Name: "g"}}}
	checkEndings(t, map[string]alongCase{
		"no ties":                    {family: family{"x": {}}},
		"its owner first":            {family: family{"x": {hours: 2, owners: "a"}, "a": {hours: 1}}, want: "a"},
		"itself first":               {family: family{"x": {hours: 1, owners: "a"}, "a": {hours: 2}}, want: "x"},
		"both overdue":               {family: family{"x": {hours: -1, owners: "a"}, "a": {hours: -2}}, want: "x"},
		"the owner of its owner":     {family: family{"x": {owners: "a"}, "a": {hours: 2, owners: "b"}, "b": {hours: 1}}, want: "b"},
		"the last of three":          {family: family{"x": {owners: "a b c"}, "a": {hours: 1}, "b": {hours: 3}, "c": {hours: 2}}, want: "b"},
		"one owner stays":            {family: family{"x": {owners: "a b"}, "a": {hours: 1}, "b": {}}},
		"one owner is gone":          {family: family{"x": {owners: "a b"}, "b": {hours: 1}}, want: "b"},
		"another has its name":       {family: family{"x": {owners: "a b"}, "a": {hours: 2, meta: metav1.ObjectMeta{UID: "new"}}, "b": {hours: 1}}, want: "b"},
		"a kind that is not served":  {family: family{"x": {owners: "a", meta: unserved}, "a": {hours: 1}}},
		"a cluster-scoped dependent": {family: family{"x": {resource: clusterResource("", "nodes", "Node"), owners: "a"}, "a": {hours: 1}}},
		"an owner cannot be read":    {family: family{"x": {hours: 2, owners: "a b"}, "a": {hours: 1}, "b": {err: unread}}, want: "x", doubt: true},
		"an owner is beyond lapse":   {family: family{"x": {owners: "a b"}, "a": {hours: 1}, "b": {err: ErrStays}}},
		"its Namespace first":        {family: family{"x": {hours: 3, owners: "a"}, "a": {hours: 2}, "ci": {resource: namespaces, hours: 1}}, want: "ci"},
		"its Namespace last":         {family: family{"x": {hours: 1}, "ci": {resource: namespaces, hours: 2}}, want: "x"},
		"an unread Namespace":        {family: family{"x": {hours: 1}, "ci": {err: unread}}, want: "x", doubt: true},
	})
}

func TestAnObjectThatItsLastOwnerOrphansStays(t *testing.T) {
	const orphan, foreground = metav1.DeletePropagationOrphan, metav1.DeletePropagationForeground
	between := relative{owners: "b", meta: metav1.ObjectMeta{Finalizers: []string{metav1.FinalizerOrphanDependents}}}
	checkEndings(t, map[string]alongCase{
		"its only owner":             {family: family{"x": {owners: "a"}, "a": {hours: 1, propagation: orphan}}},
		"the last of two":            {family: family{"x": {owners: "a b"}, "a": {hours: 2, propagation: orphan}, "b": {hours: 1}}},
		"the first of two":           {family: family{"x": {owners: "a b"}, "a": {hours: 1, propagation: orphan}, "b": {hours: 2}}, want: "b"},
		"by a finalizer":             {family: family{"x": {owners: "a"}, "a": between, "b": {hours: 1}}},
		"the foreground overrides":   {family: family{"x": {owners: "a"}, "a": between, "b": {hours: 1, propagation: foreground}}, want: "b"},
		"its owner is taken earlier": {family: family{"x": {owners: "a"}, "a": {hours: 2, propagation: orphan, owners: "b"}, "b": {hours: 1}}, want: "b"},
	})
}

func TestACycleOfOwnersGoesOnlyIfOneOfThemHasADeadline(t *testing.T) {
	checkEndings(t, map[string]alongCase{
		"it owns itself":       {family: family{"x": {owners: "x"}}},
		"two own each other":   {family: family{"x": {owners: "a"}, "a": {owners: "x"}}},
		"one has a deadline":   {family: family{"x": {owners: "a"}, "a": {hours: 1, owners: "x"}}, want: "a"},
		"an outside owner too": {family: family{"x": {owners: "a b"}, "a": {owners: "x"}, "b": {hours: 1}}},
	})
}

func TestOwnersAreFollowedOnlySoFarForEachObject(t *testing.T) {
	chains := family{}
	for prefix, length := range map[string]int{"long": maxAncestors + 1, "short": maxAncestors / 2} {
		for i := range length {
			chains[fmt.Sprint(prefix, i)] = relative{owners: fmt.Sprint(prefix, i+1)}
		}
		chains[fmt.Sprint(prefix, length)] = relative{hours: 1}
	}
	endings := NewEndings(chains, created)
	long := chains.ending(t, endings, "long0")
	assert.False(t, long.Deletes())
	require.ErrorContains(t, long.Doubt, "more than 64 owners")
	short := chains.ending(t, endings, "short0")
	assert.True(t, short.Deletes())
	assert.NoError(t, short.Doubt)
}

func TestAReleaseTakesAlongOnlyItsMembers(t *testing.T) {
	configMaps, releases := resource("", "configmaps", "ConfigMap"), ReleasesIn(resource("", "secrets", "Secret"))
	installed := func(namespace string) relative {
		return relative{meta: metav1.ObjectMeta{
			Labels:      map[string]string{"app.kubernetes.io/managed-by": "Helm"},
			Annotations: map[string]string{"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": namespace},
		}}
	}
	kept := installed("ci")
	kept.meta.Annotations[helm.ResourcePolicyKey] = "keep"
	listing := func(path string) relative {
		return relative{resource: releases, hours: 1, release: &Release{Members: []Part{{Key: Key{Resource: configMaps, Path: path}}}}}
	}
	clusterWide := installed("ci")
	clusterWide.resource = clusterResource("rbac.authorization.k8s.io", "clusterroles", "ClusterRole")
	checkEndings(t, map[string]alongCase{
		"the manifest lists it":      {family: family{"x": installed("ci"), "app": listing("ci/x")}, want: "app"},
		"the manifest does not":      {family: family{"x": installed("ci"), "app": listing("ci/other")}},
		"the manifest is not read":   {family: family{"x": installed("ci"), "app": {resource: releases, hours: 1}}, want: "app"},
		"Helm keeps it":              {family: family{"x": kept, "app": {resource: releases, hours: 1}}},
		"it names no namespace":      {family: family{"x": installed(""), "app": {resource: releases, hours: 1}}},
		"only the records are taken": {family: family{"x": clusterWide, "app": {resource: releases}, "ci": {resource: clusterResource("", "namespaces", "Namespace"), hours: 1}}},
	})
}
