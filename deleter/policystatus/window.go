package policystatus

import (
	"slices"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

// windowSteps is how finely status remembers the window. A deletion counts for at most one step too long.
const windowSteps = 60

// Window is a policy's recent deletions, as its status stores them. It is the breaker's arithmetic, for the controller
// and for previews alike.
type Window []v1alpha1.Deletions

// Add counts deletions at that time, towards a limit for that period. It may change w.
func (w Window) Add(count int64, now time.Time, per time.Duration) Window {
	switch last := len(w) - 1; {
	case count == 0:
	case last >= 0 && !w[last].Until.Time.Before(now):
		w[last].Count += count
	default:
		step := max(time.Second, (per / windowSteps).Truncate(time.Second))
		w = append(w, v1alpha1.Deletions{Until: *stamp(now.Add(step)), Count: count})
	}
	return w
}

// Admits drops the deletions that have left the window, and counts the others. It reports whether so many more stay
// within the limit.
func (w *Window) Admits(more int64, now time.Time, limit decide.Limits) (recent int64, admits bool) {
	*w = slices.DeleteFunc(*w, func(step v1alpha1.Deletions) bool { return now.Sub(step.Until.Time) > limit.Per })
	for _, step := range *w {
		recent += step.Count
	}
	return recent, recent+more <= limit.MaxDeletes
}
