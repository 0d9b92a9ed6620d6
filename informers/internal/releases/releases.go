// Package releases reads what a Helm release that is due consists of: its records, and the objects of its manifest that
// are still its own. No watch shows that, so it reads again before each DELETE. It knows nothing of rules.
package releases

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
	"github.com/kube-lapse/lapse/informers/internal/fresh"
	"github.com/kube-lapse/lapse/informers/internal/related"
	"github.com/kube-lapse/lapse/informers/internal/snapshot"
	"github.com/kube-lapse/lapse/informers/internal/source"
)

const (
	// A reading serves the DELETEs of lifeShare times as long as it took, within these bounds. A precondition covers only
	// its own part, so maxLife is how long the others can go on after one has been protected.
	lifeShare        = 4
	minLife, maxLife = time.Second, 3 * time.Second
	failureRecheck   = 5 * time.Second
)

// Config is what a Set needs.
type Config struct {
	Sources   *source.Client
	Snapshots *snapshot.Store
	Relations *related.Relations
	Scope     decide.Scope
	Guards    *decide.Guards
	// Tracked reports whether a release still has a record. It must not call the Set.
	Tracked func(decide.Key) bool
	// ReviewSoon asks for discovery.
	ReviewSoon func()
	Clock      clock.PassiveClock
}

// Set holds the last reading of each release. It is safe for concurrent use, but the calls that read or change one
// release must come one at a time.
type Set struct {
	config Config
	// large is the one place for unpacking a record that takes much memory.
	large    chan struct{}
	editRole *fresh.Cache[struct{}, []rbacv1.PolicyRule]

	mu       sync.RWMutex
	readings map[decide.Key]*reading
	purgeAt  int // the number of readings at which those of releases that are gone are dropped
	// supposed is nil in the controller.
	supposed map[decide.Key]*decide.Record
}

// reading is that of one version of a release. It is immutable once it is stored.
type reading struct {
	decide.Release
	top *metav1.ObjectMeta
	// contents is nil until the record has been unpacked, and damage is set if it cannot be.
	contents  *helm.Contents
	damage    error
	goodUntil time.Time
}

// New returns a Set that has read nothing.
func New(config Config) *Set {
	return &Set{config: config, large: make(chan struct{}, 1), editRole: fresh.New[struct{}, []rbacv1.PolicyRule](config.Clock), readings: map[decide.Key]*reading{}}
}

// Get is decide.Lookup.Release.
func (s *Set) Get(release *decide.Record) *decide.Release {
	if known := s.readingOf(release); known != nil {
		return &known.Release
	}
	return nil
}

func (s *Set) readingOf(release *decide.Record) *reading {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if known := s.readings[release.Key()]; known != nil && known.UID == release.UID() && known.Version == release.Version() {
		return known
	}
	return nil
}

func (s *Set) store(release *decide.Record, next *reading) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readings[release.Key()] = s.asSupposedLocked(next); len(s.readings) > s.purgeAt {
		maps.DeleteFunc(s.readings, func(key decide.Key, _ *reading) bool { return key != release.Key() && !s.config.Tracked(key) })
		s.purgeAt = 2 * len(s.readings)
	}
}

// Suppose is for a single look. It has a member or a record of any release count as that, whatever the cluster says.
func (s *Set) Suppose(part *decide.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.supposed == nil {
		s.supposed = map[decide.Key]*decide.Record{}
	}
	s.supposed[part.Key()] = part
	for key, known := range s.readings {
		s.readings[key] = s.asSupposedLocked(known)
	}
}

func (s *Set) asSupposedLocked(known *reading) *reading {
	if s.supposed == nil {
		return known
	}
	next := *known
	next.Members, next.Records = slices.Clone(known.Members), slices.Clone(known.Records)
	for _, parts := range [][]decide.Part{next.Members, next.Records} {
		for i, part := range parts {
			if record := s.supposed[part.Key]; record != nil && part.Record != nil {
				parts[i].Record = record
			}
		}
	}
	return &next
}

// change stores a changed copy of the release's reading, if it has one.
func (s *Set) change(release *decide.Record, change func(*reading)) {
	if known := s.readingOf(release); known != nil {
		next := *known
		next.Members, next.Records, next.Left = slices.Clone(known.Members), slices.Clone(known.Records), slices.Clone(known.Left)
		change(&next)
		s.store(release, &next)
	}
}

// Refresh comes before each DELETE. It makes sure that the release has no newer revision, and reads again what the
// guards know by no watch of the part that is next.
func (s *Set) Refresh(ctx context.Context, release *decide.Record) {
	known := s.readingOf(release)
	if known == nil || !s.config.Clock.Now().Before(known.goodUntil) {
		s.Read(ctx, release, nil)
		return
	}
	s.change(release, func(next *reading) {
		if len(next.Members) > 0 && next.Members[0].Record != nil {
			s.config.Relations.Revisit(ctx, next.Members[0].Record)
			s.findUse(ctx, next, &next.Members[0])
		}
		s.checkHead(ctx, release.Key(), next)
	})
}

// Reread follows a conflict over one part.
func (s *Set) Reread(ctx context.Context, release *decide.Record, part decide.Key) {
	known := s.readingOf(release)
	if known == nil {
		return
	}
	i := slices.IndexFunc(known.Members, func(member decide.Part) bool { return member.Key == part })
	if i < 0 {
		s.Read(ctx, release, nil)
		return
	}
	s.change(release, func(next *reading) {
		found := s.readMember(ctx, release.Key(), part)
		if next.Members = slices.Delete(next.Members, i, i+1); next.take(found, i) {
			s.findUse(ctx, next, &next.Members[i])
		}
	})
}

// Gone takes out a part, or the lock, that has been deleted.
func (s *Set) Gone(release, part *decide.Record) {
	s.change(release, func(next *reading) {
		same := func(other decide.Part) bool { return other.Key == part.Key() }
		next.Members, next.Records = slices.DeleteFunc(next.Members, same), slices.DeleteFunc(next.Records, same)
		if next.Lock != nil && next.Lock.UID() == part.UID() {
			next.Lock = nil
		}
	})
}

// Forget is for a release that is gone.
func (s *Set) Forget(key decide.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.readings, key)
}
