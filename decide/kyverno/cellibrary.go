package kyverno

import (
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	imagename "github.com/google/go-containerregistry/pkg/name"
	"google.golang.org/protobuf/types/known/structpb"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/kube-lapse/lapse/decide/internal/celexpr"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

// The environments are built on first use, so that a cluster without such policies does not pay for them.
var (
	clusterEnvironment    = sync.OnceValues(func() (*celexpr.Environment, error) { return newEnvironment(false) })
	namespacedEnvironment = sync.OnceValues(func() (*celexpr.Environment, error) { return newEnvironment(true) })
)

func celEnvironment(namespaced bool) (*celexpr.Environment, error) {
	if namespaced {
		return namespacedEnvironment()
	}
	return clusterEnvironment()
}

func newEnvironment(namespaced bool) (*celexpr.Environment, error) {
	return celexpr.NewEnvironment(slices.Concat([]cel.EnvOption{
		cel.Variable(objectVariable, cel.DynType), cel.Variable(namespaceVariable, cel.DynType),
		ext.Bindings(), ext.Encoders(), ext.Math(), ext.Protos(), ext.Regex(),
	}, resourceLibrary(namespaced), timeLibrary(), lenientOrValue(), encodingLibrary(), imageLibrary())...)
}

func function(name string, parameters []*cel.Type, result *cel.Type, call func(...ref.Val) ref.Val) cel.EnvOption {
	return cel.Function(name, cel.Overload("kyverno_"+name, parameters, result, cel.FunctionBinding(call)))
}

// native returns an argument whose type the overload has checked.
func native[T any](argument ref.Val) T {
	content, _ := argument.Value().(T)
	return content
}

func timeLibrary() []cel.EnvOption {
	// A function cannot be told which evaluation calls it, so time.now() becomes a variable.
	now := func(factory cel.MacroExprFactory, target ast.Expr, _ []ast.Expr) (ast.Expr, *cel.Error) {
		if target.AsIdent() != "time" {
			return nil, nil
		}
		return factory.NewIdent(clockVariable), nil
	}
	return []cel.EnvOption{
		cel.Variable(clockVariable, cel.TimestampType),
		cel.Macros(cel.ReceiverMacro("now", 0, now)),
		function("time.truncate", []*cel.Type{cel.TimestampType, cel.DurationType}, cel.TimestampType, func(given ...ref.Val) ref.Val {
			return types.Timestamp{Time: native[time.Time](given[0]).Truncate(native[time.Duration](given[1]))}
		}),
		function("time.toCron", []*cel.Type{cel.TimestampType}, cel.StringType, func(given ...ref.Val) ref.Val {
			return types.String(value.Cron(native[time.Time](given[0])))
		}),
	}
}

// lenientOrValue lets orValue be called on what is no optional, as in Kyverno.
func lenientOrValue() []cel.EnvOption {
	const name = "@orValue"
	return []cel.EnvOption{
		cel.Macros(cel.ReceiverMacro("orValue", 1, func(factory cel.MacroExprFactory, target ast.Expr, arguments []ast.Expr) (ast.Expr, *cel.Error) {
			return factory.NewCall(name, target, arguments[0]), nil
		})),
		function(name, []*cel.Type{cel.DynType, cel.DynType}, cel.DynType, func(given ...ref.Val) ref.Val {
			switch optional, isOptional := given[0].(*types.Optional); {
			case !isOptional:
				return given[0]
			case optional.HasValue():
				return optional.GetValue()
			default:
				return given[1]
			}
		}),
	}
}

func encodingLibrary() []cel.EnvOption {
	text := []*cel.Type{cel.StringType}
	options := []cel.EnvOption{
		function("json.unmarshal", text, cel.DynType, func(given ...ref.Val) ref.Val {
			var content any
			if json.Unmarshal([]byte(native[string](given[0])), &content) != nil {
				return celexpr.Fail(errors.New("json.unmarshal cannot read its text"))
			}
			return types.DefaultTypeAdapter.NativeToValue(content)
		}),
		// celexpr runs this one itself, as it pays while it reads.
		cel.Function("yaml.parse", cel.Overload("kyverno_yaml.parse", text, cel.DynType)),
		function("json.marshal", []*cel.Type{cel.DynType}, cel.StringType, marshal),
		function("math.round", []*cel.Type{cel.DoubleType, cel.IntType}, cel.DoubleType, func(given ...ref.Val) ref.Val {
			return types.Double(value.Round(native[float64](given[0]), float64(native[int64](given[1]))))
		}),
	}
	for name, digest := range value.Digests() {
		call := func(given ...ref.Val) ref.Val { return types.String(digest(native[string](given[0]))) }
		options = append(options, function(name, text, cel.StringType, call), function("hash."+name, text, cel.StringType, call))
	}
	return options
}

func marshal(given ...ref.Val) ref.Val {
	converted, err := given[0].ConvertToNative(reflect.TypeFor[*structpb.Value]())
	content, _ := converted.(*structpb.Value)
	encoded, encodeErr := json.Marshal(content.AsInterface())
	if err != nil || encodeErr != nil {
		return celexpr.Fail(errors.New("json.marshal is given what JSON cannot hold"))
	}
	return types.String(encoded)
}

func imageLibrary() []cel.EnvOption {
	imageType, text := cel.OpaqueType("kyverno.Image"), []*cel.Type{cel.StringType}
	parse := func(given ...ref.Val) ref.Val {
		image, err := imagename.ParseReference(native[string](given[0]))
		if err != nil {
			return celexpr.Fail(errors.New("the name of an image is malformed"))
		}
		return opaque[imagename.Reference]{image, imageType}
	}
	method := func(name string, result *cel.Type, read func(imagename.Reference) ref.Val) cel.EnvOption {
		return cel.Function(name, cel.MemberOverload("kyverno_image_"+name, []*cel.Type{imageType}, result,
			cel.UnaryBinding(func(image ref.Val) ref.Val { return read(native[imagename.Reference](image)) })))
	}
	digest := func(image imagename.Reference) string {
		digested, _ := image.(imagename.Digest)
		return digested.DigestStr()
	}
	return []cel.EnvOption{
		function("image", text, imageType, parse), function("parseImageReference", text, imageType, parse),
		function("isImage", text, cel.BoolType, func(given ...ref.Val) ref.Val { return types.Bool(!types.IsError(parse(given...))) }),
		method("registry", cel.StringType, func(image imagename.Reference) ref.Val { return types.String(image.Context().RegistryStr()) }),
		method("repository", cel.StringType, func(image imagename.Reference) ref.Val { return types.String(image.Context().RepositoryStr()) }),
		method("identifier", cel.StringType, func(image imagename.Reference) ref.Val { return types.String(image.Identifier()) }),
		method("digest", cel.StringType, func(image imagename.Reference) ref.Val { return types.String(digest(image)) }),
		method("containsDigest", cel.BoolType, func(image imagename.Reference) ref.Val { return types.Bool(digest(image) != "") }),
		method("tag", cel.StringType, func(image imagename.Reference) ref.Val {
			tagged, _ := image.(imagename.Tag)
			return types.String(tagged.TagStr())
		}),
	}
}

// opaque is a Go value that expressions can only pass on.
type opaque[T comparable] struct {
	content T
	kind    *cel.Type
}

func (o opaque[T]) Value() any                     { return o.content }
func (o opaque[T]) Type() ref.Type                 { return o.kind }
func (o opaque[T]) ConvertToType(ref.Type) ref.Val { return types.NoSuchOverloadErr() }
func (o opaque[T]) Equal(other ref.Val) ref.Val    { return types.Bool(other == ref.Val(o)) }
func (o opaque[T]) ConvertToNative(reflect.Type) (any, error) {
	return nil, errors.ErrUnsupported
}
