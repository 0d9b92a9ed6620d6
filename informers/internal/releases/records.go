package releases

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
	"github.com/kube-lapse/lapse/informers/internal/access"
)

var errChanged = errors.New("it has just changed")

// doubt is the veto for a read that has failed.
func doubt(err error) decide.Veto {
	if errors.Is(err, errChanged) { // the watch is about to bring that
		return decide.Veto{Reason: decide.Unknown, Detail: err.Error(), Transient: true, Recheck: failureRecheck}
	}
	return decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf("its records cannot be read: %.512v", err), Recheck: failureRecheck}
}

// Read replaces the release's reading. It unpacks the record only if that is still the version that the caller has, and
// only once. amend, unless nil, changes the metadata of each record.
func (s *Set) Read(ctx context.Context, release *decide.Record, amend func(*metav1.ObjectMeta)) {
	key, began := release.Key(), s.config.Clock.Now()
	next := &reading{Release: decide.Release{UID: release.UID(), Version: release.Version()}}
	if known := s.readingOf(release); known != nil {
		next.contents, next.damage = known.contents, known.damage
	}
	defer s.store(release, next)
	history, err := s.readRecord(ctx, key, next)
	switch {
	case err != nil:
		next.Veto = doubt(err)
	case next.damage != nil:
		next.Veto = decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf(`its record %s is refused, since %v: remove the release with "helm uninstall"`, next.top.Name, next.damage)}
	case helm.IsSuperseded(next.top): // neither its TTL nor its manifest is that of what runs
		next.Veto = decide.Veto{Reason: decide.Unknown, Detail: fmt.Sprintf(
			`its highest record %s is superseded, so a later one is missing: deploy it again, or remove it with "helm uninstall"`, next.top.Name)}
	case next.contents.Namespace != key.Namespace():
		next.Veto = decide.Veto{Reason: decide.ForeignOwner, Detail: "it is stored outside its own namespace, as by Flux or by a copy, so it is left to whoever did that"}
	default:
		next.DeleteHook = next.contents.DeleteHook
		s.addRecords(key, next, history, amend)
		s.addMembers(ctx, release, next)
		if took := s.config.Clock.Since(began); took > minLife {
			s.checkHead(ctx, key, next)
		}
		if next.Veto.Reason == "" {
			next.goodUntil = s.config.Clock.Now().Add(min(maxLife, max(minLife, lifeShare*s.config.Clock.Since(began))))
		}
	}
}

func (s *Set) readRecord(ctx context.Context, key decide.Key, into *reading) (helm.History, error) {
	history, err := s.config.Sources.Metadata(key.Area()).History(ctx, key.Name())
	if into.top = history.Top(); err != nil {
		return history, err
	} else if !into.isOf(into.top) {
		return history, errChanged
	} else if into.contents != nil || into.damage != nil {
		return history, nil //nolint:nilerr // the damage is what an earlier read of this record found
	}
	data, err := s.data(ctx, key, into)
	if err != nil {
		return history, err
	}
	into.contents, into.damage = within(ctx, s, func(limits helm.Limits) (*helm.Contents, error) { return helm.Read(into.top, data, limits) })
	if ctx.Err() != nil {
		into.contents, into.damage = nil, nil
	}
	return history, ctx.Err()
}

// isOf reports whether the record, which may be nil, is the one that the reading is for.
func (r *reading) isOf(top *metav1.ObjectMeta) bool {
	return top != nil && helm.ReleaseUID(top.UID) == r.UID && top.ResourceVersion == r.Version
}

// fetch returns no metadata for a record that does not exist.
func (s *Set) fetch(ctx context.Context, release decide.Key, name string, body bool) (*metav1.ObjectMeta, map[string]any, error) {
	where := release.Area().Stored()
	read, err := s.config.Sources.Of(where, body).Fetch(ctx, name, s.config.Snapshots.Load().Verbs(where))
	if access.Gone(err, name) {
		return nil, nil, nil
	}
	return read.Meta, read.Body, err
}

func (s *Set) data(ctx context.Context, key decide.Key, of *reading) (string, error) {
	top, body, err := s.fetch(ctx, key, of.top.Name, true)
	if err == nil && !of.isOf(top) {
		err = errChanged
	}
	data, _, _ := unstructured.NestedString(body, "data", "release")
	return data, err
}

// within lets ordinary records pass those that wait to be unpacked within the largest limits.
func within[T any](ctx context.Context, s *Set, unpack func(helm.Limits) (*T, error)) (*T, error) {
	if result, err := unpack(helm.Ordinary()); !errors.Is(err, helm.ErrTooLarge) {
		return result, err
	}
	select {
	case s.large <- struct{}{}:
		defer func() { <-s.large }()
		return unpack(helm.Largest())
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Set) addRecords(key decide.Key, into *reading, history helm.History, amend func(*metav1.ObjectMeta)) {
	secrets := key.Resource.Stored()
	for _, meta := range history.Records {
		if amend != nil {
			amend(meta)
		}
		if record := s.config.Guards.Record(secrets, meta); meta.DeletionTimestamp == nil {
			into.Records = append(into.Records, decide.Part{Key: record.Key(), Record: record})
		}
	}
	into.Lock = s.lockOf(key, history.Lock)
}

// lockOf returns nil for a lock that is nil, or that lapse must not or need not delete.
func (s *Set) lockOf(release decide.Key, lock *metav1.ObjectMeta) *decide.Record {
	if lock == nil || lock.DeletionTimestamp != nil {
		return nil
	} else if record := s.config.Guards.Record(release.Resource.Stored(), lock); !record.Protected() {
		return record
	}
	return nil
}

// checkHead costs two requests by name, where a list would have the API server go through all the namespace's Secrets.
// Helm makes no revision but the one after the last.
func (s *Set) checkHead(ctx context.Context, key decide.Key, into *reading) {
	revision, _ := helm.RevisionOf(into.top)
	top, _, err := s.fetch(ctx, key, into.top.Name, false)
	var after *metav1.ObjectMeta
	if into.Lock = nil; err == nil {
		after, _, err = s.fetch(ctx, key, revision.Next().RecordName(), false)
	}
	if after != nil && helm.IsLock(after) {
		into.Lock = s.lockOf(key, after)
		after, _, err = s.fetch(ctx, key, revision.Next().Next().RecordName(), false) // a rollback heeds no lock
	}
	if after != nil {
		if _, isRecord := helm.RevisionOf(after); !isRecord { // then Helm cannot make that revision either
			after = nil
		}
	}
	if err == nil && (after != nil || !into.isOf(top)) {
		err = errChanged
	}
	if err != nil {
		into.Veto, into.goodUntil = doubt(err), s.config.Clock.Now()
	}
}

// NewLock returns the Secret whose creation locks a release that has been read.
func (s *Set) NewLock(ctx context.Context, release *decide.Record) (*corev1.Secret, error) {
	known := s.readingOf(release)
	if known == nil || known.top == nil {
		return nil, errChanged
	}
	data, err := s.data(ctx, release.Key(), known)
	if err != nil {
		return nil, err
	}
	return within(ctx, s, func(limits helm.Limits) (*corev1.Secret, error) {
		return helm.Lock(known.top, data, limits, s.config.Clock.Now())
	})
}

// FindLock returns that of a release, or nil. It unpacks nothing.
func (s *Set) FindLock(ctx context.Context, release decide.Key) (*decide.Record, error) {
	history, err := s.config.Sources.Metadata(release.Area()).History(ctx, release.Name())
	return s.lockOf(release, history.Lock), err
}
