package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"

	"github.com/kube-lapse/lapse/decide"
)

// fieldManager is known to the chart's admission policies.
const fieldManager = "lapse-restore"

// Config is what Restore needs.
type Config struct {
	Client dynamic.Interface
	Mapper meta.RESTMapper
	// Mark is the value of decide.RestoredLabel on each object that is given a protection.
	Mark string
	// DryRun has the API server judge each object whose Namespace exists, and store none.
	DryRun bool
	// Begin hears how many results there will be, and Report of each.
	Begin  func(total int)
	Report func(Result)
}

// NewMark returns a value for Config.Mark.
func NewMark() string { return time.Now().UTC().Format("20060102-150405-") + rand.String(4) }

// piece is an object on its way back.
type piece struct {
	*unstructured.Unstructured
	asked  bool // as opposed to one that went along with another
	result Result
	notes  []string
	client dynamic.ResourceInterface
	// made is the object that now stands for it. It is nil if there is none, and in a dry run.
	made *unstructured.Unstructured
	// settled is set once it has had its last try. dependents are those that were made before that.
	settled, reported bool
	dependents        []*piece
}

func (p *piece) note(format string, values ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, values...))
}

type restorer struct {
	Config
	byUID map[types.UID]*piece
	// ours holds the Namespaces that this restore has made, whose protection covers their contents.
	ours map[string]bool
	// gone holds the owners that were looked for in vain.
	gone map[types.UID]bool
}

// Restore creates the latest version of each object of the entries, which come oldest first. It changes an object that
// exists only in a Namespace that it has made itself.
func Restore(ctx context.Context, config Config, entries []Entry) {
	r := &restorer{Config: config, byUID: map[types.UID]*piece{}, ours: map[string]bool{}, gone: map[types.UID]bool{}}
	pieces, omitted, releases := r.gather(ctx, entries)
	r.Begin(len(pieces) + len(omitted) + len(releases))
	for _, entry := range omitted {
		r.Report(Result{
			Resource: entry.Resource, Namespace: entry.Namespace, Name: entry.Name, NotArchived: entry.NotArchived,
			Outcome: Failed, Detail: "only its deletion was recorded, as lapse ran without --archive-secrets",
		})
	}
	var refused []*piece
	for stage, members := range inStages(pieces, r.byUID) {
		members = r.tryEach(ctx, members, asItWas)
		if stage == serviceStage { // a new port must not be one that another is about to ask for
			members = r.tryEach(ctx, members, adapting)
		}
		refused = append(refused, members...)
	}
	r.tryEach(ctx, refused, lastTry) // what came later may be what they lacked
	for _, p := range pieces {
		if p.made != nil { // after an interrupt, its owner has not come
			r.finish(context.WithoutCancel(ctx), p)
		}
	}
	for _, each := range releases {
		r.reportRelease(each)
	}
}

func (r *restorer) gather(ctx context.Context, entries []Entry) (pieces []*piece, omitted []Entry, releases []release) {
	seen, taken := map[string]bool{}, map[string]bool{}
	for _, entry := range slices.Backward(entries) {
		if seen[entry.String()] {
			continue
		}
		if seen[entry.String()] = true; entry.isRelease() {
			if releases = append(releases, release{Result: r.judgeRelease(ctx, entry)}); releases[len(releases)-1].Outcome != Restored {
				continue
			}
		} else if entry.Omitted {
			omitted = append(omitted, entry)
		}
		others, before := contentsOf(entry), len(pieces)
		for i, object := range entry.Objects {
			name, asked := nameOf(kindOf(object), object), i == 0 && !entry.Omitted && !entry.isRelease()
			if taken[name] || !asked && (others.leavesOut(object) || r.isRevisionOfAnother(ctx, object)) {
				continue
			}
			p := &piece{Unstructured: object, asked: asked, result: Result{Resource: kindOf(object), Namespace: object.GetNamespace(), Name: object.GetName()}}
			if taken[name], r.byUID[object.GetUID()], pieces = true, p, append(pieces, p); p.asked {
				p.result.NotArchived = entry.NotArchived
			}
		}
		if entry.isRelease() {
			releases[len(releases)-1].pieces = slices.Clone(pieces[before:])
		}
	}
	return pieces, omitted, releases
}

// try says how far a try may go.
type try int

const (
	asItWas try = iota
	adapting
	lastTry
)

// tryEach returns the pieces that were refused.
func (r *restorer) tryEach(ctx context.Context, pieces []*piece, how try) (refused []*piece) {
	for _, p := range pieces {
		if ctx.Err() != nil {
			break
		}
		err := r.create(ctx, p, how)
		if apierrors.IsAlreadyExists(err) {
			err = r.meet(ctx, p)
		}
		if err != nil && how != lastTry {
			refused = append(refused, p)
			continue
		} else if err != nil {
			p.result.Outcome, p.result.Protected, p.notes = Failed, false, []string{explain(err, p)}
		}
		r.settle(ctx, p)
	}
	return refused
}

// settle finishes the piece and those that were made before it, as far as their owners have all had their turn.
func (r *restorer) settle(ctx context.Context, p *piece) {
	p.settled = true
	for _, each := range append(p.dependents, p) {
		owners := each.GetOwnerReferences()
		if i := slices.IndexFunc(owners, r.isToCome); i >= 0 && each.made != nil {
			r.byUID[owners[i].UID].dependents = append(r.byUID[owners[i].UID].dependents, each)
		} else {
			r.finish(ctx, each)
		}
	}
}

func (r *restorer) isToCome(owner metav1.OwnerReference) bool {
	return r.byUID[owner.UID] != nil && !r.byUID[owner.UID].settled
}

func (r *restorer) finish(ctx context.Context, p *piece) {
	if p.reported {
		return
	}
	if p.reported = true; p.made != nil && p.result.Outcome == Restored {
		r.restoreOwners(ctx, p)
		restoreManagers(ctx, p, r.byUID)
	}
	p.result.Detail = strings.Join(p.notes, "; ")
	r.Report(p.result)
}

func explain(err error, p *piece) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == namespaces {
		return fmt.Sprintf("its Namespace is gone: restore or create namespace/%s first", p.GetNamespace())
	} else if meta.IsNoMatchError(err) {
		return fmt.Sprintf("the cluster no longer serves the %s of %s: install its CRD first", p.GetKind(), p.GetAPIVersion())
	}
	return err.Error()
}

func (r *restorer) clientFor(kind schema.GroupVersionKind, namespace string) (dynamic.ResourceInterface, schema.GroupResource, error) {
	mapping, err := r.Mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, schema.GroupResource{}, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		namespace = ""
	}
	return r.Client.Resource(mapping.Resource).Namespace(namespace), mapping.Resource.GroupResource(), nil
}

// draft returns the object as it is to be sent.
func (r *restorer) draft(ctx context.Context, p *piece) *unstructured.Unstructured {
	object := p.DeepCopy()
	p.notes = nil
	if note := r.prepare(ctx, object); note != "" {
		p.note("%s", note)
	}
	r.detach(ctx, p, object)
	object.SetOwnerReferences(r.livingOwners(ctx, p))
	unstructured.RemoveNestedField(object.Object, "metadata", "labels", decide.RestoredLabel)
	if p.result.Protected = !r.ours[p.GetNamespace()]; p.result.Protected {
		for _, place := range []string{"labels", "annotations"} { // the end of an earlier protection would end this one
			unstructured.RemoveNestedField(object.Object, "metadata", place, decide.ProtectUntilAnnotation)
		}
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{decide.ProtectLabel: "true", decide.RestoredLabel: r.Mark}))
	}
	return object
}

func (r *restorer) create(ctx context.Context, p *piece, how try) (err error) {
	var resource schema.GroupResource
	if p.client, resource, err = r.clientFor(p.GroupVersionKind(), p.GetNamespace()); err != nil {
		return err
	}
	object, options := r.draft(ctx, p), metav1.CreateOptions{FieldManager: fieldManager}
	if p.result.Resource, p.result.Outcome = resource.String(), Restored; r.DryRun {
		if options.DryRun = []string{metav1.DryRunAll}; r.ours[p.GetNamespace()] {
			return nil // the API server judges nothing in a Namespace that is not there
		}
	}
	made, err := p.client.Create(ctx, object, options)
	for how != asItWas && kindOf(object) == "Service" && giveUpRefused(p, object, err) {
		made, err = p.client.Create(ctx, object, options)
	}
	if err != nil {
		return err
	}
	if kindOf(object) == "Namespace" {
		r.ours[p.GetName()] = true
	}
	if !r.DryRun {
		p.made = made
		restoreStatus(ctx, p)
		undoDefaults(ctx, p)
		r.awaitEffect(ctx, p)
	}
	return nil
}
