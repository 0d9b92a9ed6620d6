// Package usage knows which ConfigMaps, Secrets and claims are in use, and since when the others have not been.
package usage

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/uses"
	"github.com/kube-lapse/lapse/informers/internal/clocks"
	"github.com/kube-lapse/lapse/informers/internal/holders"
	"github.com/kube-lapse/lapse/informers/internal/nested"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

// maxRefsInNamespace bounds the memory that one namespace's holders take. Past it, each further one uses all that is there.
const maxRefsInNamespace = 500_000

// Config is what a Tracker needs.
type Config struct {
	holders.Setting
	// Naming has the users of an object named. It is for a single look, with the credentials of whoever gets the names.
	Naming bool
	// Changed hears of the objects whose clock has started, stopped or moved. No lock is held.
	Changed func([]decide.Key)
	Now     func() time.Time
}

// Tracker is safe for concurrent use.
type Tracker struct {
	// Holders is to be run, or listed once before Resume.
	Holders *holders.Set[*uses.Holder]
	config  Config

	mu     sync.RWMutex
	index  *uses.Index
	refsIn map[string]int // by namespace
	// known is set once all holders have been read. No clock runs before that.
	known      bool
	candidates map[uses.Digest]map[uses.Digest]*candidate // by namespace and name
	parked     map[clocks.ID]parkedClock
}

// candidate is an object that a rule would expire if it were unused.
type candidate struct {
	key  decide.Key
	id   clocks.ID
	rule *decide.Rule // the one with the shortest duration
	// since is in Unix seconds. It is 0 while the object is in use.
	since int64
	// watchedSince is from when this process has seen it unused with no outage, in Unix milliseconds.
	watchedSince int64
	// wasUsed is set once this process has seen it in use, so that no earlier clock can hold.
	wasUsed bool
	next    *candidate // another resource's of the same name
}

// New returns a Tracker that knows of nothing.
func New(config Config) *Tracker {
	t := &Tracker{
		config: config, index: uses.NewIndex(config.Naming), refsIn: map[string]int{},
		candidates: map[uses.Digest]map[uses.Digest]*candidate{}, parked: map[clocks.ID]parkedClock{},
	}
	t.Holders = holders.New(holders.Config[*uses.Holder]{
		Setting: config.Setting, Relation: "a use", Holds: uses.MayHold, GroupMayHold: uses.GroupMayHold, Parts: uses.Parts,
		Selector: func(*decide.Resource) string { return "" }, Reduce: t.reduce, Replace: t.replace, Resumed: t.Resume, Stopped: t.stop,
	})
	return t
}

func (t *Tracker) reduce(resource *decide.Resource, read source.Item) (*uses.Holder, bool) {
	holder := uses.Read(resource, read.Meta, read.Body)
	t.mu.RLock()
	crowded := holder.Len() > 0 && t.refsIn[read.Meta.Namespace] > maxRefsInNamespace
	t.mu.RUnlock()
	if crowded || holder.Len() > uses.MaxRefs {
		holder = holder.Widened(t.config.Snapshots.Load().NamespaceNames())
	}
	return holder, holder.Len() > 0
}

func (t *Tracker) replace(old, next *uses.Holder) {
	t.edit(func(now time.Time) (changed []decide.Key) {
		namespace := cmp.Or(next, old).Key().Namespace()
		if t.refsIn[namespace] += next.Len() - old.Len(); t.refsIn[namespace] == 0 {
			delete(t.refsIn, namespace)
		}
		for _, ref := range t.index.Replace(old, next) {
			t.eachNamedBy(ref, func(c *candidate) {
				if t.review(c, now) {
					changed = append(changed, c.key)
				}
			})
		}
		return changed
	})
}

// edit runs change under the lock, and then reports the keys that it returns.
func (t *Tracker) edit(change func(now time.Time) []decide.Key) {
	t.mu.Lock()
	changed := change(t.config.Now())
	t.mu.Unlock()
	if len(changed) > 0 {
		t.config.Changed(changed)
	}
}

// eachNamedBy visits at least the candidates whose use the reference bears on. The lock is held.
func (t *Tracker) eachNamedBy(ref uses.Ref, visit func(*candidate)) {
	chain := func(c *candidate) {
		for ; c != nil; c = c.next {
			visit(c)
		}
	}
	in := func(byName map[uses.Digest]*candidate) {
		if name, single := ref.Name(); single {
			chain(byName[name])
			return
		}
		for _, first := range byName {
			chain(first)
		}
	}
	if ref.Namespace != uses.Anywhere {
		in(t.candidates[ref.Namespace])
		return
	}
	for _, byName := range t.candidates {
		in(byName)
	}
}

func (t *Tracker) each(visit func(*candidate)) { t.eachNamedBy(uses.Everything(), visit) }

func (t *Tracker) find(key decide.Key) *candidate {
	found := t.candidates[uses.DigestOf(key.Namespace())][uses.DigestOf(key.Name())]
	for found != nil && found.key != key {
		found = found.next
	}
	return found
}

// Track follows each change to an object's records. rules are those with decide.FromUnused that apply to it, and stands
// reports whether an earlier one is still in force. It reports whether a clock has started or stopped.
func (t *Tracker) Track(key decide.Key, record *decide.Record, rules []*decide.Rule, stands func(*decide.Rule) bool) (changed bool) {
	var id clocks.ID
	if record != nil {
		id = clocks.IDOf(record.UID())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.find(key)
	if c != nil && (len(rules) == 0 || c.id != id) {
		if changed = c.since != 0; changed && !stands(c.rule) { // its policy has been edited, and may take it again
			t.parked[c.id] = parkedClock{c.since, t.Holders.SeenUntil()}
		}
		t.remove(c)
		c = nil
	}
	if len(rules) == 0 {
		return changed
	} else if c == nil {
		c = &candidate{key: key, id: id}
		namespace, name := uses.DigestOf(key.Namespace()), uses.DigestOf(key.Name())
		c.next = t.candidates[namespace][name]
		nested.Put(t.candidates, namespace, name, c)
	}
	c.key, c.rule = record.Key(), slices.MinFunc(rules, func(a, b *decide.Rule) int { return cmp.Compare(a.After, b.After) })
	return t.review(c, t.config.Now()) || changed
}

// Forget is for an object that is in use by its own metadata.
func (t *Tracker) Forget(record *decide.Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.parked) > 0 {
		delete(t.parked, clocks.IDOf(record.UID()))
	}
}

func (t *Tracker) remove(c *candidate) {
	namespace, name := uses.DigestOf(c.key.Namespace()), uses.DigestOf(c.key.Name())
	first := t.candidates[namespace][name]
	link := &first
	for *link != c {
		link = &(*link).next
	}
	if *link = c.next; first == nil {
		nested.Delete(t.candidates, namespace, name)
	} else {
		t.candidates[namespace][name] = first
	}
}

// Since returns when the object came to be unused, or why it is not known to be.
func (t *Tracker) Since(record *decide.Record) (time.Time, decide.Veto) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	switch c := t.find(record.Key()); {
	case !t.known || c == nil:
		return time.Time{}, decide.Veto{Reason: decide.Unknown, Detail: "its uses are still being read", Transient: true}
	case c.since == 0:
		return time.Time{}, decide.Veto{Reason: decide.InUse, Detail: t.index.Users(c.key)}
	default:
		// A namesake that has replaced the object is younger than this, and counts from its creation.
		return time.Unix(c.since, 0), decide.Veto{}
	}
}
