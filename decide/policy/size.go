package policy

import (
	"errors"
	"maps"

	"github.com/kube-lapse/lapse/decide/internal/budget"
)

const (
	maxSpecValues = 50_000
	maxSpecText   = 1 << 20
	// oversized stands in for a spec that is not kept.
	oversized = "oversized"
)

var errOversized = errors.New("its spec has more than 50,000 values or 1 MiB of text: split the policy")

// weighSpec reports false for a spec that is too large to run.
func weighSpec(content map[string]any) (budget.Weight, bool) {
	w := new(budget.Budget).Weigh(content["spec"])
	return w, w.Values <= maxSpecValues && w.Text <= maxSpecText && content["spec"] != oversized
}

// Trim returns the body of a policy, without its spec if that is too large to run. Compile refuses both alike.
func Trim(content map[string]any) map[string]any {
	if _, fits := weighSpec(content); !fits {
		content = maps.Clone(content)
		content["spec"] = oversized
	}
	return content
}
