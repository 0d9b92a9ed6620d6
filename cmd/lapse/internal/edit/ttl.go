package edit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-lapse/lapse/cmd/lapse/internal/preview"
	"github.com/kube-lapse/lapse/decide"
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
		wanted, err := setTo(t, value, e.config.Now())
		if err != nil {
			return err
		}
		return e.grant(ctx, t, wanted)
	}}, err
}

// Extend moves the label's deadline by that long, from now if it has passed.
func Extend(span time.Duration) Change {
	return Change{make: func(ctx context.Context, e *Editor, t Target) error {
		// A change may have moved the deadline past what the label and the renewal say.
		present, err := e.foresee(ctx, t, patch{})
		if err != nil {
			return err
		}
		from := e.config.Now()
		if present.Rule == decide.LabelRule().Name {
			from = decide.Latest(from, present.Deadline)
		}
		wanted, err := extended(t, span, from)
		if err != nil {
			return err
		}
		return e.grant(ctx, t, wanted)
	}}
}

// RemoveTTL takes the label off.
func RemoveTTL() Change {
	return Change{make: func(ctx context.Context, e *Editor, t Target) error {
		return e.grant(ctx, t, wish{patch: patch{Labels: map[string]*string{decide.TTLLabel: nil}}})
	}}
}

// grant writes the patch, unless lapse could not keep what it promises.
func (e *Editor) grant(ctx context.Context, t Target, wanted wish) error {
	verdict, err := e.foresee(ctx, t, wanted.patch)
	if err != nil {
		return err
	}
	if verdict.Deletes && verdict.Deadline.Before(wanted.deadline) {
		return fmt.Errorf(`it is left as it is, since %s deletes it before %s even with that TTL, at %s: exclude it there, or keep it with "lapse protect"`,
			verdict.Rule, preview.Stamp(wanted.deadline), preview.Stamp(verdict.Deadline))
	}
	if value := wanted.Labels[decide.TTLLabel]; value != nil {
		if span, _ := decide.ParseDuration(*value); span == decide.Forever {
			if err := e.requireSeen(ctx, t); err != nil {
				return err
			}
		}
	}
	return e.write(ctx, t, wanted.patch, verdict)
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

// extended moves the renewal of a duration, and not the label, which the next deployment may write again.
// It counts from the time given, unless they say a later one.
func extended(t Target, more time.Duration, from time.Time) (wanted wish, err error) {
	value := t.GetLabels()[decide.TTLLabel]
	wanted.Version = t.GetResourceVersion()
	if at, isInstant := decide.ParseInstant(value); isInstant {
		wanted.deadline = nextSecond(decide.Latest(at, from).Add(more))
		value = wanted.deadline.Format(instantLayout)
		if wanted.Labels = map[string]*string{decide.TTLLabel: &value}; decide.CheckTTL(value) != nil {
			return wanted, errors.New("that is beyond the year 9999: give it the TTL never")
		}
		return wanted, nil
	}
	span, err := decide.ParseDuration(value)
	if err != nil || span == decide.Forever {
		return wanted, errors.New(`it has no TTL label with a deadline to extend: give it one, as in "lapse ttl KIND/NAME 1d"`)
	}
	renewed := (&decide.Object{Meta: &metav1.ObjectMeta{Annotations: t.GetAnnotations()}}).Renewed()
	wanted.renew(t, nextSecond(decide.Latest(decide.Latest(renewed, t.GetCreationTimestamp().Time), from.Add(-span)).Add(more)), span)
	return wanted, nil
}
