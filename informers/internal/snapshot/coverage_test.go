package snapshot

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
)

func TestAGapHoldsWhatCouldTakeAlongAnObjectInIt(t *testing.T) {
	resource := func(name string, namespaced bool) *decide.Resource {
		parsed := schema.ParseGroupResource(name)
		return &decide.Resource{GroupVersionResource: parsed.WithVersion("v1"), Namespaced: namespaced, Custom: !access.IsBuiltIn(parsed.Group)}
	}
	object := func(name, namespace, own string) *decide.Record {
		return new(decide.Guards).Record(resource(name, namespace != ""), &metav1.ObjectMeta{Namespace: namespace, Name: own, UID: types.UID(own)})
	}
	objects := []*decide.Record{
		object("configmaps", "a", "in-a"), object("configmaps", "b", "in-b"), object("namespaces", "", "a"), object("namespaces", "", "b"),
		object("customresourcedefinitions.apiextensions.k8s.io", "", "crd"), object("nodes", "", "node"), object("nodes", "", "owner-of-a-namespace"),
	}
	all, containers := []string{"in-a", "in-b", "a", "b", "crd", "node", "owner-of-a-namespace"}, []string{"a", "b", "crd", "owner-of-a-namespace"}
	for where, want := range map[decide.Area][]string{
		resource("pods", true).In(""):                 all,
		resource("persistentvolumes", false).In(""):   all,
		resource("nodes", false).In(""):               all[2:],
		resource("pods", true).In("a"):                {"in-a", "a"},
		resource("events", true).In(""):               containers,
		resource("widgets.example.com", true).In(""):  containers,
		resource("numerous.example.com", true).In(""): all,
		resource("widgets.example.com", true).In("b"): {"b"},
	} {
		covered := &Coverage{config: Config{Memory: overflowing("numerous.example.com")}, containerOwners: map[types.UID]bool{"owner-of-a-namespace": true}}
		covered.add(covered.gapIn(where, false), false)
		var held []string
		for _, record := range objects {
			if covered.Veto(record).Reason == decide.Unknown {
				held = append(held, record.Key().Name())
			}
		}
		assert.Equal(t, want, held, where)
	}
}

// overflowing is the Memory of a process that could not store the protections of one resource.
type overflowing string

func (o overflowing) Overflows(resource string) bool { return resource == string(o) }
func (overflowing) KyvernoHomes() []string           { return nil }
