package restore

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/deleter/archive"
)

// Outcome is what became of an object.
type Outcome string

// Present is for one of a Namespace's contents that is there already, and Exists for an object that was asked for.
const (
	Restored Outcome = "restored"
	Present  Outcome = "present"
	Exists   Outcome = "exists"
	Failed   Outcome = "failed"
)

// Result concerns one object.
type Result struct {
	Resource  string  `json:"resource"`
	Namespace string  `json:"namespace,omitempty"`
	Name      string  `json:"name"`
	Outcome   Outcome `json:"outcome"`
	Detail    string  `json:"detail,omitempty"`
	// NotArchived is what went with a Namespace and cannot come back, if its entry says so.
	NotArchived *archive.Omissions `json:"notArchived,omitempty"`
}

// Gaps says what the entry of a Namespace lacks.
func (r Result) Gaps() (gaps []string) {
	if r.Resource != namespaces {
		return nil
	}
	subject := "the archive of the Namespace " + r.Name
	if r.NotArchived == nil {
		return []string{subject + " does not say what it lacks: that is its Secrets, unless lapse ran with --archive-secrets, and all that lapse could not list"}
	}
	if secrets := r.NotArchived.Secrets; len(secrets) > 0 {
		gaps = append(gaps, subject+" lacks these, as lapse ran without --archive-secrets: secrets/"+strings.Join(secrets, ", secrets/"))
	}
	if resources := r.NotArchived.Resources; len(resources) > 0 {
		gaps = append(gaps, subject+" lacks any objects of these resources, which lapse could not list: "+strings.Join(resources, ", "))
	}
	return gaps
}

// Config is what Restore needs.
type Config struct {
	Client dynamic.Interface
	Mapper meta.RESTMapper
	Report func(Result)
}

// piece is an object on its way back.
type piece struct {
	*unstructured.Unstructured
	asked       bool // as opposed to one of a Namespace's contents
	started     bool
	notArchived *archive.Omissions
}

type restorer struct {
	Config
	byUID   map[types.UID]*piece
	newUIDs map[types.UID]types.UID
	// covered holds the Namespaces that were restored, whose protection covers their contents.
	covered map[string]bool
}

// Restore creates the latest version of each object of the entries, which come oldest first. It never changes an
// object that exists.
func Restore(ctx context.Context, config Config, entries []Entry) {
	r := &restorer{Config: config, byUID: map[types.UID]*piece{}, newUIDs: map[types.UID]types.UID{}, covered: map[string]bool{}}
	var pieces []*piece
	seen, taken := map[string]bool{}, map[string]bool{}
	for _, entry := range slices.Backward(entries) {
		if seen[entry.String()] {
			continue
		}
		if seen[entry.String()] = true; entry.Omitted {
			r.Report(Result{Resource: entry.Resource, Namespace: entry.Namespace, Name: entry.Name, Outcome: Failed, Detail: "only its deletion was recorded, as lapse ran without --archive-secrets"})
		}
		for i, object := range entry.Objects {
			if name := path.Join(kindOf(object), object.GetNamespace(), object.GetName()); !taken[name] && (i == 0 || !comesBackByItself(object)) {
				taken[name], r.byUID[object.GetUID()] = true, &piece{Unstructured: object, asked: i == 0}
				if pieces = append(pieces, r.byUID[object.GetUID()]); i == 0 {
					r.byUID[object.GetUID()].notArchived = entry.NotArchived
				}
			}
		}
	}
	slices.SortStableFunc(pieces, func(a, b *piece) int { return rank(a) - rank(b) })
	for _, each := range pieces {
		r.restore(ctx, each)
	}
}

// rank puts first what Pods need in order to be admitted or to start as they did.
func rank(p *piece) int {
	first := []string{
		"Namespace", "CustomResourceDefinition.apiextensions.k8s.io", "ServiceAccount", "LimitRange", "NetworkPolicy.networking.k8s.io",
		"Secret", "ConfigMap", "PersistentVolume", "PersistentVolumeClaim", "Role.rbac.authorization.k8s.io", "RoleBinding.rbac.authorization.k8s.io", "Service",
	}
	switch kind := kindOf(p.Unstructured); {
	case slices.Contains(first, kind):
		return slices.Index(first, kind)
	case kind == "ResourceQuota": // it refuses everything until its status is worked out
		return len(first) + 1
	default:
		return len(first)
	}
}

// restore sees to the piece's owners first.
func (r *restorer) restore(ctx context.Context, p *piece) {
	if p.started || ctx.Err() != nil {
		return
	}
	p.started = true
	for _, owner := range p.GetOwnerReferences() {
		if first := r.byUID[owner.UID]; first != nil {
			r.restore(ctx, first)
		}
	}
	result := Result{Resource: kindOf(p.Unstructured), Namespace: p.GetNamespace(), Name: p.GetName(), Outcome: Restored, NotArchived: p.notArchived}
	client, resource, err := r.clientFor(p.GroupVersionKind(), p.GetNamespace())
	if err == nil {
		result.Resource = resource.String()
		result.Detail, err = r.create(ctx, client, p)
	}
	switch {
	case err == nil:
	case apierrors.IsAlreadyExists(err):
		if result.Outcome, result.Detail = Present, "it is left as it is"; p.asked {
			result.Outcome = Exists
		}
		if current, err := client.Get(ctx, p.GetName(), metav1.GetOptions{}); err == nil && current.GetDeletionTimestamp() != nil {
			result.Outcome, result.Detail = Failed, "it is still being deleted: try again once it is gone"
		}
	default:
		result.Outcome, result.Detail = Failed, explain(err, p)
	}
	r.Report(result)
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

func (r *restorer) create(ctx context.Context, client dynamic.ResourceInterface, p *piece) (note string, err error) {
	object := p.DeepCopy()
	note = r.prepare(ctx, object)
	object.SetOwnerReferences(r.livingOwners(ctx, p))
	if !r.covered[p.GetNamespace()] {
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{decide.ProtectLabel: "true"}))
	}
	options := metav1.CreateOptions{FieldManager: "lapse-restore"}
	created, err := client.Create(ctx, object, options)
	if apierrors.IsInvalid(err) && kindOf(object) == "Service" {
		dropAddresses(object)
		created, err = client.Create(ctx, object, options)
		note = "its address or a node port was taken, so it has new ones"
	}
	if err != nil {
		return "", err
	}
	if r.newUIDs[p.GetUID()] = created.GetUID(); kindOf(object) == "Namespace" {
		r.covered[p.GetName()] = true
	}
	return note, nil
}

// livingOwners leaves out each that is not known to exist, as the garbage collector would delete the object for it.
func (r *restorer) livingOwners(ctx context.Context, p *piece) (living []metav1.OwnerReference) {
	for _, owner := range p.GetOwnerReferences() {
		if uid, restored := r.newUIDs[owner.UID]; restored {
			owner.UID = uid
			living = append(living, owner)
		} else if client, _, err := r.clientFor(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind), p.GetNamespace()); err == nil {
			if current, err := client.Get(ctx, owner.Name, metav1.GetOptions{}); err == nil && current.GetUID() == owner.UID && current.GetDeletionTimestamp() == nil {
				living = append(living, owner)
			}
		}
	}
	return living
}
