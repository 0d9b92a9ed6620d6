package limits

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASideQueueRunsAsManyJobsAsItIsWideAndHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lines, began := NewSideQueues(), time.Now()
		for range 6 {
			lines.Add(SideQueue{Tenant: "slow", Width: 2}, func() { time.Sleep(time.Minute) })
		}
		lines.Add(SideQueue{Tenant: "other", Width: 2}, func() { assert.Zero(t, time.Since(began)) })
		lines.Wait()
		assert.Equal(t, 3*time.Minute, time.Since(began))
		assert.Zero(t, len(lines.waiting)+len(lines.running))
	})
}
