// Package notify posts what lapse does to a webhook, in batches, and never makes its caller wait.
package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

const (
	// gather is the wait for more events after the first, and gap the least between two posts.
	gather = time.Second
	gap    = 4 * time.Second
	// maxGap bounds the wait after failures, each of which doubles it.
	maxGap      = 5 * time.Minute
	maxBatch    = 1000
	maxWaiting  = 10_000
	postTimeout = 10 * time.Second
	lastPost    = 2 * time.Second // at the end of Run
)

// Kind is what has happened.
type Kind string

// The kinds of Event.
const (
	Warning Kind = "warning"
	Deleted Kind = "deleted"
	Tripped Kind = "breaker"
)

// Event concerns an object or, for Tripped, a policy.
type Event struct {
	Kind      Kind      `json:"type"`
	Time      time.Time `json:"time"`
	Resource  string    `json:"resource"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	UID       string    `json:"uid"`
	Rule      string    `json:"rule"`
	Deadline  time.Time `json:"deadline,omitzero"`
	Detail    string    `json:"detail,omitempty"`
	// With says what a warning's object goes along with, if it does, and Command what puts that off.
	With    string `json:"with,omitempty"`
	Command string `json:"command,omitempty"`
}

// NewEvent returns one without its time.
func NewEvent(kind Kind, subject decide.Subject, verdict decide.Verdict) Event {
	key := subject.Key()
	return Event{
		Kind: kind, Resource: key.Resource.String(), Namespace: key.Namespace(), Name: key.Name(),
		UID: string(subject.UID()), Rule: verdict.Rule.Name, Deadline: verdict.Deadline.UTC(), Detail: verdict.Detail,
	}
}

// Config is what a Notifier needs.
type Config struct {
	Channel
	Clock clock.Clock
	// Outcomes counts events as sent, refused or dropped.
	Outcomes *prometheus.CounterVec
	Log      *slog.Logger
}

// Notifier posts to one channel. It is safe for concurrent use.
type Notifier struct {
	config Config
	client *http.Client
	added  wake.Signal

	mu      sync.Mutex
	waiting []Event
	dropped int
}

// New returns a Notifier that posts nothing until it runs.
func New(config Config) *Notifier {
	// A redirect would turn the POST into a GET, and lose the events.
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &Notifier{config: config, client: client, added: wake.NewSignal()}
}

// Send queues an event, or drops it if too many wait. A tripped breaker goes first. A nil Notifier sends nothing.
func (n *Notifier) Send(event Event) {
	if n == nil {
		return
	}
	event.Time = n.config.Clock.Now().UTC()
	n.mu.Lock()
	defer n.mu.Unlock()
	if event.Kind == Tripped {
		n.waiting = slices.Insert(n.waiting, 0, event)
	} else {
		n.waiting = append(n.waiting, event)
	}
	n.trimLocked()
}

func (n *Notifier) trimLocked() {
	if extra := len(n.waiting) - maxWaiting; extra > 0 {
		n.waiting, n.dropped = n.waiting[:maxWaiting], n.dropped+extra
		n.config.Outcomes.WithLabelValues("dropped").Add(float64(extra))
	}
	if len(n.waiting) > 0 {
		n.added.Send()
	}
}

// Run posts until ctx ends, and then once more.
func (n *Notifier) Run(ctx context.Context) {
	for pause := gap; n.added.Await(ctx) && wake.Sleep(ctx, n.config.Clock, gather); {
		retryAfter, err := n.flush(ctx, postTimeout)
		if err != nil && pause == gap && ctx.Err() == nil {
			n.config.Log.Warn("cannot post to "+n.config.String()+": check the address, the receiver and the format; deletions go on", slog.String("error", err.Error()))
		}
		if pause = min(max(2*pause, retryAfter), maxGap); err == nil {
			pause = gap
		}
		wake.Sleep(ctx, n.config.Clock, pause)
	}
	_, _ = n.flush(context.WithoutCancel(ctx), lastPost) // there is no later try
}

// flush posts one batch, and puts it back after a failure that may pass.
func (n *Notifier) flush(ctx context.Context, timeout time.Duration) (retryAfter time.Duration, err error) {
	n.mu.Lock()
	batch := message{Events: slices.Clone(n.waiting[:min(len(n.waiting), maxBatch)]), Dropped: n.dropped}
	n.waiting, n.dropped = n.waiting[len(batch.Events):], 0
	n.mu.Unlock()
	if len(batch.Events) == 0 {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	status, retryAfter, err := n.post(ctx, batch)
	n.mu.Lock()
	defer n.mu.Unlock()
	defer n.trimLocked()
	switch {
	case status/100 == 2:
		n.config.Outcomes.WithLabelValues("sent").Add(float64(len(batch.Events)))
		return 0, nil
	case err != nil || status/100 == 5 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		n.waiting, n.dropped = append(batch.Events, n.waiting...), n.dropped+batch.Dropped
	default:
		n.config.Outcomes.WithLabelValues("refused").Add(float64(len(batch.Events)))
	}
	if err == nil {
		err = fmt.Errorf("it answers %d %s", status, http.StatusText(status))
	}
	return retryAfter, err
}

func (n *Notifier) post(ctx context.Context, batch message) (status int, retryAfter time.Duration, err error) {
	defer func() {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
	}()
	body, err := batch.encode(n.config.Format)
	if err != nil {
		return 0, 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.config.URL, bytes.NewReader(body))
	if err != nil {
		return 0, 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := n.client.Do(request)
	if err != nil {
		return 0, 0, err
	}
	_ = response.Body.Close()
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16) // without one, the usual wait
	return response.StatusCode, time.Duration(seconds) * time.Second, nil
}
