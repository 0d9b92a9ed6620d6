package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
)

// fold turns the records of Helm's releases into one object for each release, that of its highest revision. It holds
// just the numbers of the revisions, from a list through the watches that follow it. It serves one goroutine.
//
// It applies no selector, since whoever reads a release must test it anyway.
type fold struct {
	revisions map[types.NamespacedName]revisions
	progress  func()
}

// revisions are those of one release, in ascending order.
type revisions []revision

type revision struct {
	number   int32
	lockedAt uint32 // in Unix seconds; 0 unless it is a lock
}

// head returns the number of the highest revision, which is 0 for none, and the time of its lock.
func (all revisions) head() (top revision) {
	for i, each := range all {
		if each.lockedAt == 0 {
			top = each
		} else if i > 0 && each.number == top.number+1 {
			top.lockedAt = each.lockedAt
		}
	}
	return top
}

func (r revision) lockTime() time.Time {
	if r.lockedAt == 0 {
		return time.Time{}
	}
	return time.Unix(int64(r.lockedAt), 0)
}

// note takes a Secret that has changed or gone. isTop says that it is now the record of the highest revision.
func (f *fold) note(secret *metav1.ObjectMeta, gone bool) (release types.NamespacedName, before, after revision, isTop bool) {
	named, _ := helm.RevisionNamed(secret.Name)
	release = types.NamespacedName{Namespace: secret.Namespace, Name: named.Release}
	all := f.revisions[release]
	before = all.head()
	i, known := slices.BinarySearchFunc(all, named.Number, func(r revision, number int32) int { return cmp.Compare(r.number, number) })
	if known {
		all = slices.Delete(all, i, i+1)
	}
	_, isRecord := helm.RevisionOf(secret)
	if isRecord = isRecord && !gone; isRecord {
		if all = slices.Insert(all, i, revision{number: named.Number}); helm.IsLock(secret) {
			all[i].lockedAt = max(1, uint32(secret.CreationTimestamp.Unix()))
		}
	}
	if f.revisions[release] = all; len(all) == 0 {
		delete(f.revisions, release)
	}
	after = all.head()
	return release, before, after, isRecord && after.number == named.Number
}

// OnProgress has a list of releases call the function for each record, since it hands over nothing until the last.
func (s Source) OnProgress(progress func()) {
	if s.fold != nil {
		s.fold.progress = progress
	}
}

func (s Source) records() Source {
	s.fold = nil
	return s
}

func (s Source) listReleases(ctx context.Context, list func(Source, context.Context, string, func(Item)) (string, error), take func(Item)) (string, error) {
	s.fold.revisions = map[types.NamespacedName]revisions{}
	tops := map[types.NamespacedName]*metav1.ObjectMeta{}
	version, err := list(s.records(), ctx, "", func(read Item) {
		if release, _, _, isTop := s.fold.note(read.Meta, false); isTop {
			tops[release] = read.Meta.DeepCopy()
		}
		if s.fold.progress != nil {
			s.fold.progress()
		}
	})
	for release, top := range tops {
		if delete(tops, release); err == nil && ctx.Err() == nil {
			take(Item{Meta: helm.ReleaseOf(top, s.fold.revisions[release].head().lockTime())})
		}
	}
	return version, cmp.Or(err, ctx.Err())
}

// History lists the metadata of a release's records. It is for a Source of releases in one namespace.
func (s Source) History(ctx context.Context, name string) (helm.History, error) {
	if len(validation.IsValidLabelValue(name)) > 0 {
		return helm.History{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	var secrets []*metav1.ObjectMeta
	records := s.JustMetadata()
	records.byLabels += ",name=" + name
	if _, err := records.List(ctx, "", func(read Item) { secrets = append(secrets, read.Meta) }); err != nil {
		return helm.History{}, err
	}
	return helm.HistoryOf(name, secrets), nil
}

func (s Source) getRelease(ctx context.Context, name string) (Item, error) {
	history, err := s.History(ctx, name)
	if err != nil {
		return Item{}, err
	} else if history.Top() == nil {
		return Item{}, apierrors.NewNotFound(decide.ReleasesIn(s.resource).GroupResource(), name)
	}
	return Item{Meta: history.Release()}, nil
}

type releaseStream struct {
	Stream
	ctx    context.Context
	source Source
}

func (s Source) watchReleases(ctx context.Context, options metav1.ListOptions) (Stream, error) {
	records, err := s.records().Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	return releaseStream{records, ctx, s}, nil
}

// Next gives a bookmark for a change that leaves its release as it was.
func (s releaseStream) Next() (Event, error) {
	event, err := s.Stream.Next()
	if err != nil || event.Type == apiwatch.Bookmark {
		return event, err
	}
	release, before, after, isTop := s.source.fold.note(event.Meta, event.Type == apiwatch.Deleted)
	folded := Event{Type: apiwatch.Bookmark, Item: event.Item, after: event.Version()}
	switch {
	case isTop:
		folded.Type, folded.Meta = apiwatch.Modified, helm.ReleaseOf(event.Meta, after.lockTime())
	case after == before:
	case after.number == 0:
		folded.Type, folded.Meta = apiwatch.Deleted, helm.ReleaseOf(event.Meta, time.Time{})
		folded.Meta.Name = release.Name // its labels may be what has changed
	default: // the lock has come or gone, or a lower revision is now the highest
		name := helm.Revision{Release: release.Name, Number: after.number}.RecordName()
		top, err := s.source.JustMetadata().In(release.Namespace).GetByList(s.ctx, name)
		if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
			break // the event of that is to come
		} else if err != nil {
			return Event{}, fmt.Errorf("cannot read the highest revision of a release: %v", err) //nolint:errorlint // the watch must not go on from before the event
		}
		if _, isRecord := helm.RevisionOf(top.Meta); isRecord {
			folded.Type, folded.Meta = apiwatch.Modified, helm.ReleaseOf(top.Meta, after.lockTime())
		}
	}
	return folded, nil
}
