package cli

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

// showProgress reports a count on standard error, for work that takes long, until stop is called. The text has a %d for it.
func showProgress(text string) (count *atomic.Int64, stop func()) {
	count, done := new(atomic.Int64), make(chan struct{})
	gap, pattern, erase := 5*time.Second, text+"\n", ""
	if term.IsTerminal(int(os.Stderr.Fd())) {
		gap, pattern, erase = 500*time.Millisecond, "\r"+text, "\r\033[K"
	}
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for shown := ""; ; shown = erase {
			select {
			case <-time.After(gap):
				fmt.Fprintf(os.Stderr, pattern, count.Load())
			case <-done:
				fmt.Fprint(os.Stderr, shown)
				return
			}
		}
	})
	return count, func() {
		close(done)
		reporter.Wait()
	}
}
