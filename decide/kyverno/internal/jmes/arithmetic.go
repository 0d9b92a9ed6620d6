package jmes

import (
	"math"
	"strconv"
	"time"

	"github.com/kyverno/go-jmespath"
	"gopkg.in/inf.v0"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

// An operand is a float64, a *resource.Quantity or a time.Duration. An operation gives nil for those that do not fit.
type operation func(a, b any) any

func (r *run) arithmeticFunctions() functions {
	return functions{
		"add": r.operator(add), "subtract": r.operator(subtract), "multiply": r.operator(multiply), "divide": r.operator(divide), "modulo": r.operator(modulo),
		"sum": unary(func(items []any) (any, error) {
			// Each addition may have to bring a quantity to the scale of the greatest.
			if len(items) == 0 || isText(items[0]) && !r.Spend(400*len(items), 0) {
				return nil, errArguments
			}
			total := r.operand(items[0])
			for _, item := range items[1:] {
				total = add(total, r.operand(item))
			}
			return result(total)
		}),
		"round": binary(func(number, places float64) (any, error) {
			if places < 0 || !isWhole(places) {
				return nil, errArguments
			}
			return result(value.Round(number, places))
		}),
	}
}

func isText(content any) bool {
	_, ok := content.(string)
	return ok
}

func (r *run) operator(operate operation) jmespath.FunctionEntry {
	return binary(func(a, b any) (any, error) {
		if (isText(a) || isText(b)) && !r.Spend(400, 0) { // a number may have 300 digits
			return nil, errArguments
		}
		return result(operate(r.operand(a), r.operand(b)))
	})
}

// operand tries a quantity first, so that "5m" is 0.005, as in Kyverno.
func (r *run) operand(content any) any {
	switch content := content.(type) {
	case float64:
		return content
	case string:
		if !r.Spend(len(content)/4, 0) {
			return nil
		}
		if quantity, ok := value.Quantity(r.Budget, content); ok {
			return &quantity
		}
		if duration, err := time.ParseDuration(content); err == nil {
			return duration
		}
	}
	return nil
}

func result(operand any) (any, error) {
	switch operand := operand.(type) {
	case float64:
		if !math.IsInf(operand, 0) && !math.IsNaN(operand) { // as after a division by zero
			return operand, nil
		}
	case *resource.Quantity:
		return operand.String(), nil
	case time.Duration:
		return operand.String(), nil
	}
	return nil, errArguments
}

func both[A, B any](a, b any) (A, B, bool) {
	first, firstOK := a.(A)
	second, secondOK := b.(B)
	return first, second, firstOK && secondOK
}

func add(a, b any) any {
	if a, b, ok := both[float64, float64](a, b); ok {
		return a + b
	}
	if a, b, ok := both[time.Duration, time.Duration](a, b); ok && a+b > a == (b > 0) {
		return a + b
	}
	if a, b, ok := both[*resource.Quantity, *resource.Quantity](a, b); ok {
		a.Add(*b)
		return a
	}
	return nil
}

func subtract(a, b any) any {
	switch b := b.(type) {
	case float64:
		return add(a, -b)
	case time.Duration:
		return add(a, -b)
	case *resource.Quantity:
		b.Neg()
		return add(a, b)
	default:
		return nil
	}
}

func multiply(a, b any) any {
	if _, isNumber := b.(float64); !isNumber {
		a, b = b, a
	}
	if a, b, ok := both[float64, float64](a, b); ok {
		return a * b
	}
	if a, b, ok := both[time.Duration, float64](a, b); ok {
		return durationOf(float64(a) * b)
	}
	if a, b, ok := both[*resource.Quantity, float64](a, b); ok {
		return resource.NewDecimalQuantity(*new(inf.Dec).Mul(a.AsDec(), decimal(b)), a.Format)
	}
	return nil
}

func divide(a, b any) any {
	if a, b, ok := both[float64, float64](a, b); ok {
		return a / b
	}
	if a, b, ok := both[time.Duration, time.Duration](a, b); ok {
		return a.Seconds() / b.Seconds()
	}
	if a, b, ok := both[*resource.Quantity, *resource.Quantity](a, b); ok {
		return a.AsApproximateFloat64() / b.AsApproximateFloat64()
	}
	if a, b, ok := both[time.Duration, float64](a, b); ok {
		return durationOf(float64(a) / b)
	}
	if a, b, ok := both[*resource.Quantity, float64](a, b); ok && b != 0 {
		// The quotient has as many decimal places as the more exact of the two.
		dividend, divisor := a.AsDec(), decimal(b)
		return resource.NewDecimalQuantity(*new(inf.Dec).QuoRound(dividend, divisor, max(dividend.Scale(), divisor.Scale()), inf.RoundDown), a.Format)
	}
	return nil
}

func modulo(a, b any) any {
	if a, b, ok := both[float64, float64](a, b); ok && isWhole(a) && isWhole(b) {
		return math.Mod(a, b) + 0 // never -0
	}
	if a, b, ok := both[time.Duration, time.Duration](a, b); ok && b != 0 {
		return a % b
	}
	if a, b, ok := both[*resource.Quantity, *resource.Quantity](a, b); ok {
		if rest, ok := modulo(a.AsApproximateFloat64(), b.AsApproximateFloat64()).(float64); ok && !math.IsNaN(rest) {
			return resource.NewQuantity(int64(rest), a.Format)
		}
	}
	return nil
}

func isWhole(number float64) bool { return number == math.Trunc(number) }

func durationOf(nanoseconds float64) any {
	if math.Abs(nanoseconds) < math.MaxInt64 {
		return time.Duration(nanoseconds)
	}
	return nil
}

func decimal(number float64) *inf.Dec {
	parsed, _ := new(inf.Dec).SetString(strconv.FormatFloat(number, 'f', -1, 64))
	return parsed
}
