package kyverno

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/celexpr"
)

// resourceOverload begins the id of each method of the variable resource.
const resourceOverload = "kyverno_resource_"

var (
	resourceType = cel.OpaqueType("kyverno.Resource")
	gvrType      = cel.OpaqueType("kyverno.GVR")
)

// resourceLibrary declares the methods of the variable resource. In a namespaced policy they take no namespace.
func resourceLibrary(namespaced bool) []cel.EnvOption {
	options := []cel.EnvOption{cel.Variable(resourceVariable, resourceType)}
	method := func(names []string, result *cel.Type, call func(*look, []ref.Val) ref.Val, parameters ...[]*cel.Type) {
		signature := append([]*cel.Type{resourceType}, slices.Concat(parameters...)...)
		for _, name := range names {
			options = append(options, cel.Function(name, cel.MemberOverload(fmt.Sprint(resourceOverload, name, signature), signature, result,
				cel.FunctionBinding(func(given ...ref.Val) ref.Val { return call(native[*look](given[0]), given[1:]) }))))
		}
	}
	text, namespace := []*cel.Type{cel.StringType}, []*cel.Type{cel.StringType}
	if namespaced {
		namespace = nil
	}
	for _, resource := range [][]*cel.Type{{cel.StringType, cel.StringType}, {gvrType}} {
		method([]string{"Get", "get"}, cel.DynType, (*look).get, resource, namespace, text)
		method([]string{"List", "list"}, cel.DynType, (*look).list, resource, namespace)
		method([]string{"List", "list"}, cel.DynType, (*look).list, resource, namespace, []*cel.Type{cel.MapType(cel.StringType, cel.StringType)})
	}
	method([]string{"ToGVR", "toGVR"}, gvrType, (*look).toGVR, text, text)
	return options
}

// place reads the arguments that name a resource and a namespace, and returns the rest.
func (l *look) place(given []ref.Val) (query decide.Query, rest []ref.Val) {
	if resource, ok := given[0].Value().(schema.GroupVersionResource); ok {
		query.GroupVersionResource, given = resource, given[1:]
	} else {
		version, _ := schema.ParseGroupVersion(native[string](given[0])) // a malformed one is not served
		query.GroupVersionResource, given = version.WithResource(native[string](given[1])), given[2:]
	}
	if query.Namespace = l.namespace; l.namespace == "" {
		query.Namespace, given = native[string](given[0]), given[1:]
	}
	return query, given
}

func (l *look) get(given []ref.Val) ref.Val {
	query, rest := l.place(given)
	if query.Name = native[string](rest[0]); query.Name == "" {
		return celexpr.Fail(errors.New("resource.Get is given no name"))
	}
	return l.fetch(query)
}

func (l *look) list(given []ref.Val) ref.Val {
	query, rest := l.place(given)
	if len(rest) > 0 {
		converted, err := rest[0].ConvertToNative(reflect.TypeFor[map[string]string]())
		wanted, _ := converted.(map[string]string)
		selector, invalid := labels.ValidatedSelectorFromSet(wanted)
		if err != nil || invalid != nil {
			return celexpr.Fail(errors.New("resource.List is given what is no label"))
		}
		query.Labels = selector.String()
	}
	return l.fetch(query)
}

// fetch gives null for an object that does not exist.
func (l *look) fetch(query decide.Query) ref.Val {
	switch reply, err := l.lookUp(query); {
	case err != nil:
		return celexpr.Fail(err)
	case reply.Content == nil:
		return types.NullValue
	default:
		return types.DefaultTypeAdapter.NativeToValue(reply.Content)
	}
}

func (l *look) toGVR(given []ref.Val) ref.Val {
	kind := schema.FromAPIVersionAndKind(native[string](given[0]), native[string](given[1]))
	resource := l.object.Source.Resource(kind.GroupKind())
	if resource == nil {
		return celexpr.Fail(errors.New("resource.ToGVR is given a kind that the cluster does not serve"))
	}
	return opaque[schema.GroupVersionResource]{kind.GroupVersion().WithResource(resource.Resource), gvrType}
}
