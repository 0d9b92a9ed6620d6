package operator

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

// membership is AnyIn, AllIn, AnyNotIn or AllNotIn.
type membership struct{ all, negated bool }

// set says whether a text is a member. known is false for what a range cannot be compared with.
type set func(text string) (member, known bool)

var rangePattern = regexp.MustCompile(`^([-+]?\d+(?:\.\d+)?[A-Za-z]*)-([-+]?\d+(?:\.\d+)?[A-Za-z]*)$`)

func (m membership) holds(r reading, key, operand any) bool {
	switch key := key.(type) {
	case map[string]any:
		return false
	case []any:
		return m.holdsForList(r, r.texts(key), operand)
	default:
		member, valid := r.isMember(r.text(key), operand)
		return valid && member != m.negated
	}
}

// isMember reports valid as false for a value that is no set, which makes all four operators false.
func (r reading) isMember(key string, operand any) (member, valid bool) {
	switch operand := operand.(type) {
	case []any:
		return slices.ContainsFunc(operand, func(item any) bool { return r.eitherCovers(r.text(item), key) }), true
	case string:
		if value.GlobWithin(r.Budget, operand, key) {
			return true, true
		}
		if within := r.rangeOf(operand); within != nil {
			member, _ = within(key)
			return member, true
		}
		items, valid := r.itemsOf(operand)
		return slices.Contains(items, key), valid
	default:
		return false, false
	}
}

func (m membership) holdsForList(r reading, keys []string, operand any) bool {
	within := m.setOf(r, keys, operand)
	if within == nil {
		return false
	}
	for _, key := range keys {
		if r.Err() != nil {
			return false
		}
		member, known := within(key)
		if satisfied := member != m.negated && (known || m.all); satisfied != m.all {
			return satisfied
		}
	}
	return m.all
}

// setOf returns nil for a value that is no set.
func (m membership) setOf(r reading, keys []string, operand any) set {
	var items []string
	switch operand := operand.(type) {
	case nil, map[string]any:
		return nil
	case []any:
		items = r.texts(operand)
	case string:
		var valid bool
		if within := r.rangeOf(operand); slices.Equal(keys, []string{operand}) {
			items = keys
		} else if within != nil {
			return within
		} else if items, valid = r.itemsOf(operand); !valid {
			return nil
		}
	default:
		if m.all {
			return nil
		}
		items = []string{r.text(operand)}
	}
	return r.setOfTexts(items)
}

// setOfTexts compares pair by pair only where there is a wildcard.
func (r reading) setOfTexts(items []string) set {
	if !r.Spend(2*len(items), 64*len(items)) {
		return nil
	}
	present, globs := make(map[string]bool, len(items)), []string{}
	for _, item := range items {
		if present[item] = true; strings.ContainsAny(item, value.Wildcards) {
			globs = append(globs, item)
		}
	}
	return func(key string) (member, known bool) {
		others := globs
		if strings.ContainsAny(key, value.Wildcards) {
			others = items
		}
		return present[key] || slices.ContainsFunc(others, func(item string) bool { return r.eitherCovers(item, key) }), true
	}
}

// itemsOf reads a JSON array of strings. Any other JSON is not valid, and what is no JSON is one item.
func (r reading) itemsOf(text string) (items []string, valid bool) {
	if !r.DecodeJSON(text) || !json.Valid([]byte(text)) {
		return []string{text}, true
	}
	err := json.Unmarshal([]byte(text), &items)
	return items, err == nil && items != nil
}

// rangeOf returns nil unless the text is "low-high".
func (r reading) rangeOf(text string) set {
	if !r.Spend(len(text), 0) {
		return nil
	}
	bounds := rangePattern.FindStringSubmatch(text)
	if bounds == nil {
		return nil
	}
	against := func(key, bound string) (int, bool) {
		if !r.Spend(5+(len(key)+len(bound))/4, 0) {
			return 0, false
		} else if got, ok := orderSeconds(key, bound); ok {
			return got, true
		}
		return r.orderQuantities(key, bound)
	}
	return func(key string) (member, known bool) {
		low, lowKnown := against(key, bounds[1])
		high, highKnown := against(key, bounds[2])
		return lowKnown && highKnown && low >= 0 && high <= 0, lowKnown && low < 0 || highKnown && high > 0 || lowKnown && highKnown
	}
}

func (r reading) eitherCovers(a, b string) bool {
	return value.GlobWithin(r.Budget, a, b) || value.GlobWithin(r.Budget, b, a)
}

func (r reading) text(item any) string {
	if text, ok := item.(string); ok {
		return text
	}
	if !r.Encode(r.Weigh(item)) {
		return ""
	}
	if float, ok := item.(float64); ok && r.plain {
		return strconv.FormatFloat(float, 'f', -1, 64)
	}
	return fmt.Sprint(item)
}

func (r reading) texts(items []any) []string {
	if !r.Spend(0, 16*len(items)) {
		return nil
	}
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = r.text(item)
	}
	return texts
}
