package celexpr

import (
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

const (
	// quantityValues is what one quantity weighs. Its exponent has three digits at most.
	quantityValues = 100
	// maxDepth is above that of any JSON. An empty list in cel.bind can be made to hold itself.
	maxDepth = 12_000
)

// bill is one call that is yet to be paid for. Its arguments may be of any type, as the function has not checked them.
type bill struct {
	*budget.Budget
	given   []ref.Val
	pattern *budget.Pattern // nil unless it is a constant
	depth   int             // of the value that is being weighed
}

// at returns null for an argument that was left out.
func (b bill) at(i int) ref.Val {
	if i < len(b.given) {
		return b.given[i]
	}
	return types.NullValue
}

func (b bill) text(i int) string { return textOf(b.at(i)) }

// limit returns -1 for an argument that was left out.
func (b bill) limit(i int) int {
	if number, ok := b.at(i).(types.Int); ok {
		return int(number)
	}
	return -1
}

// length is that of all the arguments that are text or bytes.
func (b bill) length() (sum int) {
	for _, argument := range b.given {
		sum += lengthOf(argument)
	}
	return sum
}

func textOf(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

func lengthOf(value ref.Val) int {
	encoded, _ := value.(types.Bytes)
	return len(encoded) + len(textOf(value))
}

// entries returns how many a list or a map has, and 0 for anything else.
func entries(value ref.Val) int {
	if _, isCollection := value.(traits.Iterable); isCollection {
		size, _ := value.(traits.Sizer).Size().(types.Int)
		return int(size)
	}
	return 0
}

// weighAll is weigh for all the arguments.
func (b bill) weighAll() (sum budget.Weight) {
	for _, argument := range b.given {
		sum = sum.Plus(b.weigh(argument))
	}
	return sum
}

// weigh is budget.Budget.Weigh for CEL's values.
func (b bill) weigh(value ref.Val) budget.Weight {
	w := budget.Weight{Values: 1, Text: lengthOf(value)}
	if b.depth++; b.depth > maxDepth {
		b.Spend(budget.MaxSteps, 0)
	}
	switch value := value.(type) {
	case types.String, types.Bytes, types.Int, types.Uint, types.Double, types.Bool, types.Null, types.Timestamp, types.Duration:
	case *types.Optional:
		if b.Spend(1, 0) && value.HasValue() {
			w = w.Plus(b.weigh(value.GetValue()))
		}
	case traits.Mapper:
		if w.Maps++; b.Spend(4+4*entries(value), 0) {
			types.ToFoldableMap(value).Fold(entryWeigher{b, &w})
		}
	case traits.Lister:
		size := entries(value)
		for i := 0; i < size && b.Spend(2, 0); i++ {
			w = w.Plus(b.weigh(value.Get(types.Int(i))))
		}
	default:
		switch content := value.Value().(type) {
		case *resource.Quantity:
			w.Values = quantityValues
		case fmt.Stringer: // a URL, a version or an image, whose parts are as long as the text that it was made from
			w.Text = len(content.String())
			w.Values += w.Text / 2
			b.Spend(w.Values, 0)
		}
	}
	return w
}

type entryWeigher struct {
	bill
	sum *budget.Weight
}

func (e entryWeigher) FoldEntry(key, member any) bool {
	adapter := types.DefaultTypeAdapter
	*e.sum = e.sum.Plus(e.weigh(adapter.NativeToValue(key))).Plus(e.weigh(adapter.NativeToValue(member)))
	return e.Err() == nil
}

// comparing returns the most steps that it takes to compare the value with another. A map is slow to walk.
func (b bill) comparing(value ref.Val) int {
	w := b.weigh(value)
	return w.Comparing() + 4*(w.Values-1)
}
