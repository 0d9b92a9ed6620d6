package election

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

var (
	errUnrenewed = fmt.Errorf("the Lease could not be renewed for %s", renewDeadline)
	errTaken     = errors.New("another process holds the Lease")
)

// Term is a context that ends when the Lease is lost. client-go's own ends later: it counts from the answer to a
// renewal, and goes on while the Lease is seen in other hands.
type Term struct {
	context.Context
	end context.CancelCauseFunc

	mu    sync.Mutex
	until time.Time // zero until the Lease is won
	timer *time.Timer
}

func newTerm(ctx context.Context) *Term {
	t := &Term{}
	t.Context, t.end = context.WithCancelCause(context.WithoutCancel(ctx))
	return t
}

// Err reads the clock, since a process that was frozen can get here before its timer does.
func (t *Term) Err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.until.IsZero() && !time.Now().Before(t.until) {
		t.end(errUnrenewed)
	}
	return t.Context.Err()
}

func (t *Term) renewed(began time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.until = began.Add(renewDeadline); t.timer == nil {
		t.timer = time.AfterFunc(time.Until(t.until), func() { t.end(errUnrenewed) })
	} else {
		t.timer.Reset(time.Until(t.until))
	}
}

func (t *Term) taken() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.until.IsZero() {
		t.end(errTaken)
	}
}

// lock tells the term what the elector learns.
type lock struct {
	resourcelock.Interface
	log     *slog.Logger
	term    *Term // changes only while no elector runs
	refusal atomic.Pointer[error]
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err != nil {
		l.failed(err)
	} else if record.HolderIdentity != l.Identity() && record.HolderIdentity != "" {
		l.refusal.Store(nil)
		l.term.taken()
	}
	return record, raw, err
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *lock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	began := time.Now()
	err := send(ctx, record)
	if err != nil {
		l.failed(err)
	} else if record.HolderIdentity == l.Identity() {
		l.refusal.Store(nil)
		l.term.renewed(began)
	}
	return err
}

func (l *lock) failed(err error) {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	noNamespace := answered && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
	if !apierrors.IsForbidden(err) && !noNamespace {
		return
	}
	refusal := fmt.Errorf("cannot use the Lease %s, and deletes nothing without it: check that its namespace exists, and grant get, create and update on it: %w", l.Describe(), err)
	if l.refusal.Swap(&refusal) == nil {
		l.log.Error(refusal.Error())
	}
}
