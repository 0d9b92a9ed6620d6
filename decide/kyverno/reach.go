package kyverno

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/jmes"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/template"
)

// The verbs of a Reach, and its wildcard.
const (
	Get  = "get"
	List = "list"
	Any  = "*"
)

// Stand-ins for the parts of a lookup that only the run shows. No name of a resource or a namespace has capitals.
const (
	unknownText     = "UNKNOWN"
	objectNamespace = "OWN-" + unknownText
)

// Reach is what one lookup can read, as far as the policy's text shows. A policy's author must have that right, and a
// query that no Reach covers fails. So a lookup that is misread here can fail, but never read more than was checked.
type Reach struct {
	Verb string
	// GroupResource is Any, in both parts, if the text does not name the resource.
	schema.GroupResource
	Subresource string
	// Namespaces is nil for all. As in an access review, a Namespace is in itself.
	Namespaces []string
	// Name is empty for any.
	Name string
}

// Reach returns all that the policy's lookups can read, but for its objects' Namespaces.
func (p *Policy) Reach() []Reach { return p.reach }

// ReadsNamespace reports whether an expression reads its object's Namespace.
func (p *Policy) ReadsNamespace() bool { return p.readsNamespace }

func (c *common) reaches(query decide.Query, object *decide.Object) bool {
	own := object.Meta.Namespace
	if object.Resource.IsNamespaces() {
		own = object.Meta.Name
	}
	return c.wholeNamespace && query == namespaceQuery(own) || slices.ContainsFunc(c.reach, func(r Reach) bool { return r.covers(query) })
}

func (r Reach) covers(query decide.Query) bool {
	return r.Verb == verbOf(query) && (r.Name == "" || r.Name == query.Name) &&
		(r.Group == Any && r.Resource == Any || r.GroupResource == query.GroupResource() && r.Subresource == query.Subresource) &&
		(r.Namespaces == nil || slices.Contains(r.Namespaces, namespaceOf(query)))
}

func verbOf(query decide.Query) string {
	if query.Name == "" {
		return List
	}
	return Get
}

func namespaceOf(query decide.Query) string {
	if query.GroupResource() == (schema.GroupResource{Resource: "namespaces"}) {
		return query.Name
	}
	return query.Namespace
}

func isUnknown(text string) bool { return strings.Contains(text, unknownText) }

// noteQuery records the reach of a query that may have stand-ins.
func (c *common) noteQuery(query decide.Query) {
	reach := Reach{Verb: verbOf(query), GroupResource: query.GroupResource(), Subresource: query.Subresource}
	if isUnknown(query.Group + query.Resource) {
		reach.GroupResource, reach.Subresource = schema.GroupResource{Group: Any, Resource: Any}, ""
	} else if !isUnknown(query.Name) {
		reach.Name = query.Name
	}
	switch namespace := namespaceOf(query); {
	case c.namespace != "":
		reach.Namespaces = []string{c.namespace} // permit lets nothing else pass
	case namespace == objectNamespace:
		reach.Namespaces = c.namespaces
	case namespace != "" && !isUnknown(namespace):
		reach.Namespaces = []string{namespace}
	}
	c.reach = append(c.reach, reach)
}

// noteURLPath records the reach of an apiCall.
func (c *common) noteURLPath(urlPath *template.Value) {
	text, renderErr := urlPath.Render(c.compiling, func(expression *jmes.Expression) (any, error) {
		if source := strings.TrimSpace(expression.Source); source == "request.namespace" || source == "target.metadata.namespace" {
			return objectNamespace, nil
		}
		return unknownText, nil
	}, nil)
	query, err := parseURLPath(fmt.Sprint(text))
	// A group may come with its version, which shifts the other segments.
	if cmp.Or(renderErr, err) != nil || isUnknown(query.Group) {
		query = decide.Query{GroupVersionResource: schema.GroupVersionResource{Resource: unknownText}}
	}
	if !isUnknown(query.Resource) {
		c.noteQuery(query)
		return
	}
	for _, query.Name = range []string{unknownText, ""} {
		c.noteQuery(query)
	}
}

// noteCELLookups records the reach of each call of resource.Get and resource.List, whatever stands for resource in it.
func (c *common) noteCELLookups(checked *cel.Ast) {
	tree := checked.NativeRep()
	for _, node := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.CallKind)) {
		verb := strings.ToLower(node.AsCall().FunctionName())
		if verb != Get && verb != List || !slices.ContainsFunc(tree.GetOverloadIDs(node.ID()), func(id string) bool { return strings.HasPrefix(id, resourceOverload) }) {
			continue
		}
		var given []string
		for _, argument := range node.AsCall().Args() {
			given = append(given, textOf(argument))
		}
		given = append(given, unknownText, unknownText, unknownText)
		query := decide.Query{GroupVersionResource: schema.GroupVersionResource{Resource: unknownText}, Name: unknownText}
		if version, err := schema.ParseGroupVersion(given[0]); err == nil && !isUnknown(given[0]) {
			query.GroupVersionResource, query.Namespace, query.Name = version.WithResource(given[1]), given[2], given[3]
			if c.namespace != "" {
				query.Name = given[2]
			}
		}
		if query.Name = cmp.Or(query.Name, unknownText); verb == List {
			query.Name = ""
		}
		c.noteQuery(query)
	}
}

// textOf returns a literal, or the stand-in for anything else.
func textOf(argument ast.Expr) string {
	if text, ok := argument.AsLiteral().(types.String); ok {
		return string(text)
	}
	var fields string
	for ; argument.Kind() == ast.SelectKind; argument = argument.AsSelect().Operand() {
		fields = "." + argument.AsSelect().FieldName() + fields
	}
	if path := argument.AsIdent() + fields; path == objectVariable+".metadata.namespace" || path == namespaceVariable+".metadata.name" {
		return objectNamespace
	}
	return unknownText
}
