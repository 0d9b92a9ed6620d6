package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Line is a line of the audit trail or of the log.
type Line struct {
	Text string `json:"-"` // as it was written

	Time                                 time.Time
	Level, Msg                           string
	Outcome, Rule, TTL, Reason, Detail   string
	Resource, Namespace, Name, UID       string
	Release                              string
	Deadline                             time.Time
	Lateness                             float64
	Generation                           int64
	Metrics, Webhook, Pprof, MemoryLimit string
	Resources                            []string
}

// Lapse is a running "lapse run".
type Lapse struct {
	command    *exec.Cmd
	audit, log lines
	exited     chan struct{}
	exitErr    error
}

// Outputs are files to give lapse in place of those that Audit and Log read. Either may be nil.
type Outputs struct{ Audit, Log *os.File }

// StartLapse starts the binary with its metrics on a free port, and with the extra environment variables.
func StartLapse(binary, kubeconfig string, environment []string, outputs Outputs, flags ...string) (*Lapse, error) {
	l := &Lapse{exited: make(chan struct{})}
	l.command = exec.Command(binary, append([]string{"run", "--kubeconfig", kubeconfig, "--metrics-bind-address=127.0.0.1:0"}, flags...)...) //nolint:noctx // Stop ends it
	l.command.Env = slices.Concat(os.Environ(), []string{"POD_NAMESPACE=", "GORACE=atexit_sleep_ms=0"}, environment)
	l.command.Stdout, l.command.Stderr = &l.audit, &l.log
	if outputs.Audit != nil {
		l.command.Stdout = outputs.Audit
	}
	if outputs.Log != nil {
		l.command.Stderr = outputs.Log
	}
	if err := l.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		l.exitErr = l.command.Wait()
		close(l.exited)
	}()
	return l, nil
}

// Audit returns the audit trail so far.
func (l *Lapse) Audit() []Line { return l.audit.all() }

// Log returns the log so far.
func (l *Lapse) Log() []Line { return l.log.all() }

// PID returns the process's id.
func (l *Lapse) PID() int { return l.command.Process.Pid }

// Await waits for a line, of the audit trail or the log, that matches.
func (l *Lapse) Await(ctx context.Context, matches func(Line) bool) (found Line, err error) {
	err = Until(ctx, func() (bool, error) {
		var ended error
		select {
		case <-l.exited:
			ended = fmt.Errorf("lapse has ended: %v", l.Log())
		default:
		}
		all := append(l.Audit(), l.Log()...)
		if i := slices.IndexFunc(all, matches); i >= 0 {
			found = all[i]
			return true, nil
		}
		return false, ended
	})
	return found, err
}

// Stop sends SIGTERM, and returns an error unless lapse then ends cleanly.
func (l *Lapse) Stop() error {
	_ = l.command.Process.Signal(syscall.SIGTERM) // it may have ended already
	select {
	case <-l.exited:
	case <-time.After(Patience):
		_ = l.command.Process.Signal(syscall.SIGQUIT)
		<-l.exited
	}
	return l.exitErr
}

// Kill ends lapse as a crash would. A later Stop reports no error.
func (l *Lapse) Kill() {
	_ = l.command.Process.Kill() // it may have ended already
	<-l.exited
	l.exitErr = nil
}

// lines is an io.Writer that parses JSON lines. Any other line has its Text alone.
type lines struct {
	mu      sync.Mutex
	partial []byte
	parsed  []Line
}

func (l *lines) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partial = append(l.partial, data...)
	for {
		text, rest, complete := bytes.Cut(l.partial, []byte("\n"))
		if !complete {
			return len(data), nil
		}
		line := Line{Text: string(text)}
		_ = json.Unmarshal(text, &line)
		l.parsed, l.partial = append(l.parsed, line), rest
	}
}

func (l *lines) all() []Line {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.parsed)
}

func (l Line) String() string { return l.Text }
