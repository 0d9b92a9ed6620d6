package uses

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// maxNamespaces is how many namespaces the words of one value are tried in. Past that they count in all.
const maxNamespaces = 8

// words adds each word of the text that could be a name: in the namespaces, and as the second half of namespace/name.
func (r *reading) words(text string, namespaces ...string) {
	var before string // the word in front of a slash
	for text != "" {
		end := strings.IndexFunc(text, func(c rune) bool { return !inWord(c) })
		if end < 0 {
			end = len(text)
		}
		word := strings.TrimRight(text[:end], ".")
		if isName(word) {
			for _, namespace := range namespaces {
				r.add(anyKind, namespace, word)
			}
			if isNamespace(before) {
				r.add(anyKind, before, word)
			}
			if before == "namespaces" { // a path of the API
				namespaces = withNamespace(namespaces, word)
			}
		}
		if before, text = "", text[end:]; text != "" {
			if text[0] == '/' {
				before = word
			}
			if strings.HasPrefix(text, ":-") { // a shell's default value
				text = text[1:]
			}
			text = text[1:]
		}
	}
}

func inWord(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_'
}

// isName lets a little more pass than the API server does.
func isName(word string) bool {
	return word != "" && word[0] != '-' && word[0] != '.' && len(word) <= validation.DNS1123SubdomainMaxLength &&
		!strings.ContainsFunc(word, func(c rune) bool { return 'A' <= c && c <= 'Z' || c == '_' || !inWord(c) })
}

func isNamespace(word string) bool {
	return isName(word) && len(word) <= validation.DNS1123LabelMaxLength && !strings.Contains(word, ".")
}

// saysNamespace reports whether a field, a flag or a variable of that name is likely to have a namespace as its value.
func saysNamespace(key string) bool {
	key = strings.TrimSuffix(strings.ToLower(key), "s")
	return strings.HasSuffix(key, "namespace") || key == "n" || strings.HasSuffix(key, "_n") || strings.HasSuffix(key, "-n")
}

// withNamespace returns the namespaces, and those that the text could name, with commas between them.
func withNamespace(namespaces []string, text string) []string {
	for name := range strings.SplitSeq(text, ",") {
		switch name = strings.TrimSpace(name); {
		case !isNamespace(name) || slices.Contains(namespaces, name) || slices.Contains(namespaces, ""):
		case len(namespaces) >= maxNamespaces:
			return []string{""}
		default:
			namespaces = append(slices.Clip(namespaces), name)
		}
	}
	return namespaces
}

// speaksOfUses reports whether a key has one of the words for what can be used.
func speaksOfUses(key string) bool {
	key = strings.ToLower(key)
	return slices.ContainsFunc([]string{"secret", "configmap", "config-map", "uservolume"}, func(word string) bool { return strings.Contains(key, word) })
}

// annotations adds the words of those whose key speaks of what can be used, or with all, of every one.
func (r *reading) annotations(annotations map[string]string, all bool) {
	for key, value := range annotations {
		if key != lastApplied && !saysNamespace(key) && (all || speaksOfUses(key)) {
			namespaces := []string{r.meta.Namespace}
			if other := annotations[key+"space"]; isNamespace(other) && r.meta.Namespace == "" { // so not in all namespaces
				namespaces = []string{other}
			} else {
				namespaces = withNamespace(namespaces, other)
			}
			r.words(value, namespaces...)
		}
	}
}

// lastApplied repeats the object.
const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
