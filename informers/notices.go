package informers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
)

// grantAdvice ends every message about a missing right.
const grantAdvice = "with a ClusterRole labelled " + decide.AggregationLabel + "=true"

// notices logs a lasting condition once when it begins and once when it ends, however often it is met.
type notices struct {
	log *slog.Logger

	mu      sync.Mutex
	current map[string]string // topic to the message last logged
}

// raise logs the message unless it already stands for the topic. The attributes may differ without a new line.
func (n *notices) raise(level slog.Level, topic, message string, attributes ...slog.Attr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.current[topic] != message {
		n.current[topic] = message
		n.log.LogAttrs(context.Background(), level, message, attributes...)
	}
}

// clear ends the topic's notice, if there is one, and logs the recovery unless that is empty.
func (n *notices) clear(topic, recovery string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, ok := n.current[topic]; ok && recovery != "" {
		n.log.Info(recovery)
	}
	delete(n.current, topic)
}

// serverTrouble explains an error that concerns the API server as a whole. It is empty for any other.
func serverTrouble(host string, err error) string {
	_, transport := errors.AsType[*url.Error](err)
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Sprintf("the API server at %s rejects lapse's credentials: renew them, or choose others with --kubeconfig or --context; lapse keeps trying", host)
	case transport && !errors.Is(err, context.DeadlineExceeded):
		return unreachable(host)
	default:
		return ""
	}
}

func unreachable(host string) string {
	return fmt.Sprintf("cannot reach the API server at %s: check that it is up, and that --kubeconfig and --context name the right cluster; lapse keeps trying", host)
}
