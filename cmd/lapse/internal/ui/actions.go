package ui

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/edit"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/restore"
	"github.com/kube-lapse/lapse/cmd/lapse/internal/stop"
	"github.com/kube-lapse/lapse/decide"
)

const (
	maxMessages = 64
	messageLife = time.Hour
	// actionTimeout bounds an action, which goes on if the browser leaves: half a restore is worse than a whole one.
	actionTimeout = 10 * time.Minute
)

// message is the outcome of an action.
type message struct {
	Text   string
	Failed bool
	Notes  []string
	// Confirm is set if nothing has been changed yet, as the user should first see what would follow.
	Confirm *question
	Results []restore.Result
}

// question is a form that sends an action again.
type question struct {
	Action, Button string
	Form           url.Values
}

// action returns the address of the page that is to show its outcome.
type action func(ctx context.Context, form url.Values, outcome *message) (page string, err error)

func (s *Server) perform(act action) http.HandlerFunc {
	return func(response http.ResponseWriter, request *http.Request) {
		if err := request.ParseForm(); err != nil {
			http.Error(response, "The form cannot be read, or has more than 16 KiB.", http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(request.Context()), actionTimeout)
		defer cancel()
		outcome, id := &message{}, rand.Text()[:8]
		page, err := act(ctx, request.PostForm, outcome)
		if s.readings.outdate(); err != nil {
			outcome.Text, outcome.Failed = err.Error(), true
		}
		s.messages.Add(id, outcome, messageLife)
		next, _ := url.Parse(s.Address() + page) // each action makes its own
		query := next.Query()
		if query.Set("done", id); request.PostForm.Get("tz") == "utc" {
			query.Set("tz", "utc")
		}
		next.RawQuery = query.Encode()
		http.Redirect(response, request, next.String(), http.StatusSeeOther)
	}
}

// change makes one to the very object that the page has shown.
func (s *Server) change(ctx context.Context, form url.Values, change edit.Change, dryRun bool, told *message) (outcome edit.Outcome, err error) {
	key, err := s.keyOf(ctx, subjectOf(form))
	if err != nil {
		return outcome, err
	}
	target, loadErr := edit.Load(ctx, s.config.REST, key, s.config.Now)
	advisor, err := s.config.Advisor(nil)
	if err := cmp.Or(loadErr, err); err != nil {
		return outcome, err
	} else if string(target.GetUID()) != form.Get("uid") {
		return outcome, fmt.Errorf("%s has been made anew or deployed since the page was shown, so it is left as it is: look again", target)
	}
	editor := edit.New(edit.Config{Advisor: advisor, REST: s.config.REST, Now: s.config.Now, DryRun: dryRun, Changed: func(t edit.Target, changed edit.Outcome) error {
		outcome = changed
		told.Text = t.String() + " " + changed.Describe(s.config.Now())
		return nil
	}})
	err = editor.Apply(ctx, change, []edit.Target{target})
	told.Notes = editor.Notes()
	return outcome, err
}

func (s *Server) extend(ctx context.Context, form url.Values, told *message) (string, error) {
	change, err := edit.ExtendBy(form.Get("by"))
	if err == nil {
		_, err = s.change(ctx, form, change, false, told)
	}
	return subjectOf(form).link(), err
}

// protect asks first if that ends a protection sooner.
func (s *Server) protect(ctx context.Context, form url.Values, told *message) (string, error) {
	page := subjectOf(form).link()
	change, err := edit.ProtectFor(cmp.Or(strings.TrimSpace(form.Get("for")), "forever"), form.Get("reason"))
	if err != nil {
		return page, err
	}
	before, err := s.account(ctx, subjectOf(form), nil)
	if err != nil {
		return page, err
	}
	return page, s.changeWithCare(ctx, form, change, told, question{"protect", "Shorten its protection", form}, func(after edit.Outcome) bool {
		return before.Explanation != nil && before.Protected && decide.Outlasts(before.ProtectedUntil, after.ProtectedUntil)
	})
}

// unprotect always asks first, as a protection holds more than its object, and the user may not see all of that.
func (s *Server) unprotect(ctx context.Context, form url.Values, told *message) (string, error) {
	err := s.changeWithCare(ctx, form, edit.Unprotect(), told, question{"unprotect", "Unprotect, and let it go", form}, func(edit.Outcome) bool { return true })
	if told.Confirm != nil {
		told.Notes = append(told.Notes, "Whatever else only this protection holds back goes too, at once if it is overdue: what is in a Namespace, and an object's owners, release or Namespace.")
	}
	return subjectOf(form).link(), err
}

func (s *Server) changeWithCare(ctx context.Context, form url.Values, change edit.Change, told *message, ask question, isRisky func(edit.Outcome) bool) error {
	if form.Get("confirmed") == "" {
		if outcome, err := s.change(ctx, form, change, true, told); err != nil {
			return err
		} else if isRisky(outcome) {
			told.Confirm = &ask
			return nil
		}
	}
	_, err := s.change(ctx, form, change, false, told)
	return err
}

func (s *Server) pause(ctx context.Context, form url.Values, told *message) (string, error) {
	current, err := stop.Read(ctx, s.config.REST, s.config.Home)
	if err == nil {
		told.Text, told.Notes, err = current.Pause(ctx, form.Get("reason"), s.config.Now())
	}
	return "policies", err
}

func (s *Server) resume(ctx context.Context, _ url.Values, told *message) (string, error) {
	current, err := stop.Read(ctx, s.config.REST, s.config.Home)
	if err == nil {
		told.Text, err = current.Resume(ctx)
	}
	return "policies", err
}

var errNoArchive = errors.New("there is no archive here: start lapse ui with --archive, and the folder or bucket that the controller has")
