// Package value reads globs, quantities and JSON values as Kyverno does.
package value

import (
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

// Wildcards are the characters that have a meaning in a glob.
const Wildcards = "*?"

// MaxGlob is the length past which a text is no glob, and matches only itself.
const MaxGlob = 1024

// Glob reports whether the pattern covers the whole text. * is any run of characters and ? is one. There is no escape.
func Glob(pattern, text string) bool {
	if len(pattern) > MaxGlob || !strings.ContainsAny(pattern, Wildcards) {
		return pattern == text
	}
	// The library stops at a slash and knows classes and escapes, so those characters are hidden from it.
	hide := func(r rune) rune {
		if r == '/' || r == '[' || r == '\\' {
			return 0xF0000 + r
		}
		return r
	}
	matched, _ := path.Match(strings.Map(hide, pattern), strings.Map(hide, text)) // no pattern is malformed without them
	return matched
}

// GlobWithin is Glob for a policy's or an object's patterns, which pays for the work.
func GlobWithin(b *budget.Budget, pattern, text string) bool {
	if len(pattern) > MaxGlob || !strings.ContainsAny(pattern, Wildcards) {
		return b.Spend(1+min(len(pattern), MaxGlob)/64+min(len(pattern), len(text))/256, 0) && pattern == text
	}
	return b.Glob(pattern, text) && Glob(pattern, text)
}

// AnyGlob reports whether one of the patterns covers the text.
func AnyGlob(b *budget.Budget, patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return GlobWithin(b, pattern, text) })
}

// Quantity reads a Kubernetes quantity, and pays for computing with it. One with five digits in its exponent would take
// minutes, and counts as none.
func Quantity(b *budget.Budget, text string) (quantity resource.Quantity, ok bool) {
	if len(text) > budget.MaxQuantity {
		return quantity, false
	}
	stepsByExponent := []int{20, 20, 100, 2000, 200_000}
	if _, exponent := budget.QuantityDigits(text); exponent >= len(stepsByExponent) || !b.Spend(len(text)+stepsByExponent[exponent], 0) {
		return quantity, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil
}

// Map returns a copy of a JSON value with each scalar changed. Keys stay as they are. The change may make a text longer
// by the factor growth.
func Map(b *budget.Budget, content any, growth int, change func(any) any) any {
	if w := b.Weigh(content); !b.Spend(2*w.Values, w.Structure()+growth*w.Text) {
		return nil
	}
	return mapScalars(content, change)
}

func mapScalars(content any, change func(any) any) any {
	switch content := content.(type) {
	case map[string]any:
		changed := maps.Clone(content)
		for key, member := range content {
			changed[key] = mapScalars(member, change)
		}
		return changed
	case []any:
		changed := slices.Clone(content)
		for i, item := range content {
			changed[i] = mapScalars(item, change)
		}
		return changed
	default:
		return change(content)
	}
}

// Floats returns a copy of a JSON value in which integers are float64, the only number that JMESPath knows.
func Floats(b *budget.Budget, content any) any {
	return Map(b, content, 0, func(scalar any) any {
		if integer, ok := scalar.(int64); ok {
			return float64(integer)
		}
		return scalar
	})
}

// HasText reports whether the test holds for some string in a JSON value, or for some key.
func HasText(b *budget.Budget, content any, test func(string) bool) bool {
	return b.Read(b.Weigh(content).Text, 0) && hasText(content, test)
}

func hasText(content any, test func(string) bool) bool {
	switch content := content.(type) {
	case string:
		return test(content)
	case []any:
		return slices.ContainsFunc(content, func(item any) bool { return hasText(item, test) })
	case map[string]any:
		for key, member := range content {
			if test(key) || hasText(member, test) {
				return true
			}
		}
	}
	return false
}

// Round rounds to a number of decimal places, and a half away from zero.
func Round(number, places float64) float64 {
	shift := math.Pow(10, places)
	return math.Round(number*shift) / shift
}
