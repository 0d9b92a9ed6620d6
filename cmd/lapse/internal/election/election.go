// Package election decides, by a Lease, which of an install's processes leads. One that loses it stands again.
package election

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/kube-lapse/lapse/decide"
)

const (
	// A leader stops renewDeadline after its last renewal began, and no other starts before leaseDuration has passed.
	leaseDuration = 12 * time.Second
	renewDeadline = 8 * time.Second
	// retryPeriod is the time between renewals. A standby looks every one to 2.2 of these.
	retryPeriod = time.Second
)

// Config is what a Candidate needs.
type Config struct {
	REST  *rest.Config
	Lease types.NamespacedName
	Log   *slog.Logger
}

// Candidate is this process's part in the election.
type Candidate struct {
	config Config
	lock   *lock
}

// New returns a Candidate that does not stand yet.
func New(config Config) (*Candidate, error) {
	restConfig := rest.CopyConfig(config.REST)
	restConfig.Timeout = renewDeadline / 2 // so that one request that hangs does not cost the Lease
	client, err := coordinationclient.NewForConfig(restConfig)
	if err != nil {
		return nil, fmt.Errorf("cannot make a client for %s: %w", restConfig.Host, err)
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("cannot name this process in the Lease: %w", err)
	}
	return &Candidate{config: config, lock: &lock{log: config.Log, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: config.Lease.Namespace, Name: config.Lease.Name},
		Labels:     map[string]string{decide.ProtectLabel: "true"},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
	}}}, nil
}

// Run calls lead for each term that this process wins, until ctx ends. lead must return soon after either ends. The
// Lease is renewed until it has, and only then given up.
func (c *Candidate) Run(ctx context.Context, lead func(*Term)) error {
	for ctx.Err() == nil {
		if err := c.stand(ctx, lead); err != nil {
			return err
		}
	}
	return nil
}

// Ready returns an error while this process could not lead, however long it waited.
func (c *Candidate) Ready() error {
	if refusal := c.lock.refusal.Load(); refusal != nil {
		return *refusal
	}
	return nil
}

func (c *Candidate) stand(ctx context.Context, lead func(*Term)) error {
	won := make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: c.lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) { close(won) }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	term := newTerm(ctx)
	c.lock.term = term
	var running sync.WaitGroup
	defer running.Wait()
	defer term.end(nil)
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	running.Go(func() { elector.Run(campaign) })

	lease, identity := slog.String("lease", c.config.Lease.String()), slog.String("identity", c.lock.Identity())
	c.config.Log.Info("standing by", lease, identity)
	select {
	case <-won:
	case <-ctx.Done():
		return nil
	}
	c.config.Log.Info("leading", lease, identity)
	lead(term)
	if cause := context.Cause(term); cause != nil {
		c.config.Log.Warn("stopped deleting, as "+cause.Error(), lease, identity)
	}
	return nil
}
