package policy

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/kube-lapse/lapse/decide"
)

// maxMessage bounds what is said of a policy, which may quote it.
const maxMessage = 2000

// Stage is a kind of work on a policy.
type Stage string

// The stages.
const (
	Compiling  Stage = "compile"
	Scheduling Stage = "schedule"
	Evaluating Stage = "evaluate"
)

// Panic is the error of work that has panicked.
type Panic struct {
	Stage Stage
	// Cause quotes no data.
	Cause string
	// Stack is empty unless it is the policy's first panic.
	Stack string
}

func (p *Panic) Error() string {
	return fmt.Sprintf("lapse has a fault that the policy brings out, at the stage %q (%s): please report it, and word the policy otherwise", p.Stage, p.Cause)
}

// contain runs work on the policy. It turns a panic into an error, and makes any error safe to show.
func (p *Policy) contain(stage Stage, work func() error) (err error) {
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		failure := &Panic{Stage: stage, Cause: fmt.Sprintf("a panic with %T", cause)}
		if fault, ok := cause.(runtime.Error); ok {
			failure.Cause = fault.Error()
		}
		if !p.hasPanicked.Swap(true) {
			failure.Stack = string(debug.Stack())
		}
		if err = failure; stage == Scheduling {
			p.broken.Store(failure)
		}
		if p.panicked != nil {
			p.panicked(failure)
		}
	}()
	return showable(work())
}

// containRule gives the rule an Evaluate and a Schedule that never panic.
func (p *Policy) containRule(rule *decide.Rule) {
	evaluate := rule.Evaluate
	rule.Evaluate = func(object *decide.Object) (outcome decide.Outcome) {
		if err := p.contain(Evaluating, func() error {
			outcome = evaluate(object)
			return nil
		}); err != nil {
			return decide.Outcome{Reason: decide.EvaluationError, Detail: err.Error()}
		}
		outcome.Detail = showableText(outcome.Detail)
		return outcome
	}
	if rule.Schedule != nil {
		rule.Schedule = containedSchedule{p, rule.Schedule}
	}
	for i, note := range rule.Notes {
		rule.Notes[i] = showableText(note)
	}
}

// containedSchedule has no further tick once it has panicked. Its policy then gives no more rules.
type containedSchedule struct {
	policy *Policy
	ticks  decide.Schedule
}

func (s containedSchedule) Next(after time.Time) time.Time {
	next := decide.NoTick()
	if s.policy.broken.Load() == nil {
		_ = s.policy.contain(Scheduling, func() error { // Rule returns it
			next = s.ticks.Next(after)
			return nil
		})
	}
	return next
}

// shownError is an error whose text is short, and has nothing that a terminal would act on.
type shownError struct{ error }

func (e shownError) Error() string { return showableText(e.error.Error()) }
func (e shownError) Unwrap() error { return e.error }

func showable(err error) error {
	if _, done := errors.AsType[shownError](err); err == nil || done {
		return err
	}
	return shownError{err}
}

func showableText(text string) string {
	if len(text) > maxMessage {
		// The end has the advice.
		text = strings.ToValidUTF8(text[:maxMessage/2]+" … "+text[len(text)-maxMessage/2:], "")
	}
	return decide.Printable(text)
}
