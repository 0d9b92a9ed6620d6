package celexpr

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

var precision = regexp.MustCompile(`%\.(\d+)`)

// payFormat allows for the longest number in each value, and for copying it at each level of a list.
func payFormat(b bill) {
	text := b.text(0)
	if !b.Spend(len(text)+200*strings.Count(text, "%"), 64*len(text)) {
		return
	}
	for _, found := range precision.FindAllStringSubmatch(text, -1) {
		digits, _ := strconv.Atoi(found[1]) // too many give the largest int
		b.Read(min(digits, budget.MaxBytes), 16)
	}
	w := b.weigh(b.at(1))
	b.Spend(20*w.Values, budget.Product(400*w.Values+12*w.Text, depthOf(b, b.at(1))))
}

// depthOf returns how deep lists and maps are nested in the value.
func depthOf(b bill, value ref.Val) (depth int) {
	collection, ok := value.(traits.Iterable)
	if !ok {
		return 0
	}
	for each := collection.Iterator(); each.HasNext() == types.True && b.Spend(4, 0); {
		member := each.Next()
		if fields, isMap := value.(traits.Mapper); isMap {
			member = fields.Get(member)
		}
		depth = max(depth, depthOf(b, member))
	}
	return depth + 1
}

// regexp compiles the second argument.
func (b bill) regexp() (*budget.Pattern, error) {
	if b.pattern != nil {
		return b.pattern, nil
	}
	return b.Regexp(b.text(1))
}

func payMatches(b bill) ref.Val {
	if b.at(0).Type() != types.StringType || b.at(1).Type() != types.StringType {
		return types.NoSuchOverloadErr()
	}
	pattern, err := b.regexp()
	if err != nil {
		return types.WrapErr(err)
	}
	return types.Bool(b.Match(pattern, b.text(0), 1) && pattern.MatchString(b.text(0)))
}

// payRegexp is for the functions that compile their pattern at each call.
func payRegexp(all bool) price {
	return func(b bill) ref.Val {
		pattern, err := b.regexp()
		switch {
		case err != nil:
			return types.WrapErr(err)
		case !b.Spend(pattern.Compiling/2, 0):
		case all:
			b.MatchAll(pattern, b.text(0), b.text(2))
		default:
			b.Match(pattern, b.text(0), 1)
		}
		return nil
	}
}

func payQuantity(b bill) ref.Val {
	const maxExponent = 3
	if digits, exponent := budget.QuantityDigits(b.text(0)); digits > budget.MaxQuantity || exponent > maxExponent {
		return Fail(fmt.Errorf("a quantity has more than %d digits, or more than %d in its exponent", budget.MaxQuantity, maxExponent))
	}
	b.Spend(quantityValues+b.length()/4, 0)
	return nil
}

// parseYAML is the whole of yaml.parse, which pays as it goes.
func parseYAML(b bill) ref.Val {
	if b.at(0).Type() != types.StringType {
		return types.NoSuchOverloadErr()
	}
	content, err := b.DecodeYAML(b.text(0))
	if err != nil {
		return Fail(errors.New("yaml.parse cannot read its text"))
	}
	return types.DefaultTypeAdapter.NativeToValue(content)
}
