package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The rules with optionalOldSelf let a stored policy pass while what it deletes is unchanged. The API server's own
// ratcheting would not do: before Kubernetes 1.33 it does not cover writes of status. They compare two lists, whose cost
// the API server can bound.
// In a rule a null field is absent to has(), but counts in dyn(x).size(). deploy/crds/keep-nulls.awk keeps the nulls.

// PolicySpec says which objects expire, and when.
//
// +kubebuilder:validation:XValidation:rule="has(self.expire) || has(self.schedule) || has(self.keep)",message="set expire, schedule or both, or else keep"
// +kubebuilder:validation:XValidation:rule="dyn(self).size() == [has(self.match), has(self.exclude), has(self.conditions), has(self.expire), has(self.keep), has(self.schedule), has(self.timeZone), has(self.allowedOwners), has(self.limits), has(self.propagationPolicy), has(self.gracePeriodSeconds), has(self.skipHooks), has(self.dryRun), has(self.suspend)].filter(set, set).size()",message="keep is empty, which would keep nothing: fill it in, or leave it out"
// +kubebuilder:validation:XValidation:rule="!has(self.timeZone) || has(self.schedule)",message="timeZone needs a schedule"
// +kubebuilder:validation:XValidation:rule="self.match.?selector.optMap(s, dyn(s).size() > 0 && dyn(s).size() == (has(s.matchLabels) && size(s.matchLabels) > 0 ? 1 : 0) + (has(s.matchExpressions) && size(s.matchExpressions) > 0 ? 1 : 0)).orValue(true) && self.match.?namespaceSelector.optMap(s, dyn(s).size() > 0 && dyn(s).size() == (has(s.matchLabels) && size(s.matchLabels) > 0 ? 1 : 0) + (has(s.matchExpressions) && size(s.matchExpressions) > 0 ? 1 : 0)).orValue(true) || oldSelf.optMap(o, [dyn(o.match), dyn(o.?exclude), dyn(o.?conditions), dyn(o.?expire), dyn(o.?keep), dyn(o.?schedule), dyn(o.?allowedOwners)] == [dyn(self.match), dyn(self.?exclude), dyn(self.?conditions), dyn(self.?expire), dyn(self.?keep), dyn(self.?schedule), dyn(self.?allowedOwners)] && (!o.?suspend.orValue(false) || self.?suspend.orValue(false)) && (!o.?dryRun.orValue(false) || self.?dryRun.orValue(false))).orValue(false)",optionalOldSelf=true,fieldPath=".match",message="a selector, or its matchLabels or matchExpressions, is empty, which would match everything: fill it in, or leave it out"
type PolicySpec struct {
	// match picks the objects. Every field that is set must hold.
	Match Match `json:"match"`
	// exclude takes objects out again. One entry whose fields all hold is enough.
	// +kubebuilder:validation:MaxItems=64
	Exclude []Exclusion `json:"exclude,omitempty"`
	// conditions must all be true. They are evaluated in order, up to the first that is not.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	Conditions []Condition `json:"conditions,omitempty"`
	// expire says when a matched object's time is up. Without it, that is at once.
	Expire *Expire `json:"expire,omitempty"`
	// keep spares the newest of the objects that would expire.
	Keep *Keep `json:"keep,omitempty"`
	// schedule makes expired objects wait for its next tick: five cron fields, such as "0 2 * * *", or @hourly, @daily,
	// @weekly, @monthly, @yearly or "@every 10m".
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Schedule string `json:"schedule,omitempty"`
	// timeZone is the IANA zone of the schedule, such as Europe/Berlin. The default is UTC.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
	// allowedOwners lists the kinds, such as CronJob.batch, that may own a matched object; "*" allows any.
	// An object with any other owner is kept. By default that is every object that has an owner. Without "*", so is
	// one that Helm, Argo CD or Flux is told to keep.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=317
	AllowedOwners []string `json:"allowedOwners,omitempty"`
	// limits bounds how fast and how much the policy deletes.
	Limits *Limits `json:"limits,omitempty"`
	// propagationPolicy says what becomes of dependents. The default is Background.
	// An object's own annotation cleanup.kyverno.io/propagation-policy takes precedence.
	// +kubebuilder:validation:Enum=Background;Foreground;Orphan
	PropagationPolicy metav1.DeletionPropagation `json:"propagationPolicy,omitempty"`
	// gracePeriodSeconds is sent with each deletion. The default is the object's own.
	// +kubebuilder:validation:Minimum=0
	GracePeriodSeconds *int64 `json:"gracePeriodSeconds,omitempty"`
	// skipHooks lets a Helm release go although it has pre-delete or post-delete hooks, which lapse never runs.
	SkipHooks bool `json:"skipHooks,omitempty"`
	// dryRun makes the policy write audit lines and status, and delete nothing.
	DryRun bool `json:"dryRun,omitempty"`
	// suspend stops the policy. Ticks that pass meanwhile are not made up for.
	Suspend bool `json:"suspend,omitempty"`
}

// Match picks objects.
//
// +kubebuilder:validation:XValidation:rule="dyn(self).size() == [has(self.resources), has(self.all), has(self.names), has(self.selector), has(self.namespaces), has(self.namespaceSelector)].filter(set, set).size()",message="a list or a selector is empty, which would match everything: fill it in, or leave it out"
// +kubebuilder:validation:XValidation:rule="!has(self.selector) || !has(self.selector.matchLabels) || self.selector.matchLabels.all(key, dyn(self.selector.matchLabels[key]) != null)",fieldPath=".selector",message="a value in matchLabels is empty, which would match everything: fill it in, or leave its key out"
// +kubebuilder:validation:XValidation:rule="!has(self.namespaceSelector) || !has(self.namespaceSelector.matchLabels) || self.namespaceSelector.matchLabels.all(key, dyn(self.namespaceSelector.matchLabels[key]) != null)",fieldPath=".namespaceSelector",message="a value in matchLabels is empty, which would match everything: fill it in, or leave its key out"
type Match struct {
	// resources are spelled as for kubectl: Job, jobs or jobs.batch. There is no wildcard. Helm's releases are releases.helm.sh.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=317
	// +kubebuilder:validation:items:XValidation:rule="!self.contains('*')",message="name each resource: there is no wildcard"
	Resources []string `json:"resources"`
	// all must be true in a ClusterExpiryPolicy that nothing narrows: no selector, no names or namespaces beyond
	// wildcards, no condition and no from: Finished or Unused. It widens nothing.
	All    bool `json:"all,omitempty"`
	Filter `json:",inline"`
}

// Exclusion takes objects out of a policy.
//
// +kubebuilder:validation:MinProperties=1
type Exclusion struct {
	// resources limits the exclusion to some of the matched resources.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=317
	Resources []string `json:"resources,omitempty"`
	Filter    `json:",inline"`
}

// Filter is what matches and exclusions have in common. An empty list is refused, since it could mean all or none.
type Filter struct {
	// names are names of objects, in which * stands for any text and ? for one character.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=253
	Names []string `json:"names,omitempty"`
	// selector picks objects by their labels.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// namespaces are names of namespaces, with * and ? as in names. A Namespace counts as being in itself.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	Namespaces []string `json:"namespaces,omitempty"`
	// namespaceSelector picks objects by the labels of their Namespace.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
}

// Condition is a test on a matched object.
type Condition struct {
	// name stands for the condition in messages.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// expression is CEL over object, namespaceObject and, with a schedule, now. If it fails, the object is kept.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Expression string `json:"expression"`
}

// Expire says when an object's time is up.
//
// +kubebuilder:validation:XValidation:rule="has(self.after) != has(self.at)",message="set either after or at"
// +kubebuilder:validation:XValidation:rule="!has(self.from) || has(self.after)",message="from needs after"
// +kubebuilder:validation:XValidation:rule="!has(self.max) || has(self.after)",message="max needs after"
// +kubebuilder:validation:XValidation:rule="!has(self.outcome) || has(self.from) && self.from == 'Finished'",message="outcome needs from: Finished"
// +kubebuilder:validation:XValidation:rule="dyn(self).size() == [has(self.after), has(self.from), has(self.outcome), has(self.at), has(self.max)].filter(set, set).size()",message="outcome is empty, which would take runs of both outcomes: fill it in, or leave it out"
type Expire struct {
	// after is a duration as in the TTL label: 90s, 2h, 7d. It counts from the annotation lapse.dev/renewed-at where that is later.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	After string `json:"after,omitempty"`
	// from is what after counts from: Created (the default); Finished, for Jobs, Pods and other runs; Unused, for
	// ConfigMaps, Secrets and PersistentVolumeClaims; or LastDeployed, for Namespaces and Helm releases.
	From Origin `json:"from,omitempty"`
	// outcome limits from: Finished to the runs that have Succeeded, or to those that have Failed. The default is both.
	Outcome Outcome `json:"outcome,omitempty"`
	// max is the age past which no renewal carries the deadline. With it, the members of a Namespace can renew that.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Max string `json:"max,omitempty"`
	// at is CEL over object and namespaceObject that gives a timestamp. ttl(string) reads a duration as the label does.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	At string `json:"at,omitempty"`
}

// Origin is the moment in an object's life that a duration counts from.
//
// +kubebuilder:validation:Enum=Created;Finished;Unused;LastDeployed
type Origin string

// The origins.
const (
	Created      Origin = "Created"
	Finished     Origin = "Finished"
	Unused       Origin = "Unused"
	LastDeployed Origin = "LastDeployed"
)

// Outcome is how a run has ended.
//
// +kubebuilder:validation:Enum=Succeeded;Failed
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "Succeeded"
	Failed    Outcome = "Failed"
)

// Keep spares the newest objects of each group. The others go at their expire, or at once without one.
//
// +kubebuilder:validation:XValidation:rule="dyn(self).size() == [has(self.newest), has(self.groupBy)].filter(set, set).size()",message="groupBy is empty, which would make one group of all: fill it in, or leave it out"
type Keep struct {
	// newest is how many stay in each group, by their creation. Runs that have not finished neither count nor go.
	// +kubebuilder:validation:Minimum=1
	Newest int32 `json:"newest"`
	// groupBy divides the objects of one resource in one namespace further.
	GroupBy *GroupBy `json:"groupBy,omitempty"`
}

// GroupBy says what the objects of one group have in common. An object that lacks it is kept.
//
// +kubebuilder:validation:MinProperties=1
// +kubebuilder:validation:XValidation:rule="dyn(self).size() == [has(self.labels), has(self.owner)].filter(set, set).size()",message="labels is empty, which would make one group of all: fill it in, or leave it out"
type GroupBy struct {
	// labels are the keys of labels whose values they share, such as tekton.dev/pipeline.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=317
	Labels []string `json:"labels,omitempty"`
	// owner groups them by their controller or, without one, their first owner. allowedOwners must list its kind.
	Owner *bool `json:"owner,omitempty"`
}

// Limits bounds how fast and how much a policy deletes.
//
// +kubebuilder:validation:XValidation:rule="!has(self.per) || has(self.maxDeletes)",message="per needs maxDeletes"
type Limits struct {
	// deletesPerSecond paces the policy, within the controller's own rate.
	// +kubebuilder:validation:Minimum=1
	DeletesPerSecond int32 `json:"deletesPerSecond,omitempty"`
	// maxDeletes is a breaker. If the objects now due and those deleted within per would pass it, none of them is
	// deleted until the policy is edited.
	// +kubebuilder:validation:Minimum=1
	MaxDeletes int32 `json:"maxDeletes,omitempty"`
	// per is the breaker's window, as a duration. The default is 1h.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Per string `json:"per,omitempty"`
}
