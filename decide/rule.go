package decide

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Rule gives objects deadlines. Every source of deadlines is a Rule, and all of them pass the same guards.
//
// A policy's Rule is immutable and stands for one generation, so its address is the stamp on its results.
// The label's Rule has nothing but a name and capabilities.
type Rule struct {
	// Name stands for the rule in audit lines and metric labels.
	Name string
	// Policy is the version of the policy object that the rule was made from.
	Policy *Document
	Capabilities

	// Evaluate is given only objects of Resources and, unless that is empty, of Namespace.
	Evaluate  func(*Object) Outcome
	Resources []*Resource
	Namespace string
	// Names has, for the resources of which the rule can match just a few names, those names.
	Names map[*Resource][]string
	// ListsByName holds the areas in which a scan must ask for each of those names, for want of the right to list all.
	ListsByName map[Area]bool
	// Selector holds for every object that the rule matches. Watches may filter by it.
	Selector labels.Selector
	// ReadsBody is set if metadata is not enough. ReadsBodyOf has the resources for which it is not anyway.
	ReadsBody   bool
	ReadsBodyOf []*Resource
	// Parts is all that it can read of Object.Content. The rest may be left out of a body.
	Parts Parts
	// Scans is set if an outcome can change with time alone, so that it holds only until the next tick.
	Scans bool
	// NamespaceParts is what it can read of an object's Namespace. A change to any other part leaves its results standing.
	NamespaceParts NamespaceParts
	// Versions holds the resources whose bodies must be read in another version than the preferred. The rule then scans.
	Versions map[*Resource]string
	// Notes name the parts of the policy that have no effect.
	Notes []string

	// After is the duration that an outcome's expiry counts, or 0 if that is an instant.
	After time.Duration
	// Renewable is set if that duration also counts from the object's renewal. Max, unless 0, is the age past which no
	// renewal carries the deadline.
	Renewable bool
	Max       time.Duration
	// From says what else restarts that duration, and Follows are the resources that show it. They are watched in the
	// whole cluster.
	From    Origin
	Follows []*Resource
	// KeepNewest, unless 0, is how many objects of each group stay whatever their expiry.
	KeepNewest int
	// Basis, unless empty, is equal for the generations of a policy whose outcomes differ only by After.
	Basis string

	// Schedule, if not nil, moves each expiry to the tick after it.
	Schedule Schedule
	// Since is the time after which the first tick that has not been run falls.
	Since time.Time

	Propagation        metav1.DeletionPropagation // empty for Background
	GracePeriodSeconds *int64
	SkipsHooks         bool // a release goes although it has delete hooks
	DryRun             bool
	Limits             Limits
}

// maxNames bounds the names for which rights are reviewed one by one.
const maxNames = 64

// NameOnly records that the rule matches no other objects of the resource. It passes over none, many, globs, and
// releases, whose records have other names.
func (r *Rule) NameOnly(resource *Resource, names []string) {
	if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) == 0 || len(names) > maxNames || resource.IsReleases() ||
		slices.ContainsFunc(names, func(name string) bool { return name == "" || strings.ContainsAny(name, "*?/%") }) {
		return
	}
	if r.Names == nil {
		r.Names = map[*Resource][]string{}
	}
	r.Names[resource] = names
}

// VerbsByName returns those for which a right on each of the resource's Names will do.
func (r *Rule) VerbsByName(resource *Resource) Verbs {
	switch {
	case r.Names[resource] == nil:
		return 0
	case r.ScansWithoutWatch:
		return Get | List | Delete
	default:
		return Get | Delete
	}
}

// Capabilities is how the rules of one format differ from those of another.
type Capabilities struct {
	// Verbs is what lapse must be allowed on each of the rule's resources. A rule that may not watch them scans.
	Verbs Verbs
	// Filters says which of Kyverno's resourceFilters keep objects from the rule.
	Filters FilterUse
	// HeedsExceptions is set if a PolicyException can name its policy.
	HeedsExceptions bool
	// ScansWithoutWatch is set if scanning takes the place of a watch, and does not come on top of one.
	ScansWithoutWatch bool
	// RightsMayFollow is set if its policy is admitted before lapse has the rights to run it.
	RightsMayFollow bool
	// OwnsPropagation is set if an object's annotation cannot change the propagation that its policy names.
	OwnsPropagation bool
	// SharesStatus is set if another controller may carry on from its policy's status, which has no place for counts.
	SharesStatus bool
}

// FilterUse picks among Kyverno's resourceFilters.
type FilterUse uint8

// The values of FilterUse.
const (
	NoFilters        FilterUse = iota
	NamespaceFilters           // those that name a whole namespace
	AllFilters
)

// Schedule is an endless series of ticks.
type Schedule interface {
	// Next returns the first tick after the time.
	Next(time.Time) time.Time
}

// tickAfter returns the time itself if it is zero, or the rule has no schedule.
func (r *Rule) tickAfter(at time.Time) time.Time {
	if at.IsZero() || r.Schedule == nil {
		return at
	}
	return r.Schedule.Next(at)
}

// NoTick is what a Schedule gives once it has no further tick.
func NoTick() time.Time { return time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC) }

// Limits bounds a rule's deletions. A zero field sets no bound.
type Limits struct {
	Rate       int // a second
	MaxDeletes int64
	Per        time.Duration
}

// Outcome is what a policy makes of one version of one object. It knows no guard and no schedule.
type Outcome struct {
	// Reason is NotYetDue if the rule applies.
	Reason Reason
	Detail string
	// Expiry is set if the rule applies, and may be if it nearly does, so that the refusal is recorded at that time.
	// It knows of no renewal.
	Expiry time.Time
	// Group is the same for the objects, of one resource and namespace, among which the rule keeps the newest.
	Group string
	// LacksStatus is set for a custom object that is either no run, or one that has yet to start.
	LacksStatus bool
	// ReadNamespace is set if another Object.Namespace could give another outcome.
	ReadNamespace bool
}

// LabelRule returns the rule that serves the TTL label.
func LabelRule() *Rule {
	return &Rule{Name: "ttl-label", Capabilities: Capabilities{Verbs: VerbsToExpire, Filters: NamespaceFilters}}
}

// applyLabel returns NotYetDue with the deadline, or the reason why the label does not apply.
func applyLabel(record *Record) Verdict {
	traits := record.traits.Value()
	switch {
	case traits.ttl.kind == ttlAbsent || traits.ttl.kind == ttlNever:
		return Verdict{Reason: NotMatched}
	case traits.inherited:
		return Verdict{
			Reason:   Inherited,
			Detail:   "Kubernetes copied the TTL label to this object, which goes with its source",
			Deadline: record.labelDeadline(),
		}
	case traits.ttl.kind == ttlInvalid:
		return Verdict{Reason: InvalidTTL, Detail: traits.ttlProblem()}
	}
	return Verdict{Reason: NotYetDue, Deadline: Latest(record.labelDeadline(), record.rare().graceEnd)}
}
