package webhook

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/rules"
	"github.com/kube-lapse/lapse/decide"
)

// beforeCure parts a refusal from the manifest that would end it.
const beforeCure = ". This grants that:\n"

// notInName is what a lookup's resource may have, and the name of a role may not.
var notInName = regexp.MustCompile(`[^a-z0-9.-]+`)

// cure returns a manifest with the narrowest roles that grant the rights. Each is named for all that it grants, so that
// a later one takes nothing away. All but an author's ClusterRole come ready bound.
func cure(rights decide.Rights, username string, forLapse bool) string {
	needs, resources := map[string]rules.Needs{}, map[string][]string{}
	for _, right := range rights {
		namespace, verbs := right.Namespace, decide.VerbsNamed(right.Verbs)
		if username == "" {
			namespace = ""
		}
		if forLapse && verbs.Has(decide.List) && right.Names == nil {
			verbs |= decide.Watch // it shows no more, and spares a list at each tick
		}
		if needs[namespace] == nil {
			needs[namespace] = rules.Needs{}
		}
		needs[namespace].Add(right.Resource.GroupResource(), verbs, right.Names...)
		resources[namespace] = append(resources[namespace], notInName.ReplaceAllString(right.Resource.String(), "_"))
	}
	prefix := "lapse-author"
	if forLapse {
		prefix = "lapse"
	}
	var documents []string
	for _, namespace := range slices.Sorted(maps.Keys(needs)) {
		digest := sha256.Sum256(fmt.Append(nil, username, needs[namespace].Rules()))
		name := fmt.Sprintf("%s:for-%.200s-%.3x", prefix, strings.Join(slices.Compact(resources[namespace]), "-"), digest)
		if namespace == "" {
			documents = append(documents, asYAML(needs[namespace].ClusterRole(name, forLapse)))
			continue
		}
		role, binding := needs[namespace].Role(namespace, name, username)
		documents = append(documents, asYAML(role), asYAML(binding))
	}
	return strings.Join(documents, "---\n")
}

func asYAML[T any](object T) string {
	text, _ := yaml.Marshal(object) // a role has no value that could fail
	return string(text)
}
