package fakeapi

import (
	"log/slog"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// Pass lets that much fake time go by, and every goroutine come to rest.
func Pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

// Output collects a log or an audit trail. It is safe for concurrent use.
type Output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *Output) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(line)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// Log returns one that writes there.
func (o *Output) Log() *slog.Logger { return slog.New(slog.NewTextHandler(o, nil)) }

// TTL returns a patch of that label.
func TTL(value string) string { return Label(decide.TTLLabel, value) }

// Protect returns a patch of that label.
func Protect(value string) string { return Label(decide.ProtectLabel, value) }
