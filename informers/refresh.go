package informers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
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
		previous := c.layout.Load()
		served, err := c.discover(ctx, previous.catalog)
		if err == nil && !namesChecked {
			if err := c.checkNames(served); err != nil {
				return err
			}
			namesChecked = true
		}
		found := previous.permissions // policies do not wait for a look that fails
		if err == nil {
			found, err = c.review(ctx, previous, served)
		}
		if found.grants != nil && ctx.Err() == nil {
			c.install(ctx, previous, found)
		}
		if ctx.Err() == nil {
			c.noteRefresh(err)
		}
		pause := c.config.DiscoveryInterval
		if err != nil || found.unsure || c.coverage().undiscovered {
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

// review finds out what lapse may do with what is served. If it fails, it returns what was known before.
func (c *Cluster) review(ctx context.Context, previous *layout, served *catalog) (*permissions, error) {
	hints, err := c.rights.rulesIn(ctx, c.config.Scope.Namespaces)
	if err != nil {
		return previous.permissions, err
	}
	refused := map[area]bool{}
	for key, w := range previous.watchers {
		if apierrors.IsForbidden(w.state.Load().err) && key.name == "" {
			refused[key.area] = true
		}
	}
	answers, err := c.rights.check(ctx, c.areas(served), hints, refused)
	if err != nil {
		return previous.permissions, err
	}
	next := &permissions{catalog: served, hints: hints, grants: map[area]*grant{}, unknown: map[area]bool{}, idle: c.idleDefinitions(ctx, previous, served)}
	for where, answer := range answers {
		if next.grants[where] = previous.grants[where]; next.grants[where] == nil || next.grants[where].verbs != answer.granted {
			next.grants[where] = c.newGrant(where, answer.granted)
		}
		if next.unsure = next.unsure || answer.unsure != 0; answer.unknown.has(verbList) || where.resource.IsNamespaces() && answer.unknown.has(verbWatch) {
			next.unknown[where] = true
		}
	}
	if previous.grants == nil {
		if err := cmp.Or(c.identify(ctx, next), c.recall(ctx, served)); err != nil {
			return previous.permissions, err
		}
	}
	return next, nil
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

func (c *Cluster) wantedWatches(grants map[area]*grant) []watchKey {
	var wanted []watchKey
	for where, grant := range grants {
		verbs, coveredClusterWide := grant.verbs, where.namespace != "" && grants[area{resource: where.resource}].verbs.has(verbsToRead)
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
		case where.resource.GroupResource() == apiServicesResource():
			wanted = append(wanted, watchKey{area: where, purpose: forDefinitions, selector: notOfDefinitions})
		case where.resource.Group == rbacv1.GroupName && !where.resource.Namespaced && c.config.KyvernoConfig.Name != "":
			wanted = append(wanted, c.kyvernoWatch(where)...)
		case where.resource.GroupResource() == configMapsResource() && where.namespace == "" && c.looksForInstalls():
			wanted = append(wanted, watchKey{area: where, purpose: forInstalls, selector: installSelector, name: decide.OwnConfigMap})
		case policy.Is(where.resource.GroupResource()) || kyverno.IsExceptions(where.resource.GroupResource()):
			wanted = append(wanted, watchKey{area: where, purpose: forPolicies})
		}
	}
	return wanted
}

func configMapsResource() schema.GroupResource { return schema.GroupResource{Resource: "configmaps"} }

// configMapWatches returns the watches on the stop and on Kyverno's filters. Each needs no right beyond its one name,
// which the review of rights cannot tell, so they are simply tried.
func (c *Cluster) configMapWatches(previous, next *layout) (wanted []watchKey) {
	configMaps := next.catalog.resources[configMapsResource()]
	if configMaps == nil {
		return nil
	}
	for _, namespace := range c.settleKyvernoHomes(previous) {
		wanted = append(wanted, watchKey{area: area{configMaps, namespace}, purpose: forFilters, name: c.config.KyvernoConfig.Name})
	}
	if home := c.config.Own.Namespace; home != "" {
		for _, name := range []string{decide.OwnConfigMap, decide.PauseConfigMap} {
			wanted = append(wanted, watchKey{area: area{configMaps, home}, purpose: forStop, name: name})
		}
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
func (c *Cluster) install(ctx context.Context, previous *layout, found *permissions) {
	next := &layout{permissions: found, watchers: map[watchKey]*watcher{}, ownNamespaces: map[string]*watcher{}}
	for _, key := range slices.Concat(c.wantedWatches(next.grants), c.configMapWatches(previous, next), c.confine(previous, next)) {
		if next.watchers[key] = previous.watchers[key]; next.watchers[key] == nil {
			w := c.newWatcher(key)
			w.consumer, next.watchers[key] = c.newConsumer(w), w
		}
		switch w := next.watchers[key]; {
		case key.getsNamespace():
			if next.ownNamespaces[key.name] = w; previous.ownNamespaces[key.name] == w {
				w.relists.wanted.send() // nothing else would show the end of a protection
			}
		case key.listOnce:
			next.unwatched = append(next.unwatched, w)
		case key.purpose == forNamespaces:
			next.namespaces = w
		case key.purpose == forFilters:
			next.filters = append(next.filters, w.consumer.(*filterConsumer))
		case key.purpose == forStop:
			next.stops = append(next.stops, w)
		case key.purpose == forDefinitions:
			next.definitions = append(next.definitions, w)
		}
	}
	c.placeRules(previous, next)
	wasCovered := c.coverage()
	c.layout.Store(next)
	if previous.grants == nil {
		c.restoreProtections(next)
	}
	c.graph.Review()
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
	if !maps.Equal(before, after) || !maps.Equal(previous.exceptions, next.exceptions) ||
		!c.coverage().equal(wasCovered) || c.outdated.Load() == previous.permissions {
		c.statusDirty.send()
	}
	if !maps.Equal(previous.grants, next.grants) || !maps.Equal(previous.catalog.failedGroups, next.catalog.failedGroups) {
		c.reportRights(previous, next)
		c.config.Sink.Reconsider(decide.Forbidden, "")
		c.config.Sink.Republish()
		c.statusDirty.send()
	}
}
