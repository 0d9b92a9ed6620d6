// Package operator has the 14 operators of a cleanup policy's conditions. A mismatch of types is false, not an error.
package operator

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/blang/semver/v4"

	"github.com/kube-lapse/lapse/decide/internal/budget"
	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

// Operator compares a key with a value. Both are JSON, with integers as int64 or float64.
type Operator struct {
	holds func(r reading, key, operand any) bool
	// Orders is set for the operators that compare by size.
	Orders bool
}

// reading is a way to read numbers. To Kyverno, 1000000 in a policy is "1e+06", and [1] there differs from [1] in an
// object. A condition holds only if it does both in that reading and in the plain one.
type reading struct {
	*budget.Budget
	plain bool
}

// Parse returns the operator of that name.
func Parse(name string) (Operator, error) {
	switch name {
	case "Equals":
		return Operator{holds: reading.equal}, nil
	case "NotEquals":
		return Operator{holds: func(r reading, key, operand any) bool { return !r.equal(key, operand) }}, nil
	case "AnyIn", "AllIn", "AnyNotIn", "AllNotIn":
		return Operator{holds: membership{all: strings.HasPrefix(name, "All"), negated: strings.HasSuffix(name, "NotIn")}.holds}, nil
	}
	relation, asSeconds := strings.CutPrefix(name, "Duration")
	relation, orEqual := strings.CutSuffix(relation, "OrEquals")
	sign, known := map[string]int{"LessThan": -1, "GreaterThan": 1}[relation]
	if !known {
		return Operator{}, fmt.Errorf("%q is no operator: write Equals, NotEquals, AnyIn, AllIn, AnyNotIn, AllNotIn, "+
			"GreaterThan or LessThan, the last two also with OrEquals, in this letter case", name)
	}
	compare := reading.order
	if asSeconds {
		compare = func(_ reading, key, operand any) (int, bool) { return orderSeconds(key, operand) }
	}
	return Operator{Orders: true, holds: func(r reading, key, operand any) bool {
		got, ok := compare(r, key, operand)
		return ok && (got == sign || got == 0 && orEqual)
	}}, nil
}

// Holds applies the operator. A null key makes each of them false, the negative ones too.
func (o Operator) Holds(b *budget.Budget, key, operand any) (bool, error) {
	// This pays for a few passes over each side. What takes more pays by itself.
	w := b.Weigh(key).Plus(b.Weigh(operand))
	holds := key != nil && b.Spend(4*w.Values+w.Text/8, 0) && o.holds(reading{b, false}, key, operand) && o.holds(reading{b, true}, key, operand)
	return holds && b.Err() == nil, b.Err()
}

func (r reading) equal(key, operand any) bool {
	text, isText := operand.(string)
	switch key := key.(type) {
	case int64, float64:
		if _, isInteger := key.(int64); isInteger && isText && !r.plain {
			parsed, err := strconv.ParseInt(text, 10, 64)
			return err == nil && parsed == key
		}
		got, ok := orderNumbers(key, operand)
		return ok && got == 0
	case string:
		if got, ok := orderDurations(key, operand); ok {
			return got == 0
		}
		if _, isQuantity := value.Quantity(r.Budget, key); isQuantity && isText {
			got, ok := r.orderQuantities(key, text)
			return ok && got == 0
		}
		return isText && value.GlobWithin(r.Budget, text, key)
	default:
		if r.plain {
			key, operand = value.Floats(r.Budget, key), value.Floats(r.Budget, operand)
		}
		return reflect.DeepEqual(key, operand)
	}
}

// order compares by the first rule that applies, and reports false if none does.
func (r reading) order(key, operand any) (int, bool) {
	if got, ok := orderDurations(key, operand); ok {
		return got, true
	}
	keyText, _ := key.(string)
	operandText, _ := operand.(string)
	if got, ok := r.orderQuantities(keyText, operandText); ok {
		return got, true
	}
	if got, ok := orderNumbers(key, operand); ok {
		return got, true
	}
	if seconds, isNumeric := number(key); isNumeric {
		return orderDurations(seconds, operand)
	}
	if length := len(keyText) + len(operandText); !r.Spend(length, 48*length) {
		return 0, false
	}
	a, aErr := semver.Parse(keyText)
	b, bErr := semver.Parse(operandText)
	return a.Compare(b), aErr == nil && bErr == nil
}

func orderNumbers(key, operand any) (int, bool) {
	a, aOK := number(key)
	b, bOK := number(operand)
	return cmp.Compare(a, b), aOK && bOK && (a < b || a >= b) // "NaN" is in no order
}

func number(content any) (float64, bool) {
	switch content := content.(type) {
	case int64:
		return float64(content), true
	case float64:
		return content, true
	case string:
		parsed, err := strconv.ParseFloat(content, 64)
		return parsed, err == nil
	default:
		return 0, false
	}
}

func (r reading) orderQuantities(key, operand string) (int, bool) {
	a, aOK := value.Quantity(r.Budget, key)
	b, bOK := value.Quantity(r.Budget, operand)
	return a.Cmp(b), aOK && bOK
}

// orderDurations applies if one side is a duration other than "0", and the other is one too, or is a number.
func orderDurations(key, operand any) (int, bool) {
	_, keyIsText := key.(string)
	_, operandIsText := operand.(string)
	if !keyIsText && !operandIsText || key == "0" || operand == "0" {
		return 0, false
	}
	return orderSeconds(key, operand)
}

func orderSeconds(key, operand any) (int, bool) {
	a, aOK := duration(key)
	b, bOK := duration(operand)
	return cmp.Compare(a, b), aOK && bOK
}

// duration takes a number as whole seconds.
func duration(content any) (time.Duration, bool) {
	if text, ok := content.(string); ok {
		parsed, err := time.ParseDuration(text)
		return parsed, err == nil
	}
	const longest = float64(1<<63-1) / float64(time.Second)
	seconds, ok := number(content)
	return time.Duration(seconds) * time.Second, ok && -longest < seconds && seconds < longest
}
