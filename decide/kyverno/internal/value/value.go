// Package value reads globs, quantities and JSON values as Kyverno does.
package value

import (
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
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

// AnyGlob reports whether one of the patterns covers the text.
func AnyGlob(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Glob(pattern, text) })
}

// vastExponent finds what would take minutes to compare. A commit's short hash can look like it.
var vastExponent = regexp.MustCompile(`[eE][-+]?0*[1-9]\d{4}`)

// Quantity reads a Kubernetes quantity.
func Quantity(text string) (quantity resource.Quantity, ok bool) {
	if len(text) > 128 || vastExponent.MatchString(text) {
		return quantity, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil
}

// Map returns a copy of a JSON value with each scalar changed. Keys stay as they are.
func Map(content any, change func(any) any) any {
	switch content := content.(type) {
	case map[string]any:
		changed := maps.Clone(content)
		for key, member := range content {
			changed[key] = Map(member, change)
		}
		return changed
	case []any:
		changed := slices.Clone(content)
		for i, item := range content {
			changed[i] = Map(item, change)
		}
		return changed
	default:
		return change(content)
	}
}

// Floats returns a copy of a JSON value in which integers are float64, the only number that JMESPath knows.
func Floats(content any) any {
	return Map(content, func(scalar any) any {
		if integer, ok := scalar.(int64); ok {
			return float64(integer)
		}
		return scalar
	})
}

// HasText reports whether the test holds for some string in a JSON value, or for some key.
func HasText(content any, test func(string) bool) bool {
	switch content := content.(type) {
	case string:
		return test(content)
	case []any:
		return slices.ContainsFunc(content, func(item any) bool { return HasText(item, test) })
	case map[string]any:
		for key, member := range content {
			if test(key) || HasText(member, test) {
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
