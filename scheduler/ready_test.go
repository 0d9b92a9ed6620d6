package scheduler

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheBacklogHasEveryFourthTurnWhileFreshKeysWait(t *testing.T) {
	var q readyQueue
	now := time.Now()
	for i := range 8 {
		q.add(key("old/"+strconv.Itoa(i)), waiter{deadline: now.Add(-time.Hour).UnixMilli()}, now)
		q.add(key("new/"+strconv.Itoa(i)), waiter{deadline: now.UnixMilli()}, now)
	}
	var turns []string
	for range 8 {
		next, _, _ := q.next(now, true)
		q.leave(next)
		turns = append(turns, next.Namespace())
	}
	assert.Equal(t, []string{"new", "new", "new", "old", "new", "new", "new", "old"}, turns)
}
