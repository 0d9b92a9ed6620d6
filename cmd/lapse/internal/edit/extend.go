package edit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
)

// Extend moves the deadline by that long, from now if it has passed.
func Extend(span time.Duration) Change {
	return Change{make: func(ctx context.Context, e *Editor, t Target) error {
		return e.extend(ctx, t, func(present time.Time) time.Time { return nextSecond(decide.Latest(present, e.config.Now()).Add(span)) })
	}}
}

// extend takes the function that gives the new deadline from the present one.
func (e *Editor) extend(ctx context.Context, t Target, later func(present time.Time) time.Time) error {
	present, err := e.foresee(ctx, t, patch{})
	if err != nil {
		return err
	}
	verdict, byLabel := present.Unhalted, labelDeadline(t)
	deadline := verdict.Deadline
	if !verdict.Deletes { // a guard keeps it, or the controller does not see its label
		for _, rule := range present.Rules {
			if comesBefore(rule, deadline) || deadline.IsZero() && comesBefore(rule, decide.NoTick()) {
				deadline = rule.Deadline
			}
		}
	}
	switch {
	case verdict.Unsure:
		return errUnsure(verdict)
	case verdict.With != nil:
		return errAlong(verdict, e.config.Now())
	case deadline.IsZero() && byLabel.IsZero():
		return errors.New(`it has no TTL label, and no deadline under a policy, to extend: give it one, as in "lapse ttl KIND/NAME 1d"`)
	case deadline.IsZero():
		deadline = byLabel
	}
	var wanted wish
	if deadline = later(deadline); deadline.After(decide.NoTick()) {
		return errors.New("that is beyond the year 9999: give it the TTL never")
	} else if e.isMemberOf(ctx, t) {
		if wanted, err = fromInside(present, deadline); err != nil {
			return err
		}
	} else {
		wanted = extended(t, present, deadline)
	}
	return e.grant(ctx, t, wanted)
}

// comesBefore reports whether the rule would delete the object before that time.
func comesBefore(rule preview.RuleFinding, deadline time.Time) bool {
	idle := []decide.Reason{decide.DryRun, decide.Suspended, decide.ForeignOwner, decide.LimitReached}
	return !rule.Deadline.IsZero() && rule.Deadline.Before(deadline) && !slices.Contains(idle, rule.Reason)
}

// labelDeadline is what the label and the renewal say, or zero. A change may have moved the true one past that.
func labelDeadline(t Target) time.Time {
	value := t.GetLabels()[decide.TTLLabel]
	if at, isInstant := decide.ParseInstant(value); isInstant {
		return at
	} else if span, err := decide.ParseDuration(value); err == nil && span != decide.Forever {
		return decide.Latest((&decide.Object{Meta: t.meta()}).Renewed(), t.GetCreationTimestamp().Time).Add(span)
	}
	return time.Time{}
}

// extended moves the renewal as far as the shortest duration needs, and the label only if that is an instant: the next
// deploy may write it again. A rule that counts from no renewal is left to refuse the wish.
func extended(t Target, present *preview.Explanation, deadline time.Time) wish {
	wanted, value := wish{patch{Version: t.GetResourceVersion()}, deadline}, t.GetLabels()[decide.TTLLabel]
	var renewal time.Time
	if own := labelDeadline(t); !own.IsZero() && own.Before(deadline) {
		if span, err := decide.ParseDuration(value); err == nil {
			renewal = deadline.Add(-span)
		} else {
			wanted.Labels = map[string]*string{decide.TTLLabel: new(deadline.Format(instantLayout))}
		}
	}
	for _, rule := range present.Rules {
		if rule.After != nil && comesBefore(rule, deadline) {
			renewal = decide.Latest(renewal, deadline.Add(-rule.After.Duration))
		}
	}
	// One that is later already has come up against a cap, and must not go back.
	if renewal.After((&decide.Object{Meta: t.meta()}).Renewed()) {
		wanted.Annotations = map[string]*string{decide.RenewedAtAnnotation: new(nextSecond(renewal).Format(time.RFC3339))}
	}
	return wanted
}
