package jmes

import (
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/kyverno/go-jmespath"

	"github.com/kube-lapse/lapse/decide/kyverno/internal/value"
)

func (r *run) textFunctions() functions {
	return functions{
		"to_upper":          unary(func(text string) (string, error) { return strings.ToUpper(text), nil }),
		"to_lower":          unary(func(text string) (string, error) { return strings.ToLower(text), nil }),
		"to_boolean":        unary(toBoolean),
		"path_canonicalize": unary(func(text string) (string, error) { return path.Join(text), nil }),
		"compare":           binary(func(a, b string) (float64, error) { return float64(strings.Compare(a, b)), nil }),
		"equal_fold":        binary(func(a, b string) (bool, error) { return strings.EqualFold(a, b), nil }),
		"trim":              binary(func(text, cutset string) (string, error) { return strings.Trim(text, cutset), nil }),
		"trim_prefix":       binary(func(text, prefix string) (string, error) { return strings.TrimPrefix(text, prefix), nil }),
		"truncate":          binary(truncate),
		"split":             binary(split),
		"join":              binary(join),
		"replace_all":       ternary(func(text, old, fresh string) (string, error) { return strings.ReplaceAll(text, old, fresh), nil }),
		"replace": entry(4, func(given *arguments) func() (string, error) {
			text, old, fresh, count := take[string](given), take[string](given), take[string](given), take[float64](given)
			return func() (string, error) { return strings.Replace(text, old, fresh, int(count)), nil }
		}),
		"pattern_match":             matcher(func(pattern, text string) (bool, error) { return value.GlobWithin(r.Budget, pattern, text), nil }),
		"regex_match":               matcher(r.regexMatch),
		"regex_replace_all":         r.regexReplacer((*regexp.Regexp).ReplaceAllString),
		"regex_replace_all_literal": r.regexReplacer((*regexp.Regexp).ReplaceAllLiteralString),
		"semver_compare":            binary(semverCompare),
		"image_normalize": unary(func(text string) (string, error) {
			image, err := value.ParseImage(text)
			return image.Reference(), err
		}),
	}
}

func toBoolean(text string) (bool, error) {
	if !strings.EqualFold(text, "true") && !strings.EqualFold(text, "false") {
		return false, errArguments
	}
	return strings.EqualFold(text, "true"), nil
}

func truncate(text string, length float64) (string, error) {
	runes := []rune(text)
	return string(runes[:int(max(0, min(length, float64(len(runes)))))]), nil
}

func split(text, separator string) ([]any, error) {
	items := []any{}
	for item := range strings.SplitSeq(text, separator) {
		items = append(items, item)
	}
	return items, nil
}

// join stands in for the standard function, which pays nothing.
func join(separator string, items []any) (string, error) {
	given, texts := arguments{values: items}, make([]string, len(items))
	for i := range items {
		texts[i] = take[string](&given)
	}
	if given.failed {
		return "", errArguments
	}
	return strings.Join(texts, separator), nil
}

// textOf is for the arguments that may be a string or a number.
func textOf(content any) (text string, ok bool) {
	if number, ok := content.(float64); ok {
		return strconv.FormatFloat(number, 'f', -1, 64), true
	}
	text, ok = content.(string)
	return text, ok
}

func matcher(matches func(pattern, text string) (bool, error)) jmespath.FunctionEntry {
	return binary(func(pattern string, subject any) (bool, error) {
		text, ok := textOf(subject)
		if !ok {
			return false, errArguments
		}
		return matches(pattern, text)
	})
}

func (r *run) regexMatch(pattern, text string) (bool, error) {
	compiled, err := r.Regexp(pattern)
	return err == nil && r.Match(compiled, text, 1) && compiled.MatchString(text), err
}

func (r *run) regexReplacer(replace func(*regexp.Regexp, string, string) string) jmespath.FunctionEntry {
	return ternary(func(pattern string, subject, replacement any) (string, error) {
		text, textOK := textOf(subject)
		fresh, freshOK := textOf(replacement)
		compiled, err := r.Regexp(pattern)
		if err != nil || !textOK || !freshOK || !r.MatchAll(compiled, text, fresh) {
			return "", errArguments
		}
		return replace(compiled.Regexp, text, fresh), nil
	})
}

func semverCompare(version, constraint string) (bool, error) {
	within, err := semver.ParseRange(constraint)
	if err != nil {
		return false, err
	}
	parsed, _ := semver.Parse(version) // in Kyverno, a bad version counts as 0.0.0
	return within(parsed), nil
}
