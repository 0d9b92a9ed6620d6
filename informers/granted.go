package informers

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/informers/internal/nested"
)

// Granted is what a controller may do: the verbs, with commas between, by namespace and then by resource.
// The empty namespace stands for the whole cluster. A nil Granted allows everything.
type Granted map[string]map[string]string

// Granted returns the rights as they were last reviewed.
func (c *Cluster) Granted() Granted {
	granted, grants := Granted{}, c.layout.Load().grants
	for where, grant := range grants {
		if grant.verbs != 0 && (where.namespace == "" || grant.verbs != grants[area{resource: where.resource}].verbs) {
			nested.Put(granted, where.namespace, where.resource.String(), strings.Join(grant.verbs.names(), ","))
		}
	}
	return granted
}

func (g Granted) in(where area) (granted verbs) {
	if g == nil {
		return verbsForPolicies
	}
	name := where.resource.String()
	names := strings.Split(g[""][name]+","+g[where.namespace][name], ",")
	for verb := verbGet; verb <= verbDelete; verb <<= 1 {
		if slices.Contains(names, verb.String()) {
			granted |= verb
		}
	}
	return granted
}

// anywhere returns the verbs that some namespace has for the resource.
func (g Granted) anywhere(where area) verbs {
	granted := g.in(where)
	for where.namespace = range g {
		granted |= g.in(where)
	}
	return granted
}

// granted returns what lapse may do in an area or, in a survey, what the controller that it speaks for may.
func (c *Cluster) granted(where area) verbs {
	if c.surveys {
		return c.speaksFor.in(where)
	}
	grants := c.layout.Load().grants
	return cmp.Or(grants[where], grants[area{resource: where.resource}], &grant{}).verbs
}

// denies reports whether the controller that a survey speaks for would be refused a request.
func (c *Cluster) denies(verb verbs, where area) bool {
	return c.speaksFor != nil && c.layout.Load().catalog.expirable[where.resource] && !c.speaksFor.in(where).has(verb)
}
