// Package excerpt reads some parts of a built-in object from protobuf, and gives them exactly as its JSON would. It
// skips the rest undecoded. Where it cannot be sure of the JSON it refuses, so that no field ever looks unset that is not.
package excerpt

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kube-lapse/lapse/decide"
)

// Plan says what to read of one kind. It is immutable.
type Plan struct {
	apiVersion, kind any // strings
	root             *message
}

// message is a Go struct, which is a protobuf message and a JSON object.
type message struct {
	// known has every field of the compiled-in type, and nil for those that are skipped.
	known map[protowire.Number]*field
	read  []*field
	// strict is set if a field that the type lacks could be one that is wanted.
	strict bool
}

type field struct {
	name  string // empty if its own fields stand in its place
	shape shape
	value value
	// keys is for a map: those that are wanted, or nil for all.
	keys map[string]value
	// omitsAbsent is set if JSON leaves it out whenever protobuf does, and omitsZero if also when it is 0, false or "".
	omitsAbsent, omitsZero bool
	// mayOmitNull is set if some releases write null for it, and others nothing.
	mayOmitNull bool
}

type shape uint8

const (
	single shape = iota
	list
	dictionary
)

// value is one value of a field. Exactly one of its members is set.
type value struct {
	scalar  reflect.Kind // Slice for bytes
	message *message
	// custom writes its own JSON.
	custom   reflect.Type
	quantity bool
}

// selfCoding is what Kubernetes' times, durations and raw JSON are.
type selfCoding interface {
	json.Marshaler
	Unmarshal([]byte) error
}

// New returns nil if the kind is not built in, or protobuf cannot tell the parts.
func New(kind schema.GroupVersionKind, parts decide.Parts) *Plan {
	goType := scheme.Scheme.AllKnownTypes()[kind]
	if goType == nil || parts == nil {
		return nil
	}
	if metadata, _ := goType.FieldByName("ObjectMeta"); numberOf(metadata) != MetadataField {
		return nil
	}
	root, ok := nesting{}.planMessage(goType, parts)
	if !ok {
		return nil
	}
	return &Plan{kind.GroupVersion().String(), kind.Kind, root}
}

// MetadataField is the number of an object's metadata, and of a list's.
const MetadataField protowire.Number = 1

func numberOf(member reflect.StructField) protowire.Number {
	_, rest, _ := strings.Cut(member.Tag.Get("protobuf"), ",")
	text, _, _ := strings.Cut(rest, ",")
	number, _ := strconv.Atoi(text) // 0 if protobuf leaves it out
	return protowire.Number(number)
}

// nesting is the structs around the one that is being planned.
type nesting []reflect.Type

func (outer nesting) planMessage(goType reflect.Type, parts decide.Parts) (*message, bool) {
	if slices.Contains(outer, goType) { // it has no end
		return nil, false
	}
	isRoot := len(outer) == 0
	m := &message{known: map[protowire.Number]*field{}, strict: parts == nil}
	names := jsonNames(goType)
	for name := range parts {
		m.strict = m.strict || !slices.Contains(names, name)
	}
	for member := range goType.Fields() {
		name, options, _ := strings.Cut(member.Tag.Get("json"), ",")
		inner, wanted := parts[name]
		if name == "" && member.Anonymous {
			inner, wanted = inlineParts(member.Type, parts, names)
		}
		number := numberOf(member)
		if m.known[number] = nil; !wanted && parts != nil || name == "-" || isRoot && member.Type == reflect.TypeFor[metav1.TypeMeta]() {
			continue
		}
		f, ok := append(outer, goType).planField(member.Type, strings.Split(options, ","), inner)
		if f.name = name; !ok || number == 0 || name == "" && (!member.Anonymous || f.value.message == nil) {
			return nil, false
		}
		f.omitsAbsent = f.omitsAbsent && !wasNull(goType.Name()+"."+member.Name)
		m.known[number], m.read = f, append(m.read, f)
	}
	return m, true
}

// wasNull reports whether a release since Kubernetes 1.30 writes null for the field, where later ones leave it out.
func wasNull(field string) bool {
	return slices.Contains([]string{
		"PodFailurePolicyRule.OnExitCodes", "PodFailurePolicyRule.OnPodConditions", "PodFailurePolicyOnExitCodesRequirement.ContainerName", "ResourceSliceSpec.Devices",
	}, field)
}

// inlineParts returns those of an embedded struct: its own, and any that no field accounts for.
func inlineParts(goType reflect.Type, parts decide.Parts, accounted []string) (own decide.Parts, wanted bool) {
	if parts == nil {
		return nil, true
	}
	own, names := decide.Parts{}, jsonNames(goType)
	for name, inner := range parts {
		if slices.Contains(names, name) || !slices.Contains(accounted, name) && goType != reflect.TypeFor[metav1.TypeMeta]() {
			own[name] = inner
		}
	}
	return own, len(own) > 0
}

func jsonNames(goType reflect.Type) (names []string) {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	for member := range goType.Fields() {
		if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name == "" && member.Anonymous {
			names = append(names, jsonNames(member.Type)...)
		} else {
			names = append(names, name)
		}
	}
	return names
}

func (outer nesting) planField(goType reflect.Type, options []string, parts decide.Parts) (f *field, ok bool) {
	omitsEmpty := slices.Contains(options, "omitempty")
	f = &field{omitsAbsent: omitsEmpty, mayOmitNull: slices.Contains(options, "omitzero")}
	switch kind := goType.Kind(); {
	case kind == reflect.Pointer:
		f.value, ok = outer.planValue(goType.Elem(), parts)
	case kind == reflect.Slice && goType.Elem().Kind() != reflect.Uint8:
		f.shape = list
		f.value, ok = outer.planValue(goType.Elem(), parts)
		ok = ok && goType.Name() == "" // a named one may be wrapped in a message
	case kind == reflect.Map:
		f.shape = dictionary
		f.value, ok = outer.planValue(goType.Elem(), nil)
		if parts != nil {
			f.keys = map[string]value{}
		}
		for key, inner := range parts {
			f.keys[key], _ = outer.planValue(goType.Elem(), inner) // all of it can be read, so a part can
		}
	default:
		// Protobuf always has such a field, unless it is bytes. So a server that leaves it out does not know it.
		f.value, ok = outer.planValue(goType, parts)
		f.omitsAbsent, f.omitsZero = omitsEmpty || kind != reflect.Slice, omitsEmpty && kind != reflect.Struct
		ok = ok && (!f.mayOmitNull || goType == reflect.TypeFor[metav1.Time]())
	}
	return f, ok
}

func (outer nesting) planValue(goType reflect.Type, parts decide.Parts) (v value, ok bool) {
	pointer := reflect.PointerTo(goType)
	switch kind := goType.Kind(); {
	case goType == reflect.TypeFor[resource.Quantity]():
		return value{quantity: true}, true
	case pointer.Implements(reflect.TypeFor[selfCoding]()):
		return value{custom: goType}, true
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()):
		return v, false
	case kind == reflect.Struct:
		v.message, ok = outer.planMessage(goType, parts)
		return v, ok
	case kind == reflect.Slice:
		return value{scalar: kind}, goType.Elem().Kind() == reflect.Uint8
	default:
		return value{scalar: kind}, slices.Contains([]reflect.Kind{reflect.String, reflect.Bool, reflect.Int32, reflect.Int64}, kind)
	}
}
