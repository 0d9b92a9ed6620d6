package rig

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/client-go/rest"

	"github.com/kube-lapse/lapse/bench/sandbox"
)

// Process is a controller's process. What cannot be read of it, as on a system without /proc, is NaN.
type Process struct {
	PID   int
	Began time.Time

	// The rest is set only for a lapse that Start made.
	addresses struct{ Metrics, Pprof string }
	stop      context.CancelFunc
	ended     chan struct{}
	err       error
}

// Start runs "lapse run", and returns once that has begun. Stop must follow.
func Start(ctx context.Context, binary string, credentials *rest.Config, environment []string, flags ...string) (*Process, error) {
	kubeconfig, remove, err := writeKubeconfig(credentials)
	if err != nil {
		return nil, err
	}
	defer remove() // lapse has read it by then
	p := &Process{ended: make(chan struct{}), Began: time.Now()}
	ctx, p.stop = context.WithCancel(ctx)
	command := exec.CommandContext(ctx, binary, slices.Concat([]string{
		"run", "--kubeconfig", kubeconfig, "--standalone", "--log-format=json", "--metrics-bind-address=127.0.0.1:0", "--pprof-bind-address=127.0.0.1:0",
	}, flags)...)
	command.Env = append(os.Environ(), environment...)
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(os.Interrupt) }, 10*time.Second
	log, err := command.StderrPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		p.stop()
		return nil, err
	}
	p.PID = command.Process.Pid
	begun := make(chan struct{})
	go func() {
		defer close(p.ended)
		last := p.follow(log, begun)
		if err := command.Wait(); ctx.Err() == nil {
			p.err = errors.Join(fmt.Errorf("%s ended by itself, saying %.500q", binary, last), err)
		}
	}()
	select {
	case <-begun:
		return p, nil
	case <-p.ended:
		return nil, errors.Join(p.err, ctx.Err())
	}
}

func writeKubeconfig(credentials *rest.Config) (path string, remove func(), err error) {
	dir, err := os.MkdirTemp("", "lapse-bench-")
	if err != nil {
		return "", nil, err
	}
	path, remove = filepath.Join(dir, "kubeconfig"), func() { _ = os.RemoveAll(dir) }
	if err = sandbox.WriteKubeconfig(path, credentials); err != nil {
		remove()
	}
	return path, remove, err
}

// follow reads the log to its end, and returns its last line.
func (p *Process) follow(log io.Reader, begun chan struct{}) (last string) {
	lines := bufio.NewScanner(log)
	for lines.Buffer(nil, 1<<20); lines.Scan(); {
		if last = lines.Text(); begun != nil && json.Unmarshal(lines.Bytes(), &p.addresses) == nil && p.addresses.Metrics != "" {
			close(begun)
			begun = nil
		}
	}
	return last
}

// Stop returns an error if lapse had ended before. It leaves an external controller alone.
func (p *Process) Stop() error {
	if p.stop == nil {
		return nil
	}
	p.stop()
	<-p.ended
	return p.err
}

// PeakMegabytes is the most that the process has had resident.
func (p *Process) PeakMegabytes() float64 {
	proc, _ := procfs.NewProc(p.PID) // without one, the next step fails
	status, err := proc.NewStatus()
	if err != nil {
		return math.NaN()
	}
	return float64(status.VmHWM) / 1e6
}

// CPUSeconds is all that it has used.
func (p *Process) CPUSeconds() float64 {
	proc, _ := procfs.NewProc(p.PID) // as above
	stat, err := proc.Stat()
	if err != nil {
		return math.NaN()
	}
	return stat.CPUTime()
}

func (p *Process) get(ctx context.Context, address, path string) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return 0, nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, errors.Join(err, response.Body.Close())
}

// AwaitReady waits for lapse's first read of the cluster.
func (p *Process) AwaitReady(ctx context.Context) error {
	return Until(ctx, "lapse is ready", 50*time.Millisecond, func() (bool, error) {
		status, _, err := p.get(ctx, p.addresses.Metrics, "/readyz")
		return status == http.StatusOK, err
	})
}

// Metrics returns lapse's.
func (p *Process) Metrics(ctx context.Context) (Metrics, error) {
	_, body, err := p.get(ctx, p.addresses.Metrics, "/metrics")
	if err != nil {
		return nil, err
	}
	return parseMetrics(body)
}

// AwaitMetric waits until the series with those labels, given as name and value in turn, sum to at least the number.
func (p *Process) AwaitMetric(ctx context.Context, want int, name string, labels ...string) error {
	return Until(ctx, fmt.Sprint(name, " reaches ", want), 250*time.Millisecond, func() (bool, error) {
		metrics, err := p.Metrics(ctx)
		return metrics.Sum(name, labels...) >= float64(want), err
	})
}

// Collected returns lapse's metrics after garbage collections, so that the heap in them is what is live.
func (p *Process) Collected(ctx context.Context) (Metrics, error) {
	for range 2 { // pools take two to empty
		if _, _, err := p.get(ctx, p.addresses.Pprof, "/debug/pprof/heap?gc=1"); err != nil {
			return nil, err
		}
	}
	return p.Metrics(ctx)
}
