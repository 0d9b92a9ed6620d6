package helm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

const (
	// ResourcePolicyKey is the annotation that has Helm leave an object. Any value does.
	ResourcePolicyKey = "helm.sh/resource-policy"
	// FluxKey is the label that Flux puts on each object of a release.
	FluxKey = "helm.toolkit.fluxcd.io/name"

	maxObjects = 5000
	// maxNesting is for lists in lists, and for merges of merges.
	maxNesting = 8
)

// Object is one that a manifest names.
type Object struct {
	Kind schema.GroupKind
	// Namespace is empty for the release's own.
	Namespace, Name string
	// Kept is set if the manifest has Helm leave it, and ByFlux if Flux has rendered it.
	Kept, ByFlux bool
}

// manifestReader takes the few fields that it needs from the parser's tree, so no alias is ever written out.
type manifestReader struct {
	objects []Object
	// steps is how many more nodes it may visit.
	steps int
}

func objectsOf(manifest string, limits Limits) ([]Object, error) {
	r, number := &manifestReader{steps: 5 * limits.Values}, 0
	// Helm parts the documents by their lines, before it parses any.
	for text := range strings.SplitSeq("\n"+strings.TrimSpace(manifest), "\n---") {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		number++
		counter, encoded := budget.YAMLCounter{Values: 10}, []byte(text)
		_, _ = counter.Write(encoded) // it cannot fail
		var document yaml.Node
		switch r.steps -= counter.Values; {
		case counter.Values > limits.Values || r.steps < 0:
			return nil, tooManyValues(limits)
		case !utf8.Valid(encoded) || budget.HasTagDirective(encoded) || yaml.Unmarshal(encoded, &document) != nil:
			return nil, fmt.Errorf("document %d of its manifest is not YAML", number)
		case len(document.Content) > 0:
			r.add(document.Content[0], Object{}, 0)
		}
		if len(r.objects) > maxObjects {
			return nil, fmt.Errorf("%w: its manifest has more than %d objects", ErrTooLarge, maxObjects)
		} else if r.steps < 0 {
			return nil, tooManyValues(limits)
		}
	}
	slices.SortStableFunc(r.objects, func(a, b Object) int {
		return cmp.Or(cmp.Compare(uninstallRank(a.Kind.Kind), uninstallRank(b.Kind.Kind)), strings.Compare(a.Kind.Kind, b.Kind.Kind))
	})
	return r.objects, nil
}

func tooManyValues(limits Limits) error {
	return fmt.Errorf("%w: its manifest has more than %d keys and values in a document, or %d in all", ErrTooLarge, limits.Values, 5*limits.Values)
}

// add takes an object, or a list of them. Its items inherit what they leave out from list.
func (r *manifestReader) add(node *yaml.Node, list Object, depth int) {
	object := Object{
		Kind:      schema.FromAPIVersionAndKind(r.text(node, "apiVersion"), r.text(node, "kind")).GroupKind(),
		Namespace: r.text(node, "metadata", "namespace"), Name: r.text(node, "metadata", "name"),
		Kept:   list.Kept || r.at(node, "metadata", "annotations", ResourcePolicyKey) != nil,
		ByFlux: r.at(node, "metadata", "labels", FluxKey) != nil,
	}
	if object.Kind.Empty() {
		object.Kind = schema.GroupKind{Group: list.Kind.Group, Kind: strings.TrimSuffix(list.Kind.Kind, "List")}
	}
	switch items := r.at(node, "items"); {
	case depth > maxNesting:
		r.steps = -1
	case items != nil && items.Kind == yaml.SequenceNode:
		for i := 0; i < len(items.Content) && r.steps >= 0 && len(r.objects) <= maxObjects; i++ {
			r.add(items.Content[i], object, depth+1)
		}
	case object.Kind.Kind != "" && object.Name != "":
		object.Kind.Group = presentGroup(object.Kind)
		r.objects = append(r.objects, object)
	}
}

// text is empty for what no name of Kubernetes' is as long as.
func (r *manifestReader) text(node *yaml.Node, path ...string) string {
	const longest = 512
	if found := r.at(node, path...); found != nil && found.ShortTag() != "!!null" && len(found.Value) <= longest {
		return found.Value
	}
	return ""
}

func (r *manifestReader) at(node *yaml.Node, path ...string) *yaml.Node {
	for i := 0; i < len(path) && node != nil; i++ {
		node = r.field(node, path[i], 0)
	}
	return node
}

// field takes the last of repeated keys, as Helm does: many charts repeat one.
func (r *manifestReader) field(node *yaml.Node, key string, depth int) (found *yaml.Node) {
	node = cmp.Or(node.Alias, node)
	if r.steps -= 1 + len(node.Content)/16; depth > maxNesting {
		r.steps = -1
	}
	switch {
	case r.steps < 0:
	case node.Kind == yaml.SequenceNode && depth > 0: // of merges, of which the first counts
		for i := 0; i < len(node.Content) && found == nil; i++ {
			found = r.field(node.Content[i], key, depth+1)
		}
	case node.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			switch pair[0].Value {
			case key:
				found = cmp.Or(pair[1].Alias, pair[1])
			case "<<":
				found = cmp.Or(r.field(pair[1], key, depth+1), found)
			}
		}
	}
	return found
}
