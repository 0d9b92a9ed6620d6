package restore

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
	"github.com/kube-lapse/lapse/deleter/archive"
)

// release is one on its way back.
type release struct {
	Result
	pieces []*piece
}

func (e Entry) isRelease() bool { return e.Part != "" }

// joinReleases makes one entry of the files of each release. With bodies it reads them all, whatever the query has picked.
func (q Query) joinReleases(ctx context.Context, store *archive.Archive, entries []Entry) (joined []Entry, damaged []error) {
	seen := map[types.UID]bool{}
	for _, entry := range slices.Backward(entries) {
		if !entry.isRelease() {
			joined = append(joined, entry)
			continue
		} else if seen[entry.UID] {
			continue
		}
		var err error
		if seen[entry.UID], entry.Part = true, "all"; q.Bodies || q.Selector != nil {
			err = entry.readParts(ctx, store)
		}
		if err != nil {
			damaged = append(damaged, err)
		} else if top := entry.topRecord(); q.Selector == nil || top != nil && q.Selector.Matches(labels.Set(top.GetLabels())) {
			joined = append(joined, entry)
		}
	}
	slices.Reverse(joined)
	return joined, damaged
}

// readParts puts the latest version of each object first.
func (e *Entry) readParts(ctx context.Context, store *archive.Archive) error {
	keys, err := store.Find(ctx, archive.Query{Namespace: e.Namespace, Resource: e.Resource, Name: e.Name})
	var parts []Entry
	for i := 0; i < len(keys) && err == nil; i++ {
		if strings.Contains(keys[i], "@"+string(e.UID)) {
			var part Entry
			part.Deletion, err = store.Read(ctx, keys[i], func(content map[string]any) {
				part.Objects = append(part.Objects, &unstructured.Unstructured{Object: content})
			})
			parts = append(parts, part)
		}
	}
	slices.SortFunc(parts, func(a, b Entry) int { return b.Time.Compare(a.Time) })
	e.Objects, e.NotArchived = nil, &archive.Omissions{}
	for _, part := range parts {
		e.Objects, e.Omitted = append(e.Objects, part.Objects...), e.Omitted && part.Omitted
		e.NotArchived.Add(part.NotArchived)
	}
	return err
}

// topRecord returns nil if the archive has no Secrets.
func (e Entry) topRecord() *unstructured.Unstructured {
	if i := slices.IndexFunc(e.Objects, func(object *unstructured.Unstructured) bool { return helm.ReleaseUID(object.GetUID()) == e.UID }); i >= 0 {
		return e.Objects[i]
	}
	return nil
}

// judgeRelease returns what is to be reported of the release itself. Unless that is Restored, none of it may come back:
// its records would mix with those of another install.
func (r *restorer) judgeRelease(ctx context.Context, entry Entry) Result {
	result := Result{Resource: entry.Resource, Namespace: entry.Namespace, Name: entry.Name, Outcome: Restored, NotArchived: entry.NotArchived}
	records, err := r.Client.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(entry.Namespace).
		List(ctx, metav1.ListOptions{LabelSelector: helm.Selector + ",name=" + entry.Name})
	if err != nil {
		result.Outcome, result.Detail, result.NotArchived = Failed, fmt.Sprintf("whether it is installed again is not known: %v", err), nil
		return result
	}
	// What lapse has left of this very release, or an earlier try has brought back, can be completed.
	sameRelease := slices.ContainsFunc(records.Items, func(record unstructured.Unstructured) bool { return helm.ReleaseUID(record.GetUID()) == entry.UID })
	otherInstall := slices.ContainsFunc(records.Items, func(record unstructured.Unstructured) bool {
		return record.GetLabels()[decide.RestoredLabel] == "" || !slices.ContainsFunc(entry.Objects, func(archived *unstructured.Unstructured) bool {
			return archived.GetName() == record.GetName() && text(archived, "data", "release") == text(&record, "data", "release")
		})
	})
	switch {
	case otherInstall && !sameRelease:
		result.Outcome, result.Detail, result.NotArchived = Exists, "a release of that name is installed, and is left as it is", nil
	case entry.Omitted && !sameRelease:
		result.Detail = `only its members are back, as lapse ran without --archive-secrets: "helm upgrade --install" with its values takes them over`
	}
	return result
}

// reportRelease follows the results of its pieces.
func (r *restorer) reportRelease(of release) {
	if slices.ContainsFunc(of.pieces, func(p *piece) bool { return p.result.Outcome == Failed || !p.settled }) {
		of.Detail = strings.TrimSuffix("some of its objects are not back; "+of.Detail, "; ")
	}
	r.Report(of.Result)
}
