package watch

import (
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// Watches on custom resources start in batches. Hundreds at once would each dial a connection, and make that moment the
// peak of lapse's memory.
const startBatch, startGap = 50, 200 * time.Millisecond

// Pace spreads the starts of the watches that come together. The zero Pace has started none.
type Pace struct{ custom int }

// Delay returns that of the next watch.
func (p *Pace) Delay(resource *decide.Resource) time.Duration {
	if !resource.Custom {
		return 0
	}
	p.custom++
	return time.Duration(p.custom/startBatch) * startGap
}
