package uses

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// MaxRefs is how many references are kept of one holder.
	MaxRefs = 20_000
	// maxOutward is how many to other namespaces are kept of a holder that has more.
	maxOutward = 1000
	// maxWhileReading bounds the memory that it takes to find those.
	maxWhileReading = 10 * MaxRefs
)

// Holder is all that is kept of one version of an object that uses others. It is immutable.
type Holder struct {
	key      decide.Key
	version  string
	refs     []Ref
	patterns []pattern
}

// Key returns the object's key.
func (h *Holder) Key() decide.Key { return h.key }

// Version returns the resourceVersion that the holder was read from.
func (h *Holder) Version() string { return h.version }

// Len returns the number of its references. The Holder may be nil.
func (h *Holder) Len() int {
	if h == nil {
		return 0
	}
	return len(h.refs) + len(h.patterns)
}

// Read finds the references of an object whose resource MayHold. body has at least the resource's Parts.
func Read(resource *decide.Resource, meta *metav1.ObjectMeta, body map[string]any) *Holder {
	r := &reading{meta: meta}
	if r.owners(); resource.Custom {
		r.custom(resource, body)
	} else {
		r.builtIn(resource, body)
	}
	return &Holder{key: decide.KeyOf(resource, meta), version: meta.ResourceVersion, refs: slices.Clone(distinct(r.refs)), patterns: r.patterns}
}

// Widened returns a holder with few references that uses no less: all that is in its namespace, and what it names in
// the other namespaces that exist.
func (h *Holder) Widened(namespaces []string) *Holder {
	exists, own := map[Digest]bool{Anywhere: true}, DigestOf(h.key.Namespace())
	for _, name := range namespaces {
		exists[DigestOf(name)] = true
	}
	refs := slices.DeleteFunc(slices.Clone(h.refs), func(ref Ref) bool { return ref.Namespace == own || !exists[ref.Namespace] })
	if len(refs) > maxOutward {
		for i := range refs {
			refs[i].named = uint64(everything)
		}
		refs = distinct(refs)
	}
	return &Holder{key: h.key, version: h.version, refs: slices.Concat(refs, []Ref{{own, uint64(everything)}}), patterns: h.patterns}
}

// reading collects the references of one object.
type reading struct {
	meta       *metav1.ObjectMeta
	refs       []Ref // with repeats
	overflows  bool  // a further one stands for all of its namespace
	distinctAt int   // the number of refs at which the repeats are dropped
	patterns   []pattern
}

// add takes the empty namespace for all, which is where the bare names of a cluster-scoped holder count.
func (r *reading) add(of kind, namespace, name string) {
	if name == "" {
		return
	} else if r.overflows {
		of, name = everything, ""
	}
	if r.refs = append(r.refs, newRef(of, namespace, name)); len(r.refs) > max(r.distinctAt, maxWhileReading) {
		r.refs = distinct(r.refs)
		r.overflows, r.distinctAt = len(r.refs) > maxWhileReading, 2*len(r.refs)
	}
}

func distinct(refs []Ref) []Ref {
	slices.SortFunc(refs, func(a, b Ref) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.named, b.named))
	})
	return slices.Compact(refs)
}

// owners adds those whose deletion would take the holder along.
func (r *reading) owners() {
	for _, owner := range r.meta.OwnerReferences {
		if of, canBeUsed := kindsByName[strings.ToLower(owner.Kind)+"s"]; canBeUsed && owner.APIVersion == "v1" {
			r.add(of, r.meta.Namespace, owner.Name)
		}
	}
}

// eachAt hands over the objects at a path. A list stands for each of its entries.
func eachAt(content any, path []string, visit func(map[string]any)) {
	switch content := content.(type) {
	case []any:
		for _, entry := range content {
			eachAt(entry, path, visit)
		}
	case map[string]any:
		if len(path) == 0 {
			visit(content)
		} else {
			eachAt(content[path[0]], path[1:], visit)
		}
	}
}

// textsOf returns a text, or those in a list.
func textsOf(content any) (texts []string) {
	switch content := content.(type) {
	case string:
		return []string{content}
	case []any:
		for _, entry := range content {
			if text, ok := entry.(string); ok {
				texts = append(texts, text)
			}
		}
	}
	return texts
}

func textIn(content map[string]any, field string) string {
	text, _ := content[field].(string)
	return text
}
