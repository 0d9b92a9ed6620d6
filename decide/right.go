package decide

import (
	"fmt"
	"strings"
)

// AggregationLabel marks the ClusterRoles whose rights lapse is given.
const AggregationLabel = "lapse.dev/aggregate-to-controller"

// Right is leave to use verbs on a resource, in a namespace or, if that is empty, in the whole cluster.
type Right struct {
	Verbs     []string
	Resource  *Resource
	Namespace string
}

// Rights is a list of rights that someone lacks.
type Rights []Right

// String completes the sentence "lapse cannot".
func (rights Rights) String() string {
	var texts []string
	for _, right := range rights {
		last := len(right.Verbs) - 1
		text := fmt.Sprint(strings.TrimPrefix(strings.Join(right.Verbs[:last], ", ")+" or ", " or "), right.Verbs[last], " ", right.Resource)
		if right.Namespace != "" {
			text += fmt.Sprintf(" in %q", right.Namespace)
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, ", nor ")
}
