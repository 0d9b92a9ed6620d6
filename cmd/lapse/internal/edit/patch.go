package edit

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// patch is a merge patch of an object's metadata. A nil value removes its key.
type patch struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
	UID         types.UID          `json:"uid"`
	// Version is set for one that rests on what the object says now.
	Version string `json:"resourceVersion,omitempty"`

	// renewedInside, unless zero, takes the place of all that: it renews a Namespace as its members can.
	renewedInside time.Time
}
