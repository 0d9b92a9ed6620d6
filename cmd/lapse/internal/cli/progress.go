package cli

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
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
	return count, sync.OnceFunc(func() {
		close(done)
		reporter.Wait()
	})
}

// progressBar is for work whose size is known. It shows on standard error, as a line every five seconds unless that is a
// terminal. step is safe for concurrent use.
type progressBar struct {
	title string
	bar   *progressbar.ProgressBar

	mu          sync.Mutex
	done, total int
	lastLine    time.Time
}

func (p *progressBar) begin(total int) {
	if p.total, p.lastLine = total, time.Now(); total > 0 && term.IsTerminal(int(os.Stderr.Fd())) {
		p.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(p.title),
			progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(), progressbar.OptionSetRenderBlankState(true), progressbar.OptionThrottle(20*time.Millisecond))
	}
}

func (p *progressBar) step() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done++; p.bar != nil {
		_ = p.bar.Add(1) // the work goes on without a reader
	} else if time.Since(p.lastLine) > 5*time.Second {
		p.lastLine = time.Now()
		fmt.Fprintf(os.Stderr, "%s: %d of %d\n", p.title, p.done, p.total)
	}
}

// clear makes room for a line of output.
func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
