package watch

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/informers/internal/access"
	"github.com/kube-lapse/lapse/informers/internal/notice"
)

var (
	errSilent     = fmt.Errorf("no answer for %s", listSilence)
	errNewTerm    = fmt.Errorf("%w, to read the policies afresh", errInterrupted)
	errListedOnce = errors.New("lapse lacks the right: grant watch " + decide.GrantAdvice)
)

type phase uint8

const (
	starting phase = iota // the first list is under way
	live
	failing // what was last seen stands, but may be out of date
)

// Health is the state of a watch at one moment. It is immutable.
type Health struct {
	area  decide.Area
	phase phase
	since time.Time
	// Err is the cause of Failing.
	Err error
}

// Since returns when the state began. For one that follows Live, changes may have been missed from then on.
func (h *Health) Since() time.Time { return h.since }

// Starting reports whether the first list is under way.
func (h *Health) Starting() bool { return h.phase == starting }

// Live reports whether the handler has had the whole list, and no change since can have been missed.
func (h *Health) Live() bool { return h.phase == live }

// Failing reports whether what was last seen may be out of date.
func (h *Health) Failing() bool { return h.phase == failing }

// Restarting reports whether it fails only for an interruption, of the kind that every watch has now and then.
func (h *Health) Restarting() bool { return errors.Is(h.Err, errInterrupted) }

// Denied reports whether the API server has refused the last attempt for want of a right.
func (h *Health) Denied() bool { return access.Denied(h.Err) }

// Reliable reports whether guards can rest on the watch: it is live, or may only list, and does so again when it matters.
func (h *Health) Reliable() bool { return h.Live() || errors.Is(h.Err, errListedOnce) }

// Problem is empty while the watch is Reliable.
func (h *Health) Problem() string {
	switch {
	case h.Reliable():
		return ""
	case h.Starting():
		return fmt.Sprintf("the first list of %s is under way", h.area)
	default:
		return fmt.Sprintf("cannot watch %s: %v", h.area, h.Err)
	}
}

// Doubt is the zero Veto while the watch is Reliable. One that is merely starting is not worth a report.
func (h *Health) Doubt(consequence string) decide.Veto {
	if h.Reliable() {
		return decide.Veto{}
	}
	return decide.Veto{Reason: decide.Unknown, Detail: consequence + ": " + h.Problem(), Transient: h.Starting() || h.Restarting()}
}

// CallsForReview reports whether the failure may come from a change to the resources or to lapse's rights.
func (h *Health) CallsForReview() bool {
	return apierrors.IsNotFound(h.Err) || apierrors.IsForbidden(h.Err) || notice.ServerTrouble("", h.Err) != ""
}

// kind tells apart the states that call for different reports. The texts of errors vary from one attempt to the next.
func (h *Health) kind() string {
	return fmt.Sprint(h.phase, apierrors.ReasonForError(h.Err), h.CallsForReview(), h.Restarting(), h.Reliable(), h.Denied())
}
