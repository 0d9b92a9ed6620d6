package decide

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// AggregationLabel marks the ClusterRoles whose rights lapse is given.
const AggregationLabel = "lapse.dev/aggregate-to-controller"

// GrantAdvice ends a message about a right that is missing in the whole cluster.
const GrantAdvice = "with a ClusterRole labelled " + AggregationLabel + "=true"

// Verbs is a set of the verbs that lapse uses on objects.
type Verbs uint8

// The single verbs, and the sets that have a name.
const (
	Get Verbs = 1 << iota
	List
	Watch
	Delete
	// Create is only for the lock on a release. lapse simply tries that, so it is never reviewed.
	Create
	VerbsToRead   = List | Watch
	VerbsToExpire = VerbsToRead | Delete
	AllVerbs      = VerbsToExpire | Get
)

// Has reports whether the set has all that are wanted.
func (v Verbs) Has(wanted Verbs) bool { return v&wanted == wanted }

func (v Verbs) String() string { return strings.Join(v.Names(), " and ") }

// Names spells the verbs as RBAC does.
func (v Verbs) Names() (names []string) {
	for i, name := range []string{"get", "list", "watch", "delete", "create"} {
		if v.Has(1 << i) {
			names = append(names, name)
		}
	}
	return names
}

// VerbsNamed is the reverse of Names. It takes "*" for all, and passes over any other verb.
func VerbsNamed(names []string) (named Verbs) {
	for i, name := range AllVerbs.Names() {
		if slices.Contains(names, name) || slices.Contains(names, "*") {
			named |= 1 << i
		}
	}
	return named
}

// Area is a resource in one namespace or, with an empty namespace, in the whole cluster.
type Area struct {
	Resource  *Resource
	Namespace string
}

// Area returns the smallest that holds the key's object.
func (k Key) Area() Area { return Area{k.Resource, k.Namespace()} }

// Target returns the narrowest that a right on the key's object can be on.
func (k Key) Target() Target { return Target{k.Area(), k.Name()} }

// Areas yields those that hold the key's object: the whole cluster, and then its namespace.
func (k Key) Areas() iter.Seq[Area] {
	return func(yield func(Area) bool) {
		_ = yield(k.Resource.Everywhere()) && k.Resource.Namespaced && yield(k.Area())
	}
}

// Everywhere returns the resource's area in the whole cluster.
func (r *Resource) Everywhere() Area { return Area{Resource: r} }

// In returns the resource's area in a namespace.
func (r *Resource) In(namespace string) Area { return Area{r, namespace} }

func (a Area) String() string {
	if a.Namespace == "" {
		return a.Resource.String()
	}
	return fmt.Sprintf("%s in %q", a.Resource, a.Namespace)
}

// Target is what a right can be on: an area or, with a name, the objects of that name in it.
type Target struct {
	Area
	Name string
}

// Right is leave to use verbs on a resource, in a namespace or, if that is empty, in the whole cluster.
type Right struct {
	Verbs     []string
	Resource  *Resource
	Namespace string
	// Names, unless nil, are those of the only objects that it is needed for.
	Names []string
}

// Rights is a list of rights that someone lacks.
type Rights []Right

// String completes the sentence "lapse cannot".
func (rights Rights) String() string {
	var texts []string
	for _, right := range rights {
		last := len(right.Verbs) - 1
		text := fmt.Sprint(strings.TrimPrefix(strings.Join(right.Verbs[:last], ", ")+" or ", " or "), right.Verbs[last], " ", right.Resource)
		if right.Names != nil {
			text += fmt.Sprintf(" named %q", right.Names)
		}
		if right.Namespace != "" {
			text += fmt.Sprintf(" in %q", right.Namespace)
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, ", nor ")
}

// Advice completes the sentence "grant that", with the narrowest grant that would do.
func (rights Rights) Advice() string {
	advice := "with a Role there that is bound to lapse"
	if slices.ContainsFunc(rights, func(right Right) bool { return right.Namespace == "" }) {
		advice = GrantAdvice
	}
	if slices.ContainsFunc(rights, func(right Right) bool { return right.Names != nil }) {
		advice += ", by resourceNames"
	}
	return advice
}
