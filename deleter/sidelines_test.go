package deleter

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASidelineRunsAsManyJobsAsItIsWideAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines, began := newSidelines(), time.Now()
		for range 6 {
			lines.add(sideline{tenant: "slow", width: 2}, func() { time.Sleep(time.Minute) })
		}
		lines.add(sideline{tenant: "other", width: 2}, func() { assert.Zero(t, time.Since(began)) })
		lines.runners.Wait()
		assert.Equal(t, 3*time.Minute, time.Since(began))
		assert.Zero(t, len(lines.waiting)+len(lines.running))
	})
}
