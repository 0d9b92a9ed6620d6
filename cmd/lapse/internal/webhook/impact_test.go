package webhook

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/decide"
)

func TestACountThatIsCutShortGivesWhatItHas(t *testing.T) {
	for counted, want := range map[int64]string{0: "could not count", 1: "deletes at least 1 object at once", 7: "deletes at least 7 objects at once"} {
		synctest.Test(t, func(t *testing.T) {
			s := &Server{counts: make(chan struct{}, 1), config: Config{Count: func(ctx context.Context, _ *decide.Rule) (Impact, error) {
				<-ctx.Done()
				return Impact{Deletes: counted}, ctx.Err()
			}}}
			began := time.Now()
			warnings := s.impactWarnings(t.Context(), admitted{rule: &decide.Rule{}, author: &author{}})
			assert.Equal(t, countTimeout, time.Since(began))
			require.Len(t, warnings, 1)
			assert.Contains(t, warnings[0], want)
		})
	}
}
