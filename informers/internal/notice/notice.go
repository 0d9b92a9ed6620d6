// Package notice words and logs the lasting conditions that an administrator should hear of.
package notice

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Board logs a lasting condition once when it begins and once when it ends, however often it is met.
type Board struct {
	log *slog.Logger

	mu      sync.Mutex
	current map[string]string // topic to the message last logged
}

// NewBoard returns one with no notice.
func NewBoard(log *slog.Logger) *Board { return &Board{log: log, current: map[string]string{}} }

// Raise logs the message unless it already stands for the topic. The attributes may differ without a new line.
func (n *Board) Raise(level slog.Level, topic, message string, attributes ...slog.Attr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.current[topic] != message {
		n.current[topic] = message
		n.log.LogAttrs(context.Background(), level, message, attributes...)
	}
}

// Clear ends the topic's notice, if there is one, and logs the recovery unless that is empty.
func (n *Board) Clear(topic, recovery string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, ok := n.current[topic]; ok && recovery != "" {
		n.log.Info(recovery)
	}
	delete(n.current, topic)
}

// ServerTrouble explains an error that concerns the API server as a whole. It is empty for any other.
func ServerTrouble(host string, err error) string {
	_, transport := errors.AsType[*url.Error](err)
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Sprintf("the API server at %s rejects lapse's credentials: renew them, or choose others with --kubeconfig or --context; lapse keeps trying", host)
	case transport && !errors.Is(err, context.DeadlineExceeded):
		return Unreachable(host)
	default:
		return ""
	}
}

// Unreachable explains that the API server gives no answer.
func Unreachable(host string) string {
	return fmt.Sprintf("cannot reach the API server at %s: check that it is up, and that --kubeconfig and --context name the right cluster; lapse keeps trying", host)
}
