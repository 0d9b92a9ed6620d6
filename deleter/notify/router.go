package notify

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// UnknownChannel is the reason of the warning on a Namespace that names one.
	UnknownChannel decide.Reason = "UnknownChannel"
	// maxMistakes is how many such Namespaces are remembered, so that each is warned once.
	maxMistakes = 1000
)

// Channel is an address that the install defines.
type Channel struct {
	// Name is empty for the one that gets what no other does.
	Name string
	// URL is a secret, and is never logged. A channel without one posts nothing.
	URL    string
	Format Format
}

// RouterConfig is what a Router needs.
type RouterConfig struct {
	Channels []Channel
	// Namespace returns the last known state of one, or nil.
	Namespace func(name string) *decide.Namespace
	Warn      func(decide.Subject, decide.Warning)
	Clock     clock.Clock
	// Outcomes counts events as sent, refused or dropped.
	Outcomes *prometheus.CounterVec
	Log      *slog.Logger
}

// Router gives each event to the channel of its namespace. Each channel has a queue and a goroutine of its own, so a
// dead one holds up no other. It is safe for concurrent use.
type Router struct {
	config   RouterConfig
	channels map[string]*Notifier // nil for one without an address

	mu       sync.Mutex
	mistakes map[string]string // the unknown channel, by namespace
}

// NewRouter returns one that posts nothing until it runs.
func NewRouter(config RouterConfig) *Router {
	r := &Router{config: config, channels: map[string]*Notifier{}, mistakes: map[string]string{}}
	for _, channel := range config.Channels {
		if r.channels[channel.Name] = nil; channel.URL != "" {
			r.channels[channel.Name] = New(Config{Channel: channel, Clock: config.Clock, Outcomes: config.Outcomes, Log: config.Log})
		}
	}
	return r
}

// Run posts until ctx ends, and then once more.
func (r *Router) Run(ctx context.Context) {
	var posting sync.WaitGroup
	defer posting.Wait()
	for _, notifier := range r.channels {
		if notifier != nil {
			posting.Go(func() { notifier.Run(ctx) })
		}
	}
}

// Send never waits. A nil Router sends nothing.
func (r *Router) Send(event Event) {
	if r == nil || len(r.channels) == 0 {
		return
	}
	namespace := event.Namespace
	if event.Resource == decide.NamespaceID("").Resource.String() {
		namespace = event.Name
	}
	r.channels[r.channelOf(namespace)].Send(event)
}

// channelOf takes an annotation only as a name, so no tenant can supply an address.
func (r *Router) channelOf(name string) string {
	namespace := r.config.Namespace(name)
	if namespace == nil {
		return ""
	}
	picked := ChannelName(namespace.Meta().Annotations[decide.NotifyAnnotation])
	if _, defined := r.channels[picked]; defined || picked == "" {
		return picked
	}
	picked = fmt.Sprintf("%.64s", picked)
	r.mu.Lock()
	first := r.mistakes[name] != picked
	if len(r.mistakes) >= maxMistakes {
		clear(r.mistakes)
	}
	r.mistakes[name] = picked
	r.mu.Unlock()
	if first {
		r.config.Warn(namespace, decide.Warning{Reason: UnknownChannel, Message: "the annotation " + decide.NotifyAnnotation +
			" names no channel of this install, so its notices go to the default one, if there is one: ask lapse's administrator for the name of yours"})
	}
	return ""
}

// ChannelName reads one as people type it.
func ChannelName(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// String names the channel as the administrator has set it, and never by its address.
func (c Channel) String() string {
	if c.Name == "" {
		return "--notify-url"
	}
	return "the channel " + c.Name
}
