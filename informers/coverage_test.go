package informers

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
)

func TestAGapHoldsWhatCouldTakeAlongAnObjectInIt(t *testing.T) {
	resource := func(name string, namespaced bool) *decide.Resource {
		parsed := schema.ParseGroupResource(name)
		return &decide.Resource{GroupVersionResource: parsed.WithVersion("v1"), Namespaced: namespaced, Custom: !isBuiltIn(parsed.Group)}
	}
	object := func(name, namespace, own string) *decide.Record {
		return new(decide.Guards).Record(resource(name, namespace != ""), &metav1.ObjectMeta{Namespace: namespace, Name: own, UID: types.UID(own)})
	}
	objects := []*decide.Record{
		object("configmaps", "a", "in-a"), object("configmaps", "b", "in-b"), object("namespaces", "", "a"), object("namespaces", "", "b"),
		object("customresourcedefinitions.apiextensions.k8s.io", "", "crd"), object("nodes", "", "node"), object("nodes", "", "owner-of-a-namespace"),
	}
	all, containers := []string{"in-a", "in-b", "a", "b", "crd", "node", "owner-of-a-namespace"}, []string{"a", "b", "crd", "owner-of-a-namespace"}
	for where, want := range map[area][]string{
		{resource("pods", true), ""}:                 all,
		{resource("persistentvolumes", false), ""}:   all,
		{resource("nodes", false), ""}:               all[2:],
		{resource("pods", true), "a"}:                {"in-a", "a"},
		{resource("events", true), ""}:               containers,
		{resource("widgets.example.com", true), ""}:  containers,
		{resource("numerous.example.com", true), ""}: all,
		{resource("widgets.example.com", true), "b"}: {"b"},
	} {
		c := &Cluster{memory: &memory{state: state{Overflow: []string{"numerous.example.com"}}}}
		covered := &coverage{containerOwners: map[types.UID]bool{"owner-of-a-namespace": true}}
		covered.add(c.gapIn(where, false), false)
		var held []string
		for _, record := range objects {
			if covered.veto(record).Reason == decide.Unknown {
				held = append(held, record.Key().Name())
			}
		}
		assert.Equal(t, want, held, where)
	}
}
