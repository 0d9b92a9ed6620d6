package informers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/kyverno"
	"github.com/kube-lapse/lapse/decide/policy"
)

const (
	serverTopic = "server"
	// cueDelay lets discovery catch up with a CRD, and merges the cues of many.
	cueDelay = 500 * time.Millisecond
)

// keepRefreshing looks for resources and rights at each interval, and soon after any cue that they changed.
func (c *Cluster) keepRefreshing(ctx context.Context) error {
	backoff, namesChecked := newBackoff(), false
	for {
		served, err := c.discover(ctx, c.layout.Load().catalog)
		if err == nil && !namesChecked {
			if err := c.checkNames(served); err != nil {
				return err
			}
			namesChecked = true
		}
		if err == nil {
			err = c.refresh(ctx, served)
		}
		if ctx.Err() == nil {
			c.noteRefresh(err)
		}
		pause := c.config.DiscoveryInterval
		if err != nil {
			pause = min(pause, backoff.Step())
		} else {
			backoff = newBackoff()
		}
		if !sleep(ctx, c.config.Clock, min(pause, cueDelay), nil) || !sleep(ctx, c.config.Clock, pause-cueDelay, c.refreshSoon) {
			return nil
		}
	}
}

func (c *Cluster) noteRefresh(err error) {
	if err == nil {
		c.refreshError.Store(nil)
		c.notices.clear(serverTopic, "the API server answers again")
		return
	}
	message := serverTrouble(c.config.REST.Host, err)
	if errors.Is(err, context.DeadlineExceeded) {
		message = unreachable(c.config.REST.Host)
	} else if message == "" {
		message = "cannot learn the cluster's resources and lapse's rights: check the API server's health; lapse keeps trying"
	}
	c.refreshError.Store(new(fmt.Errorf("%s: %w", message, err)))
	c.notices.raise(slog.LevelError, serverTopic, message, slog.String("error", err.Error()))
}

func (c *Cluster) refresh(ctx context.Context, served *catalog) error {
	previous := c.layout.Load()
	hints, err := c.rights.rulesIn(ctx, c.config.Scope.Namespaces)
	if err != nil {
		return err
	}
	refused := map[area]bool{}
	for key, w := range previous.watchers {
		if apierrors.IsForbidden(w.state.Load().err) && key.name == "" {
			refused[key.area] = true
		}
	}
	granted, err := c.rights.check(ctx, c.areas(served), hints, refused)
	if err != nil {
		return err
	}

	next := &layout{catalog: served, grants: map[area]*grant{}, watchers: map[watchKey]*watcher{}, ownNamespaces: map[string]*watcher{}}
	for where, verbs := range granted {
		if next.grants[where] = previous.grants[where]; next.grants[where] == nil || next.grants[where].verbs != verbs {
			next.grants[where] = c.newGrant(where, verbs)
		}
	}
	for _, group := range slices.Sorted(maps.Keys(served.failedGroups)) {
		if slices.ContainsFunc(slices.Collect(maps.Values(hints)), func(r rules) bool { return r.mayListIn(group) }) {
			next.blindGroups = append(next.blindGroups, group)
		}
	}
	c.install(ctx, previous, next, slices.Concat(c.wantedWatches(granted), c.configMapWatches(previous, next), c.confine(previous, next, hints)))
	for name, w := range next.ownNamespaces {
		if previous.ownNamespaces[name] == w {
			w.relists.wanted.send() // nothing else would show the end of a protection
		}
	}
	return nil
}

// areas lists where rights matter: the whole cluster for every resource, and each of the chosen namespaces.
func (c *Cluster) areas(served *catalog) []area {
	var areas []area
	for resource := range served.expirable {
		areas = append(areas, area{resource: resource})
		if resource.Namespaced {
			for _, namespace := range c.config.Scope.Namespaces {
				areas = append(areas, area{resource, namespace})
			}
		}
	}
	return areas
}

func (c *Cluster) newGrant(where area, granted verbs) *grant {
	if granted.has(verbsToExpire) {
		return &grant{verbs: granted}
	}
	missing, cure := verbsToExpire&^granted, grantAdvice
	if where.namespace != "" {
		cure = "with a Role there, or " + grantAdvice
	}
	return &grant{verbs: granted, missingRight: fmt.Sprintf("cannot %s %s: grant %[1]s %[3]s", missing, where, cure)}
}

func (c *Cluster) wantedWatches(granted map[area]verbs) []watchKey {
	var wanted []watchKey
	for where, verbs := range granted {
		coveredClusterWide := where.namespace != "" && granted[area{resource: where.resource}].has(verbsToRead)
		if !verbs.has(verbList) || coveredClusterWide {
			continue
		}
		listOnce := !verbs.has(verbWatch)
		wanted = append(wanted,
			watchKey{area: where, purpose: forExpiry, selector: decide.TTLLabel, listOnce: listOnce},
			watchKey{area: where, purpose: forProtection, selector: decide.ProtectLabel, listOnce: listOnce})
		// Selectors have no OR, so each needs a watch of its own.
		for _, selector := range c.config.Guards.Selectors {
			wanted = append(wanted, watchKey{area: where, purpose: forProtection, selector: selector.String(), listOnce: listOnce})
		}
		switch {
		case listOnce:
		case where.resource.IsNamespaces():
			wanted = append(wanted, watchKey{area: where, purpose: forNamespaces})
		case where.resource.IsDefinitions():
			wanted = append(wanted, watchKey{area: where, purpose: forDefinitions})
		case policy.Is(where.resource.GroupResource()) || kyverno.IsExceptions(where.resource.GroupResource()):
			wanted = append(wanted, watchKey{area: where, purpose: forPolicies})
		}
	}
	return wanted
}

// configMapWatches returns the watches on lapse's own ConfigMap, and on Kyverno's if its Namespace exists. Each needs no
// right beyond its one name, which the review of rights cannot tell, so they are simply tried.
func (c *Cluster) configMapWatches(previous, next *layout) (wanted []watchKey) {
	configMaps := next.catalog.resources[schema.GroupResource{Resource: "configmaps"}]
	if name := c.config.KyvernoConfig; configMaps != nil && previous.namespace(name.Namespace) != nil {
		wanted = append(wanted, watchKey{area: area{configMaps, name.Namespace}, purpose: forFilters, name: name.Name})
	}
	if name := c.config.Own; configMaps != nil && name.Name != "" {
		wanted = append(wanted, watchKey{area: area{configMaps, name.Namespace}, purpose: forStop, name: name.Name})
	}
	return wanted
}

// runner is a watcher or a scanner. It runs for as long as each layout has it.
type runner interface {
	start(context.Context)
	stop()
}

func (l *layout) runners() map[runner]bool {
	all := map[runner]bool{}
	for _, w := range l.watchers {
		all[w] = true
	}
	for _, scanners := range l.scanners {
		for _, s := range scanners {
			all[s] = true
		}
	}
	return all
}

// install publishes the next layout, and then starts and stops watches to match it.
func (c *Cluster) install(ctx context.Context, previous, next *layout, wanted []watchKey) {
	for _, key := range wanted {
		if next.watchers[key] = previous.watchers[key]; next.watchers[key] == nil {
			w := c.newWatcher(key)
			w.consumer, next.watchers[key] = c.newConsumer(w), w
		}
		switch w := next.watchers[key]; {
		case key.getsNamespace():
			next.ownNamespaces[key.name] = w
		case key.listOnce:
			next.unwatched = append(next.unwatched, w)
		case key.purpose == forNamespaces:
			next.namespaces = w
		case key.purpose == forFilters:
			next.filters = w.consumer.(*filterConsumer)
		case key.purpose == forStop:
			next.stop = w.consumer.(*stopConsumer)
		}
	}
	c.placeRules(previous, next)
	c.layout.Store(next)
	before, after := previous.runners(), next.runners()
	for each := range after {
		if !before[each] {
			each.start(ctx)
		}
	}
	for each := range before {
		if !after[each] {
			each.stop()
		}
	}
	for rule := range previous.rules {
		if next.rules[rule] == nil {
			c.config.Sink.Sweep()
			break
		}
	}
	if !maps.Equal(before, after) || !maps.Equal(previous.exceptions, next.exceptions) {
		c.statusDirty.send()
	}
	if !maps.Equal(previous.grants, next.grants) || !slices.Equal(previous.blindGroups, next.blindGroups) ||
		!maps.Equal(previous.catalog.failedGroups, next.catalog.failedGroups) {
		c.reportRights(previous, next)
		c.config.Sink.Reconsider(decide.Forbidden, "")
		c.config.Sink.Republish()
		c.statusDirty.send()
	}
	c.protections.owners.retry.send()
}
