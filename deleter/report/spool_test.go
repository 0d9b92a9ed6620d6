package report

import (
	"io"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"
)

func newSpool(to io.Writer) (*Spool, chan string) {
	stranded := make(chan string, 10)
	return NewSpool(SpoolConfig{To: to, Clock: clock.RealClock{}, Stranded: func(line []byte) { stranded <- string(line) }}), stranded
}

func TestLinesThatNobodyReadsAreHandedOverOnceAndWrittenLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := io.Pipe()
		spool, stranded := newSpool(to)
		began := time.Now()
		_, _ = io.WriteString(spool, "a\n")
		state, _ := spool.Await(t.Context(), func(state State) bool { return state.Err != nil })
		assert.Equal(t, State{Queued: 1, Backlog: 2, Err: errStalled}, state)
		assert.Equal(t, stallAfter, time.Since(began))
		_, _ = io.WriteString(spool, "b\n")
		spool.Close(time.Second)
		assert.Equal(t, "a\nb\n", <-stranded+<-stranded)
		assert.Empty(t, stranded)

		read, err := io.ReadAll(io.LimitReader(from, 4))
		require.NoError(t, err)
		assert.Equal(t, "a\nb\n", string(read))
		synctest.Wait()
		assert.Equal(t, State{Queued: 2, Written: 2}, spool.State())
	})
}

// filling takes one byte of each write, and fails for the rest.
type filling struct{ strings.Builder }

func (f *filling) Write(line []byte) (int, error) {
	if f.WriteByte(line[0]); len(line) > 1 {
		return 1, syscall.ENOSPC
	}
	return 1, nil
}

func TestAWriteThatFailsGoesOnWhereItEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := &filling{}
		spool, stranded := newSpool(disk)
		_, _ = io.WriteString(spool, "abc\n")
		synctest.Wait()
		require.ErrorIs(t, spool.State().Err, syscall.ENOSPC)
		spool.Await(t.Context(), func(state State) bool { return state.Err == nil })
		assert.Equal(t, "abc\n", disk.String())
		assert.Len(t, stranded, 1)
	})
}

func TestClosingWaitsNoLongerThanItIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := io.Pipe()
		spool, stranded := newSpool(to)
		_, _ = io.WriteString(spool, "a\n")
		began := time.Now()
		spool.Close(time.Second)
		assert.Equal(t, time.Second, time.Since(began))
		assert.Equal(t, "a\n", <-stranded)
		_, _ = from.Read(make([]byte, 2))
	})
}
