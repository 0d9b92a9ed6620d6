package decide

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kube-lapse/lapse/decide/helm"
)

// The keys that lapse reads on an object.
const (
	TTLLabel     = "cleanup.kyverno.io/ttl"
	ProtectLabel = "lapse.dev/protect"
	// ProtectUntilAnnotation ends the label's protection, and ProtectReasonAnnotation says what that is for.
	ProtectUntilAnnotation  = "lapse.dev/protect-until"
	ProtectReasonAnnotation = "lapse.dev/protect-reason"
	// NotifyAnnotation names the channel of a Namespace.
	NotifyAnnotation = "lapse.dev/notify"
	// RestoredLabel names the restore that has protected the object.
	RestoredLabel         = "lapse.dev/restored"
	RenewedAtAnnotation   = "lapse.dev/renewed-at"
	PropagationAnnotation = "cleanup.kyverno.io/propagation-policy"
)

// Record reduces an object's metadata to what verdicts need. It never fails: what it cannot read keeps the object.
func (g *Guards) Record(resource *Resource, object *metav1.ObjectMeta) *Record {
	packed, pathEnd, layout := pack(object)
	created := object.CreationTimestamp.Unix()
	record := &Record{packed: packed, pathEnd: pathEnd, created: uint32(created)}

	controller := metav1.GetControllerOfNoCopy(object)
	shared := traits{
		resource:     resource,
		layout:       layout,
		createdUpper: int32(created >> 32),
		inherited:    resource.InheritsLabels(controller != nil),
		finalizer:    FinalizerPropagation(object),
		helmRecord:   isHelmRecord(resource, object),
		helmMember:   helm.Owner(object).Name != "",
		foreignOwner: g.foreignOwner(object.OwnerReferences),
	}
	if text, ok := object.Labels[TTLLabel]; ok {
		shared.ttlText, shared.ttl = text, parseTTL(text)
		shared.mayBeCopy = (resource.IsClaims() || resource.IsPods()) && !labelledByHand(object)
	}
	if own := &shared.controller; shared.mayBeCopy && controller != nil {
		own.apiVersion, own.kind, own.name, own.uid = controller.APIVersion, controller.Kind, controller.Name, string(controller.UID)
	}
	shared.protection = g.protection(object, shared.ttl)

	var rare extras
	if shared.protection == byLabel {
		rare.terms = g.terms(object, &shared)
	}
	shared.propagation, shared.unreadable = readPropagation(object.Annotations)
	rare.renewed, shared.unreadableRenewal = readRenewal(object.Annotations)
	if created <= 0 || object.UID == "" || object.ResourceVersion == "" {
		shared.unreadable = "the API server gave no creationTimestamp, UID or resourceVersion, so the object cannot be deleted safely"
	}

	if resource.IsReleases() {
		shared.phase, rare.lockedAt = helm.PhaseOf(object), helm.LockedAt(object)
	} else if shared.helmRecord && resource.IsSecrets() {
		_, shared.revision = helm.RevisionOf(object)
	}
	if object.DeletionTimestamp != nil {
		rare.deletion, rare.finalizers = object.DeletionTimestamp.Time, object.Finalizers
	}
	if shared.protection != unprotected || resource.IsNamespaces() {
		rare.owners, rare.bindings = object.OwnerReferences, Bindings(resource, object, nil)
	}
	if !rare.renewed.IsZero() || !rare.deletion.IsZero() || !rare.lockedAt.IsZero() || len(rare.owners)+len(rare.bindings) > 0 || rare.terms != (terms{}) {
		record.extras = new(rare)
	}
	record.traits = unique.Make(shared)
	return record
}

func isHelmRecord(resource *Resource, object *metav1.ObjectMeta) bool {
	return strings.HasPrefix(object.Name, "sh.helm.release.") && object.Labels["owner"] == "helm" && (resource.IsSecrets() || resource.is("", "configmaps"))
}

// ownerTag returns the last group of the owner's UID, which is random.
func ownerTag(object *metav1.ObjectMeta) string {
	const length = 12
	if len(object.OwnerReferences) == 0 {
		return ""
	}
	uid := cmp.Or(metav1.GetControllerOfNoCopy(object), &object.OwnerReferences[0]).UID
	return string(uid[max(0, len(uid)-length):])
}

func (g *Guards) foreignOwner(owners []metav1.OwnerReference) string {
	for _, name := range g.Owners {
		for _, owner := range owners {
			if kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(); name.NamesKind(kind) {
				return kind.String()
			}
		}
	}
	return ""
}

func readPropagation(annotations map[string]string) (policy metav1.DeletionPropagation, problem string) {
	text, ok := annotations[PropagationAnnotation]
	if !ok {
		return "", ""
	}
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan} {
		if strings.EqualFold(strings.TrimSpace(text), string(policy)) {
			return policy, ""
		}
	}
	return "", fmt.Sprintf("the annotation %s is %.64q: write Background, Foreground or Orphan", PropagationAnnotation, text)
}

func readRenewal(annotations map[string]string) (renewed time.Time, problem string) {
	text, ok := annotations[RenewedAtAnnotation]
	if !ok {
		return time.Time{}, ""
	}
	renewed, err := time.Parse(time.RFC3339, strings.ToUpper(strings.TrimSpace(text)))
	if err != nil {
		return time.Time{}, fmt.Sprintf("the annotation %s is %.64q: write an RFC 3339 time with its zone, such as 2030-01-02T03:04:05Z", RenewedAtAnnotation, text)
	}
	return renewed, ""
}

func (t traits) problems() string { return strings.Trim(t.unreadable+"; "+t.unreadableRenewal, "; ") }
