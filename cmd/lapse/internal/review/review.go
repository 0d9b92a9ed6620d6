// Package review gives each user the controller's answers. Whoever may read everything has them worked out with their
// own credentials. Any other asks the controller, by an ExpiryReview that its webhook answers in a dry run.
package review

import (
	"time"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

const (
	// installLabel picks the install whose webhook answers, by its namespace.
	installLabel = "lapse.dev/install"
	// maxItems bounds the verdicts in one answer, and maxHolds the objects in one question.
	maxItems = 20_000
	maxHolds = 1000
)

// request is the spec of a review. It has at most one of Object, Plan and Holds.
type request struct {
	// Session is the same for the reviews of one command, which may share a reading of the namespace.
	Session string            `json:"session,omitempty"`
	Object  *preview.Question `json:"object,omitempty"`
	Plan    *preview.Filter   `json:"plan,omitempty"`
	// Holds asks which of these due objects the controller keeps for a reason that only it can know.
	Holds []decide.ObjectID `json:"holds,omitempty"`
}

// response is the status of a review.
type response struct {
	// Failure is set if there is no answer.
	Failure  string `json:"failure,omitempty"`
	NotFound bool   `json:"notFound,omitempty"`

	Time        time.Time            `json:"time,omitzero"`
	Explanation *preview.Explanation `json:"explanation,omitempty"`
	Unhalted    *preview.Verdict     `json:"unhalted,omitempty"`
	Items       []preview.Verdict    `json:"items,omitempty"`
	Holds       []hold               `json:"holds,omitempty"`
	Notes       []string             `json:"notes,omitempty"`
	Halts       Halts                `json:"halts,omitzero"`
}

// hold is what keeps a due object, though a single look at the cluster cannot show it.
type hold struct {
	decide.ObjectID
	Reason decide.Reason `json:"reason"`
	Detail string        `json:"detail"`
}

// holds is by object.
type holds map[decide.ObjectID]hold

// dueID returns the object whose DELETE the verdict says is due now, if there is one.
func dueID(verdict preview.Verdict) (id decide.ObjectID, due bool) {
	if id = verdict.ID(); verdict.With != nil {
		id = verdict.With.ID()
	}
	return id, verdict.Deletes && verdict.Reason == decide.Expired
}

// apply reports whether it has changed the verdict.
func (h holds) apply(verdict *preview.Verdict) bool {
	id, due := dueID(*verdict)
	found, held := h[id]
	if due && held {
		detail := found.Detail
		if verdict.With != nil {
			detail = "it is to go " + verdict.Along() + ", which waits: " + detail
		}
		verdict.Keep(found.Reason, detail)
	}
	return due && held
}

func (h holds) applyTo(e *preview.Explanation) {
	if !h.apply(&e.Unhalted) {
		return
	}
	h.apply(&e.Verdict)
	e.Changes = []string{"it goes once that has ended"}
	for i, guard := range e.Guards {
		if guard.Guard == e.Unhalted.Reason && !guard.Keeps {
			e.Guards[i].Keeps, e.Guards[i].Detail = true, e.Unhalted.Detail
		}
	}
}

// Halts is what keeps every object. Plans and edits pass over it, since people look ahead in order to end it.
type Halts struct {
	// Stop is empty unless the emergency stop is on, and then says who has set it.
	Stop   string `json:"stop,omitempty"`
	DryRun bool   `json:"dryRun,omitempty"`
}

func haltsOf(controller preview.Controller) Halts {
	return Halts{controller.Halt.Detail, controller.DryRun}
}

// Notes says so to people.
func (h Halts) Notes() (notes []string) {
	if h.Stop != "" {
		notes = append(notes, "the emergency stop is on, so nothing goes until it ends: "+h.Stop)
	}
	if h.DryRun {
		notes = append(notes, "lapse runs with --dry-run, so nothing goes until that ends")
	}
	return notes
}
