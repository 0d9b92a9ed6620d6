package decide

import (
	"fmt"
	"slices"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-lapse/lapse/decide/helm"
)

const (
	// pendingLimit is how long a release may be pending before it counts as failed.
	pendingLimit = time.Hour
	// ReleaseRecheck is when a release that one of its members keeps is read again.
	ReleaseRecheck = time.Minute
)

// ReleasesIn returns the resource of Helm's releases, which no API server serves: each is read from its records.
func ReleasesIn(secrets *Resource) *Resource {
	return &Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: "helm.sh", Version: "v1", Resource: "releases"},
		Kind:                 "Release", Versions: []string{"v1"}, Namespaced: true, storedIn: secrets,
	}
}

// WithReleases returns the resources that policies and commands can name in a cluster that serves these.
func WithReleases(served []*Resource) []*Resource {
	if i := slices.IndexFunc(served, (*Resource).IsSecrets); i >= 0 && !slices.ContainsFunc(served, (*Resource).IsReleases) {
		return append(slices.Clip(served), ReleasesIn(served[i]))
	}
	return served
}

// IsReleases reports whether the resource is from ReleasesIn.
func (r *Resource) IsReleases() bool { return r != nil && r.storedIn != nil }

// Stored returns the resource that requests and rights name for this one.
func (r *Resource) Stored() *Resource {
	if r.IsReleases() {
		return r.storedIn
	}
	return r
}

// Stored returns the area that requests and rights name for this one.
func (a Area) Stored() Area { return a.Resource.Stored().In(a.Namespace) }

// PendingUntil returns when a release that Helm is at work on counts as failed. It is zero for any other record.
func (r *Record) PendingUntil() time.Time {
	if r.traits.Value().phase != helm.Pending {
		return time.Time{}
	}
	return r.Created().Add(pendingLimit)
}

// Uninstalled reports whether it is a release that Helm has removed, or is removing.
func (r *Record) Uninstalled() bool { return r.traits.Value().phase == helm.Removed }

// LockedAt returns when lapse locked a release, or zero.
func (r *Record) LockedAt() time.Time { return r.rare().lockedAt }

// IsRevision reports whether the object is one of the records of a release, and so has no TTL of its own.
func (r *Record) IsRevision() bool { return r.traits.Value().revision }

// Release is what a reading has found of one version of a Helm release. It is immutable.
type Release struct {
	UID     types.UID
	Version string
	// Veto, unless zero, keeps it under every rule. Its parts may then be incomplete.
	Veto Veto
	// DeleteHook names one, unless there is none or the release says to go without them.
	DeleteHook string
	// Members are in Helm's order, and Records have the highest revision last. Neither has what is terminating.
	Members, Records []Part
	// Lock is nil if there is none.
	Lock *Record
	// Left is what the manifest names, and stays when the release goes.
	Left []Left
}

// Part is an object that goes with a release.
type Part struct {
	Key Key
	// Record is nil if the object cannot be read. Veto then says why.
	Record *Record
	// Veto is what the reading has found: a missing right, or a use by another's workload.
	Veto Veto
	// Privileged, unless empty, says why only a cluster policy may take it.
	Privileged string
	// ByRole is set if the right to delete it comes from a Role that only policies go by.
	ByRole bool
}

// Left is an object that stays.
type Left struct {
	ObjectID
	// Reason is ProtectedResource, or ForeignOwner for what Helm would keep or another release has taken over.
	Reason Reason
	Detail string
}

// Parts returns all that is yet to go, in the order in which it does.
func (r *Release) Parts() []Part { return slices.Concat(r.Members, r.Records) }

// Leaves says what stays. It is empty if nothing does.
func (r *Release) Leaves() (detail string) {
	const named = 20
	for i, left := range r.Left {
		switch i {
		case named:
			return fmt.Sprintf("%s; and %d more", detail, len(r.Left)-named)
		case 0:
			detail = "it leaves behind "
		default:
			detail += "; "
		}
		detail += fmt.Sprintf("%s, %s", left.ObjectID, left.Detail)
	}
	return detail
}

// Of returns the verdict for the DELETE of one part.
func (v Verdict) Of(part *Record) Verdict {
	v.Record, v.PartOf, v.Release, v.Detail, v.Propagation = part, v.Record, nil, "", Propagation(v.Rule, part)
	return v
}

// awaitHelm puts off the deadline of a pending release.
func awaitHelm(claim Verdict) Verdict {
	if until := claim.Record.PendingUntil(); claim.Reason == NotYetDue && until.After(claim.Deadline) {
		claim.Deadline, claim.Detail = claim.Rule.tickAfter(until), "it is pending, so it waits for Helm, and counts as failed after an hour"
	}
	return claim
}

// releaseVetoes returns what keeps a release from the rule, which may be nil, other than its own metadata.
// release is nil if it has not been read.
func (d *Decider) releaseVetoes(release *Release, rule *Rule) (found vetoes) {
	if release == nil {
		return vetoes{{Reason: Unknown, Detail: "its members are still being read", Transient: true, Recheck: 5 * time.Second}}
	} else if release.Veto.Reason != "" {
		return vetoes{release.Veto}
	}
	if release.DeleteHook != "" && (rule == nil || !rule.SkipsHooks) {
		found.add(DeleteHooks, fmt.Sprintf("it has the delete hook %s, and lapse runs none: to have it go without them, "+
			"give the release the label %s=true, or its policy skipHooks: true", release.DeleteHook, helm.SkipHooksKey))
	}
	for i, part := range release.Parts() {
		what := "its member "
		if i >= len(release.Members) {
			what = "its record "
		}
		for _, veto := range d.partVetoes(part, rule, i >= len(release.Members)) {
			if veto.Reason == Protected && veto.On == "" {
				veto.On = OnProtections(part.Key.Namespace())
			}
			if veto.Detail = what + part.Key.String() + ": " + veto.Detail; veto.Recheck == 0 {
				veto.Recheck = ReleaseRecheck
			}
			found = append(found, veto)
		}
	}
	found.sort()
	return found
}

func (d *Decider) partVetoes(part Part, rule *Rule, isRecord bool) (found vetoes) {
	byLabel := rule == nil || rule.Policy == nil
	switch {
	case part.Privileged != "" && (byLabel || rule.Namespace != ""):
		found.add(Forbidden, part.Privileged+", so only a ClusterExpiryPolicy can take this release")
	case part.ByRole && byLabel:
		found = append(found, Veto{Reason: Forbidden, Detail: "only policies may delete it by a Role: grant delete " + GrantAdvice, On: OnRights})
	}
	if part.Veto.Reason != "" {
		found = append(found, part.Veto)
	}
	if part.Record == nil {
		return found
	}
	record := part.Record
	if isRecord {
		record = record.asRevision()
	}
	facts := d.Lookup.Facts(record, Propagation(rule, record))
	// The reading has seen to the rights and the uses, and what halts all objects is the release's own veto.
	facts.MissingRight, facts.Halt = "", Veto{}
	facts.Related = slices.DeleteFunc(facts.Related, func(veto Veto) bool { return veto.Reason == InUse })
	return slices.Concat(d.Guards.ownVetoes(record, rule), found, facts.vetoes(record))
}

// asRevision returns a release's own record without what only its highest revision has a say in.
func (r *Record) asRevision() *Record {
	revision, shared := *r, r.traits.Value()
	if shared.helmRecord, shared.revision, shared.unreadable, shared.unreadableRenewal = false, false, "", ""; shared.protection == byNever {
		shared.protection = unprotected
	}
	revision.traits = unique.Make(shared)
	return &revision
}
