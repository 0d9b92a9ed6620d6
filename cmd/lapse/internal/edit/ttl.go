package edit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/api/v1alpha1"
)

const instantLayout = "2006-01-02T150405Z"

// wish is a patch of the TTL, and the deadline that it is to give, which is zero for none.
type wish struct {
	patch
	deadline time.Time
}

// SetTTL takes a duration, which counts from now, a date, or "never".
func SetTTL(text string) (Change, error) {
	value, err := labelValue(text)
	return Change{make: func(ctx context.Context, e *Editor, t Target) error {
		now := e.config.Now()
		wanted, err := setTo(t, value, now)
		switch {
		case err != nil:
			return err
		case !wanted.deadline.After(nextSecond(now)): // it is never, or at once
		case e.isMemberOf(ctx, t):
			return e.extend(ctx, t, func(time.Time) time.Time { return wanted.deadline })
		case t.deploys(decide.TTLLabel):
			wanted = byRenewalAlone(t, wanted)
		}
		return e.grant(ctx, t, wanted)
	}}, err
}

// byRenewalAlone leaves a label that the next deploy would write again, if a renewal can give the same deadline.
func byRenewalAlone(t Target, wanted wish) wish {
	span, err := decide.ParseDuration(t.GetLabels()[decide.TTLLabel])
	if err != nil || span == decide.Forever || wanted.deadline.Add(-span).Before(t.GetCreationTimestamp().Time) {
		return wanted
	}
	renewal := wish{patch: patch{Version: t.GetResourceVersion()}}
	renewal.renew(t, nextSecond(wanted.deadline.Add(-span)), span)
	return renewal
}

// RemoveTTL takes the label off.
func RemoveTTL() Change {
	return Change{make: func(ctx context.Context, e *Editor, t Target) error {
		return e.grant(ctx, t, wish{patch: patch{Labels: map[string]*string{decide.TTLLabel: nil}}})
	}}
}

// grant writes the patch, unless lapse could not keep what it promises.
func (e *Editor) grant(ctx context.Context, t Target, wanted wish) error {
	after, err := e.foresee(ctx, t, wanted.patch)
	if err != nil {
		return err
	}
	verdict := after.Unhalted
	switch {
	case wanted.deadline.IsZero():
	case verdict.Unsure:
		return errUnsure(verdict)
	case verdict.Deletes && verdict.Deadline.Before(wanted.deadline):
		return e.refuse(ctx, t, wanted, after)
	default:
		// Whatever keeps it for now, a renewal that the cap cuts short is not the one that was asked for.
		if i := slices.IndexFunc(after.Rules, func(rule preview.RuleFinding) bool { return isCapped(rule, wanted.deadline) }); i >= 0 {
			return errCapped(after.Rules[i])
		}
	}
	if value := wanted.Labels[decide.TTLLabel]; value != nil {
		if span, _ := decide.ParseDuration(*value); span == decide.Forever {
			if err := e.requireSeen(ctx, t); err != nil {
				return err
			}
		}
	}
	return e.write(ctx, t, wanted.patch, Outcome{Verdict: verdict})
}

func errUnsure(verdict preview.Verdict) error {
	return fmt.Errorf("it is left as it is, since nothing can be promised: %s", verdict.Detail)
}

func isCapped(rule preview.RuleFinding, deadline time.Time) bool {
	return comesBefore(rule, deadline) && !rule.Cap.IsZero() && !rule.Deadline.Before(rule.Cap)
}

func errCapped(rule preview.RuleFinding) error {
	return fmt.Errorf("it is left as it is, since %s caps it at %s (expire.max), which no renewal passes", rule.Rule, preview.Stamp(rule.Cap))
}

// refuse says what would delete the object before the deadline that is wanted, and when it goes as it is.
func (e *Editor) refuse(ctx context.Context, t Target, wanted wish, after *preview.Explanation) error {
	verdict, now := after.Unhalted, e.config.Now()
	if verdict.With != nil {
		return errAlong(verdict, now)
	}
	cause := fmt.Errorf("it is left as it is, since %s deletes it before %s even with that TTL, at %s", verdict.Rule, preview.Stamp(wanted.deadline), preview.Stamp(verdict.Deadline))
	cure := `exclude it there, or keep it with "lapse protect"`
	for _, rule := range after.Rules {
		switch {
		case rule.Rule != verdict.Rule:
		case !rule.Cap.IsZero() && rule.Cap.Before(wanted.deadline):
			cause, cure = errCapped(rule), "ask for less"
		case !wanted.renewedInside.IsZero():
			cure = fmt.Sprintf("lapse's administrator has to apply its CRDs, and let it list and watch %s.%s", v1alpha1.NamespaceRenewals, v1alpha1.Group)
		case rule.After != nil:
			cure = `move the policy's deadline with --extend, or keep it with "lapse protect"`
		}
	}
	if present, err := e.foresee(ctx, t, patch{}); err == nil && present.Unhalted.Deletes {
		return fmt.Errorf("%w. It goes %s, at %s: %s", cause, present.Unhalted.When(now), preview.Stamp(present.Unhalted.Deadline), cure)
	}
	return fmt.Errorf("%w: %s", cause, cure)
}

func errAlong(verdict preview.Verdict, now time.Time) error {
	cure := `keep it with "lapse protect"`
	if verdict.With.Name != "" {
		cure = fmt.Sprintf(`extend that with "lapse ttl %s --extend 1d", or %s`, verdict.With.ID().Spelling(), cure)
	}
	return fmt.Errorf("it is left as it is, since it goes %s, at %s: %s", verdict.When(now), preview.Stamp(verdict.Deadline), cure)
}

// labelValue also takes an RFC 3339 time, which a label cannot hold.
func labelValue(text string) (string, error) {
	text = strings.TrimSpace(text)
	if at, err := time.Parse(time.RFC3339, strings.ToUpper(text)); err == nil {
		text = nextSecond(at).Format(instantLayout)
	} else if strings.Contains(text, ":") {
		return "", fmt.Errorf("the time %q needs its seconds and its zone: write it as in 2030-01-02T18:00:00Z or 2030-01-02T18:00:00+01:00", text)
	}
	if err := decide.CheckTTL(text); err != nil {
		return "", fmt.Errorf("the TTL %q %w", text, err)
	} else if len(validation.IsValidLabelValue(text)) > 0 {
		return "", fmt.Errorf("the TTL %q cannot be a label's value: write it in ASCII", text)
	}
	return text, nil
}

// nextSecond rounds up, so that nothing goes early.
func nextSecond(at time.Time) time.Time { return at.Add(time.Second - 1).Truncate(time.Second).UTC() }

func setTo(t Target, value string, now time.Time) (wish, error) {
	wanted := wish{patch: patch{Labels: map[string]*string{decide.TTLLabel: &value}}}
	if at, isInstant := decide.ParseInstant(value); isInstant {
		if wanted.deadline = at; !at.After(now) {
			return wanted, fmt.Errorf("%s has passed, and a date alone means its start in UTC: give a later time, or 0 to have it deleted now", preview.Stamp(at))
		}
	} else if span, _ := decide.ParseDuration(value); span != decide.Forever {
		wanted.renew(t, nextSecond(now), span)
	}
	return wanted, nil
}

func (w *wish) renew(t Target, at time.Time, span time.Duration) {
	w.Annotations = map[string]*string{decide.RenewedAtAnnotation: new(at.Format(time.RFC3339))}
	w.deadline = decide.Latest(at, t.GetCreationTimestamp().Time).Add(span)
}
