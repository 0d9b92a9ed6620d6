// Package rollout says when an object was last deployed: a workload, one of its revisions, or Helm's record of a release.
package rollout

import (
	"encoding/json"
	"hash/maphash"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/helm"
)

// evidence says how the objects of one resource show a rollout. The creation of each is one.
type evidence struct {
	// template is the field of the spec whose change is one too.
	template string
	selector string
	// revised, unless nil, picks the revisions that may have been returned to. A rollback that only removes fields
	// leaves no other time.
	revised func(*metav1.ObjectMeta) bool
	// unlessControlled is set if what a controller makes, such as a CronJob or an autoscaler, is none.
	unlessControlled bool
}

var byResource = map[string]evidence{
	"deployments.apps":       {template: "template"},
	"statefulsets.apps":      {template: "template"},
	"daemonsets.apps":        {template: "template"},
	"replicationcontrollers": {template: "template"},
	"cronjobs.batch":         {template: "jobTemplate"},
	"replicasets.apps": {revised: func(meta *metav1.ObjectMeta) bool {
		return meta.Annotations["deployment.kubernetes.io/revision-history"] != ""
	}},
	"controllerrevisions.apps": {revised: func(*metav1.ObjectMeta) bool { return true }},
	"jobs.batch":               {unlessControlled: true},
	"secrets":                  {selector: helm.Selector},
	"configmaps":               {selector: helm.Selector},
}

// Shows reports whether the resource's objects can show a rollout.
func Shows(resource *decide.Resource) bool {
	_, shows := byResource[resource.String()]
	return shows
}

// Selector picks the objects of the resource that can.
func Selector(resource *decide.Resource) string { return byResource[resource.String()].selector }

// Parts returns all that Read needs of their body. It is empty if their metadata is enough.
func Parts(resource *decide.Resource) decide.Parts {
	if field := byResource[resource.String()].template; field != "" {
		return decide.Parts{}.With("spec", field)
	}
	return decide.Parts{}
}

// Workload is all that is kept of one version of such an object. It is immutable.
type Workload struct {
	key      decide.Key
	version  string
	template uint64 // a digest

	// Created is zero if its creation was no rollout.
	Created time.Time
	// Written is that of the last write that may have been a rollout, or zero.
	Written time.Time
}

// Key returns the object's key.
func (w *Workload) Key() decide.Key { return w.key }

// Version returns the resourceVersion that it was read from.
func (w *Workload) Version() string { return w.version }

// HasTemplate reports whether it can be rolled out again.
func (w *Workload) HasTemplate() bool { return w.template != 0 }

// RolledOutSince reports whether its template differs from that of an earlier version.
func (w *Workload) RolledOutSince(earlier *Workload) bool { return w.template != earlier.template }

var digestSeed = maphash.MakeSeed()

// Read reduces an object of a resource that Shows.
func Read(resource *decide.Resource, meta *metav1.ObjectMeta, body map[string]any, managedFields []metav1.ManagedFieldsEntry) *Workload {
	shows, w := byResource[resource.String()], &Workload{key: decide.KeyOf(resource, meta), version: meta.ResourceVersion}
	if !shows.unlessControlled || metav1.GetControllerOfNoCopy(meta) == nil {
		w.Created = meta.CreationTimestamp.Time
	}
	for _, entry := range managedFields {
		if shows.revised != nil && shows.revised(meta) && entry.Subresource == "" && entry.Time != nil {
			w.Written = decide.Latest(w.Written, entry.Time.Time)
		}
	}
	if shows.template == "" {
		return w
	}
	template, _, _ := unstructured.NestedFieldNoCopy(body, "spec", shows.template)
	encoded, _ := json.Marshal(template) // it was decoded, so it can be encoded
	w.template = maphash.Bytes(digestSeed, encoded) | 1
	for _, entry := range managedFields {
		var owned struct {
			Spec map[string]json.RawMessage `json:"f:spec"`
		}
		if entry.Subresource == "" && entry.Time != nil && entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) == nil && owned.Spec["f:"+shows.template] != nil {
			w.Written = decide.Latest(w.Written, entry.Time.Time)
		}
	}
	return w
}
