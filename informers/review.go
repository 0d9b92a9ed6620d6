package informers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/notice"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/watch"
	"github.com/kube-lapse/lapse/scheduler/wake"
)

// keepReviewing looks for resources and rights at each interval, and soon after any cue that they have changed.
// It returns nil once ctx has ended.
func (r *run) keepReviewing(ctx context.Context) error {
	clock, backoff, namesChecked := r.config.Clock, wake.NewBackoff(), false
	for {
		r.reviewsBegun.Add(1)
		previous := r.snapshots.Load()
		served, err := r.access.Discover(ctx, previous.Catalog)
		if err == nil && !namesChecked {
			if err := r.checkNames(served); err != nil {
				return err
			}
			namesChecked = true
		}
		found, idle := previous.Permissions, previous.Idle // the watches still follow Kyverno's homes if a look fails
		if err == nil {
			var reviewed *access.Permissions
			if reviewed, err = r.review(ctx, previous, served); err == nil {
				found, idle = reviewed, r.watches.IdleDefinitions(ctx, served)
			}
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // the error is that of the end of ctx
		} else if found.Grants != nil {
			r.apply(ctx, found, idle, err == nil)
		}
		if r.noteReview(err); err == nil && r.config.Shadows {
			r.kyverno.Report(ctx, r.snapshots.Coverage())
		}
		pause := r.config.DiscoveryInterval
		if err != nil || found.Unsure || r.snapshots.Coverage().Undiscovered {
			pause = min(pause, backoff.Step())
		} else {
			backoff = wake.NewBackoff()
		}
		if !wake.Sleep(ctx, clock, min(pause, reviewGap)) || !r.cues.review.AwaitFor(ctx, clock, pause-reviewGap) {
			return nil
		}
	}
}

func (r *run) review(ctx context.Context, previous *snapshot.Snapshot, served *access.Catalog) (*access.Permissions, error) {
	refused := map[decide.Area]bool{}
	for _, w := range slices.Concat(previous.Watches(), r.matches.Watches(), r.relative.Watches()) {
		if apierrors.IsForbidden(w.Health().Err) && w.Name == "" {
			refused[w.Stored()] = true
		}
	}
	r.mu.Lock() // a policy that has asked for this review has then said what it needs
	needs := r.rules.Needs()
	r.mu.Unlock()
	found, err := r.access.Look(ctx, previous.Permissions, served, access.Question{Namespaces: r.config.Scope.Namespaces, ForPolicies: needs, Refused: refused})
	if err != nil || previous.Grants != nil {
		return found, err
	}
	return found, cmp.Or(r.halt.Identify(ctx, r.access.Username, found), r.recall(ctx, served))
}

func (c *Cluster) recall(ctx context.Context, served *access.Catalog) error {
	if served.ConfigMaps() == nil || c.config.Home == "" {
		return nil
	}
	return c.memory.Recall(ctx, c.sources.Bodies(served.ConfigMaps().In(c.config.Home)), c.config.Home)
}

func (r *run) noteReview(err error) {
	if err == nil {
		r.reviewError.Store(nil)
		r.notices.Clear(serverTopic, "the API server answers again")
		return
	}
	message := notice.ServerTrouble(r.config.REST.Host, err)
	if errors.Is(err, context.DeadlineExceeded) {
		message = notice.Unreachable(r.config.REST.Host)
	} else if message == "" {
		message = "cannot learn the cluster's resources and lapse's rights: check the API server's health; lapse keeps trying"
	}
	r.reviewError.Store(new(fmt.Errorf("%s: %w", message, err)))
	r.notices.Raise(slog.LevelError, serverTopic, message, slog.String("error", err.Error()))
}

// apply publishes the next snapshot, and then starts and stops watches to match it. A look that has failed is not the
// one that a policy waits for.
func (r *run) apply(ctx context.Context, found *access.Permissions, idle map[string]string, looked bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	previous, next := r.snapshots.Coverage(), r.watches.Next(found)
	next.Idle = idle
	if r.snapshots.Publish(next); previous.Grants == nil {
		r.relations.Restore(r.memory.TakeProtections())
	}
	if r.relations.Graph.Review(); looked {
		r.reviewsEnded = r.reviewsBegun.Load()
	}
	r.placeRulesLocked(ctx)
	before, after := sets.New(previous.Watches()...), sets.New(next.Watches()...)
	var pace watch.Pace
	for w := range after.Difference(before) {
		w.Start(ctx, &r.goroutines, pace.Delay(w.Resource))
	}
	for w := range before.Difference(after) {
		w.Stop()
	}
	rightsChanged := !maps.Equal(previous.Grants, next.Grants) || !maps.Equal(previous.FailedGroups, next.FailedGroups) ||
		!maps.EqualFunc(previous.Granted(), next.Granted(), maps.Equal)
	if rightsChanged {
		r.health.ReportRights(previous.Permissions, next.Permissions)
		r.config.Wake(decide.OnRights)
		r.config.Republish()
	}
	if rightsChanged || !before.Equal(after) || !r.snapshots.Coverage().Equal(previous) || previous.Outdated.Load() {
		r.cues.coverage.Send()
	}
}
