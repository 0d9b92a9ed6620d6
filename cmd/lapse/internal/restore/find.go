// Package restore finds objects in an archive, and creates them again.
package restore

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/archive"
)

const (
	concurrentReads = 16
	namespaces      = "namespaces"
)

// Query picks deletions. Each field that is set narrows it.
type Query struct {
	// Namespace also picks the Namespace of that name, and is passed over for a Resource that is cluster-scoped.
	Namespace string
	Resource  *decide.Resource
	Name      string // needs Resource
	// Rule is a rule's name, or the last part of it.
	Rule     string
	Since    time.Time
	Selector labels.Selector
	// Bodies asks for Entry.Objects.
	Bodies bool
	// Begin hears how many entries are to be read, and Read of each. Both may be nil.
	Begin func(total int)
	Read  func()
}

// Entry is one deletion.
type Entry struct {
	archive.Deletion
	// With names the Namespace, if the object was archived as part of one. The rule and the times are then the Namespace's.
	With string `json:"withNamespace,omitempty"`
	// Objects are the one that was deleted, unless it is Omitted, and then what went with it.
	Objects []*unstructured.Unstructured `json:"-"`

	key string
}

func (e Entry) String() string { return e.Resource + " " + path.Join(e.Namespace, e.Name) }

// Find returns the entries, oldest first, and an error for each that cannot be read. With Bodies it leaves out the other
// entries of such a name, since an older version must not pass for the last.
func Find(ctx context.Context, store *archive.Archive, query Query) (entries []Entry, damaged []error, err error) {
	own := archive.Query{Namespace: query.Namespace, Name: query.Name, Since: query.Since}
	if query.Resource != nil {
		if own.Resource = query.Resource.String(); !query.Resource.Namespaced {
			own.Namespace = ""
		}
	}
	keys, err := store.Find(ctx, own)
	if err == nil && own.Namespace != "" {
		var more []string
		more, err = store.Find(ctx, archive.Query{Resource: namespaces, Name: own.Namespace, Since: query.Since})
		keys = append(keys, more...)
	}
	if err != nil {
		return nil, nil, err
	}
	if query.Begin != nil {
		query.Begin(len(keys))
	}
	doubtful := map[string]bool{}
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(concurrentReads)
	for _, key := range keys {
		reads.Go(func() error {
			entry, picked, err := query.read(ctx, store, key)
			mu.Lock()
			defer mu.Unlock()
			if err != nil && !errors.Is(err, archive.ErrGone) {
				damaged, doubtful[archive.Subject(key)] = append(damaged, err), query.Bodies
			} else if entry.key = key; picked {
				entries = append(entries, entry)
			}
			return nil
		})
	}
	_ = reads.Wait() // failures are in damaged
	entries = slices.DeleteFunc(entries, func(entry Entry) bool { return doubtful[archive.Subject(entry.key)] })
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(a.Time.Compare(b.Time), strings.Compare(a.String(), b.String())) })
	entries, incomplete := query.joinReleases(ctx, store, entries)
	return entries, append(damaged, incomplete...), context.Cause(ctx)
}

func (q Query) read(ctx context.Context, store *archive.Archive, key string) (entry Entry, picked bool, err error) {
	if q.Read != nil {
		q.Read()
	}
	if entry.Deletion, err = store.Read(ctx, key, nil); err != nil {
		return entry, false, err
	}
	within := q.Name != "" && q.Resource.Namespaced && entry.Resource == namespaces
	if entry.Time.Before(q.Since) || q.Rule != "" && !strings.EqualFold(q.Rule, entry.Rule) && q.Rule != path.Base(entry.Rule) ||
		q.Resource != nil && entry.Resource != q.Resource.String() && !within {
		return entry, false, nil
	}
	if !q.Bodies && !within && q.Selector == nil || entry.isRelease() {
		return entry, true, nil
	}
	entry.Deletion, err = store.Read(ctx, key, func(content map[string]any) {
		object := &unstructured.Unstructured{Object: content}
		if kind := object.GroupVersionKind(); !within || kind.Group == q.Resource.Group && kind.Kind == q.Resource.Kind && object.GetName() == q.Name {
			entry.Objects = append(entry.Objects, object)
		}
	})
	if err != nil || len(entry.Objects) == 0 || entry.Omitted {
		return entry, err == nil && !within && q.Selector == nil, err
	}
	if within {
		entry.NotArchived = nil
		entry.With, entry.Resource, entry.Namespace, entry.Name, entry.UID = entry.Name, q.Resource.String(), entry.Name, q.Name, entry.Objects[0].GetUID()
	}
	return entry, q.Selector == nil || q.Selector.Matches(labels.Set(entry.Objects[0].GetLabels())), nil
}
