// Package helm reads what Helm 3 and 4 store of a release: one Secret, its record, for each revision. It knows nothing
// of deadlines. Whoever can write a Secret can forge a record, so nothing in one is trusted.
package helm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// Selector picks the records among Secrets.
	Selector = "owner=helm"
	// LockKey labels the record by which lapse keeps upgrades out while it removes a release. Its value is that record's
	// own revision, so a later one that inherits the label is no lock.
	LockKey = "lapse.dev/lock"
	// RenewedKey is a label on a record, in InstantLayout. Helm carries labels to the next revision, and drops annotations.
	RenewedKey = "lapse.dev/renewed-at"
	// InstantLayout is that of a time in a label.
	InstantLayout = "2006-01-02T150405Z"

	namePrefix = "sh.helm.release.v1."
	lockStatus = "pending-upgrade"
)

// Revision is the place of a record in its release.
type Revision struct {
	Release string
	Number  int32
}

// RecordName returns that of the revision's Secret.
func (r Revision) RecordName() string { return fmt.Sprint(namePrefix, r.Release, ".v", r.Number) }

// Next returns the revision that an upgrade would make.
func (r Revision) Next() Revision { return Revision{r.Release, r.Number + 1} }

// RevisionNamed goes by the name of a Secret alone.
func RevisionNamed(name string) (Revision, bool) {
	rest, prefixed := strings.CutPrefix(name, namePrefix)
	cut := strings.LastIndex(rest, ".v")
	if !prefixed || cut < 1 {
		return Revision{}, false
	}
	number, err := strconv.ParseInt(rest[cut+2:], 10, 31)
	revision := Revision{rest[:cut], int32(number)}
	return revision, err == nil && number > 0 && revision.RecordName() == name
}

// RevisionOf reports false unless the Secret's name and labels agree that it is a record.
func RevisionOf(secret *metav1.ObjectMeta) (Revision, bool) {
	if secret.Labels["owner"] != "helm" {
		return Revision{}, false
	}
	revision, named := RevisionNamed(secret.Name)
	return revision, named && secret.Labels["name"] == revision.Release && secret.Labels["version"] == strconv.Itoa(int(revision.Number))
}

// IsLock reports whether a record is lapse's lock, and so no revision.
func IsLock(record *metav1.ObjectMeta) bool {
	return record.Labels[LockKey] == record.Labels["version"] && record.Labels["status"] == lockStatus
}

// IsSuperseded reports whether Helm has replaced the record's revision by a later one.
func IsSuperseded(record *metav1.ObjectMeta) bool { return record.Labels["status"] == "superseded" }

// History is the records of one release.
type History struct {
	// Records has the highest revision last, and is empty if there is no such release.
	Records []*metav1.ObjectMeta
	// Lock is nil unless one follows the highest revision. One that a rollback has passed is among the Records.
	Lock *metav1.ObjectMeta
}

// HistoryOf takes the metadata of Secrets, and passes over those that are not the release's records.
func HistoryOf(release string, secrets []*metav1.ObjectMeta) (history History) {
	number := func(secret *metav1.ObjectMeta) int32 {
		if revision, is := RevisionOf(secret); is && revision.Release == release {
			return revision.Number
		}
		return 0
	}
	records := slices.DeleteFunc(slices.Clone(secrets), func(secret *metav1.ObjectMeta) bool { return number(secret) == 0 })
	slices.SortFunc(records, func(a, b *metav1.ObjectMeta) int { return cmp.Compare(number(a), number(b)) })
	top := len(records) - 1
	for top >= 0 && IsLock(records[top]) {
		top--
	}
	if top >= 0 && top+1 < len(records) && number(records[top+1]) == number(records[top])+1 {
		history.Lock = records[top+1]
	}
	history.Records = records[:top+1]
	return history
}

// Top returns the record of the highest revision, or nil.
func (h History) Top() *metav1.ObjectMeta {
	if len(h.Records) == 0 {
		return nil
	}
	return h.Records[len(h.Records)-1]
}

// Release returns the metadata of a History that is not empty.
func (h History) Release() *metav1.ObjectMeta {
	return ReleaseOf(h.Top(), cmp.Or(h.Lock, &metav1.ObjectMeta{}).CreationTimestamp.Time)
}

// ReleaseOf returns the metadata of the release whose highest revision has that record. Each revision is a new object,
// so its durations start again. lockedAt is zero if there is no lock.
func ReleaseOf(top *metav1.ObjectMeta, lockedAt time.Time) *metav1.ObjectMeta {
	release := *top
	release.Name, release.UID = top.Labels["name"], ReleaseUID(top.UID)
	release.Labels, release.Annotations = maps.Clone(top.Labels), map[string]string{}
	maps.Copy(release.Annotations, top.Annotations)
	if text, renewed := top.Labels[RenewedKey]; renewed {
		labelled, err := time.Parse(InstantLayout, strings.ToUpper(text))
		if annotated, _ := time.Parse(time.RFC3339, top.Annotations[RenewedKey]); err != nil {
			release.Annotations[RenewedKey] = text // a guard reports that
		} else if labelled.After(annotated) {
			release.Annotations[RenewedKey] = labelled.Format(time.RFC3339)
		}
		delete(release.Labels, RenewedKey)
	}
	if delete(release.Annotations, LockKey); !lockedAt.IsZero() {
		release.Annotations[LockKey] = lockedAt.UTC().Format(time.RFC3339)
	}
	return &release
}

// ReleaseUID returns that of the release whose highest revision has a record with the UID. It is empty if that is.
func ReleaseUID(record types.UID) types.UID {
	if record == "" {
		return ""
	}
	return types.UID(uuid.NewSHA1(uuid.Nil, []byte(record)).String())
}

// LockedAt takes what ReleaseOf has made. It is zero if there is no lock.
func LockedAt(release *metav1.ObjectMeta) time.Time {
	at, _ := time.Parse(time.RFC3339, release.Annotations[LockKey])
	return at
}

// Phase is what a status means for a release's expiry.
type Phase uint8

// The values of Phase.
const (
	Settled Phase = iota // deployed or failed
	Pending              // Helm is installing, upgrading or rolling back
	Removed              // Helm is uninstalling, or has kept just the history
)

// PhaseOf takes a record or a release.
func PhaseOf(meta *metav1.ObjectMeta) Phase {
	switch status := meta.Labels["status"]; {
	case strings.HasPrefix(status, "pending-"):
		return Pending
	case strings.HasPrefix(status, "uninstall"):
		return Removed
	default:
		return Settled
	}
}

// Owner returns the release that a live object's ownership metadata names. It is empty if there is none.
func Owner(object *metav1.ObjectMeta) types.NamespacedName {
	if object.Labels["app.kubernetes.io/managed-by"] != "Helm" {
		return types.NamespacedName{}
	}
	return types.NamespacedName{Namespace: object.Annotations["meta.helm.sh/release-namespace"], Name: object.Annotations["meta.helm.sh/release-name"]}
}
