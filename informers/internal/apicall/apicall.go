// Package apicall makes the lookups that policies ask for, within their limits, and lets them share the answers.
package apicall

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
)

const (
	lookupTimeout = 5 * time.Second
	maxLookup     = 16 << 20  // bytes of one answer
	smallLookup   = 512 << 10 // likewise, unless the evaluation has room for a large one
	lookupRate    = 200       // a second, over all policies
	// freshLookup is how old a lookup may be when it is repeated for a DELETE. The rest of MaxLookupAge is for getting there.
	freshLookup = decide.MaxLookupAge - 2*time.Second
	// The cache is emptied when it would pass maxCached bytes in memory, of which each entry counts for at least minCached.
	maxCached = 96 << 20
	minCached = 4 << 10
)

// errMayPass marks the failures that are worth another try.
var errMayPass = errors.New("the API server fails, or gives no answer within " + lookupTimeout.String())

// ErrNeedsRoom is that of an answer that has passed smallLookup.
var ErrNeedsRoom = errors.New("the answer is large")

// Config is what Lookups needs.
type Config struct {
	// Client takes any path of the API server.
	Client      rest.Interface
	Permissions func() *access.Permissions
	Clock       clock.WithDelayedExecution
}

// Lookups is safe for concurrent use.
type Lookups struct {
	config Config
	bucket *rate.Limiter

	mu     sync.Mutex
	cache  map[decide.Query]*lookup
	cached int
	users  int
	idle   clock.Timer
}

// lookup is one request. Its other fields are set once done is closed.
type lookup struct {
	began time.Time
	done  chan struct{}
	// large is set, under the lock, if its answer is. The next of the same query will be too.
	large bool
	reply *decide.Reply
	err   error
}

// New returns one with nothing cached.
func New(config Config) *Lookups {
	return &Lookups{config: config, bucket: rate.NewLimiter(lookupRate, lookupRate), cache: map[decide.Query]*lookup{}}
}

// Session is the decide.Source of one goroutine.
type Session struct {
	*Lookups
	ctx    context.Context
	oldest func() time.Time
	// ForDelete is set if a DELETE waits for the evaluation.
	ForDelete bool
	// MayPass is set once a lookup has failed in a way that might not last.
	MayPass bool
}

// Since returns a session that takes no answer to a request that began before the time. Release must follow.
func (l *Lookups) Since(ctx context.Context, oldest time.Time) *Session {
	return l.open(ctx, func() time.Time { return oldest })
}

// BeforeDelete returns a session whose answers are fresh enough to delete on. Release must follow.
func (l *Lookups) BeforeDelete(ctx context.Context) *Session {
	session := l.open(ctx, func() time.Time { return l.config.Clock.Now().Add(-freshLookup) })
	session.ForDelete = true
	return session
}

func (l *Lookups) open(ctx context.Context, oldest func() time.Time) *Session {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.users++
	return &Session{Lookups: l, ctx: ctx, oldest: oldest}
}

// Release empties the cache once it has had no user for as long as an answer stays fresh.
func (l *Lookups) Release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.users--
	if l.idle != nil {
		l.idle.Stop()
	}
	l.idle = l.config.Clock.AfterFunc(freshLookup, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.users == 0 {
			l.cache, l.cached = map[decide.Query]*lookup{}, 0
		}
	})
}

// Resource implements decide.Source.
func (s *Session) Resource(kind schema.GroupKind) *decide.Resource {
	return s.config.Permissions().Kinds[kind]
}

// Fetch implements decide.Source.
func (s *Session) Fetch(query decide.Query) (*decide.Reply, error) { return s.FetchWithin(query, true) }

// FetchWithin gives ErrNeedsRoom in place of reading a large answer that it has no room for. It must then be called again.
func (s *Session) FetchWithin(query decide.Query, hasRoom bool) (*decide.Reply, error) {
	s.mu.Lock()
	found := s.cache[query]
	if found != nil && found.large && !hasRoom {
		s.mu.Unlock()
		return nil, ErrNeedsRoom
	}
	mine := found == nil || found.began.Before(s.oldest()) || found.large && errors.Is(found.err, ErrNeedsRoom)
	if mine {
		found = &lookup{began: s.config.Clock.Now(), done: make(chan struct{})}
		s.cache[query] = found
	}
	s.mu.Unlock()
	if mine {
		s.perform(query, found, hasRoom)
	}
	select {
	case <-found.done:
	case <-s.ctx.Done():
		return nil, s.ctx.Err()
	}
	s.MayPass = s.MayPass || errors.Is(found.err, errMayPass)
	return found.reply, found.err
}

func (s *Session) perform(query decide.Query, into *lookup, hasRoom bool) {
	defer close(into.done)
	encoded, err := s.get(s.ctx, query, hasRoom)
	into.reply, into.err = &decide.Reply{AsOf: into.began}, err
	if encoded != nil {
		into.reply = decide.NewReply(into.began, encoded, func(encoded []byte) (map[string]any, error) { return decodeReply(query, encoded) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	into.large = len(encoded) > smallLookup || errors.Is(err, ErrNeedsRoom)
	size := max(into.reply.Bytes, minCached) + len(query.Name) + len(query.Labels) + len(query.Fields)
	if s.cached += size; s.cached > maxCached {
		s.cache, s.cached = map[decide.Query]*lookup{query: into}, size
	}
}
