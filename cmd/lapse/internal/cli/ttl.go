package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kube-lapse/lapse/decide"
)

const instantLayout = "2006-01-02T150405Z"

type ttlCommand struct {
	*editor
	extend string
	remove bool
}

// wish is an edit of the TTL, and the deadline that it is to give, which is zero for none.
type wish struct {
	edit
	deadline time.Time
}

func newTTLCommand() *cobra.Command {
	c := &ttlCommand{editor: newEditor(&cobra.Command{
		Use:   "ttl KIND/NAME... (DURATION | DATE | never | --extend DURATION | --remove)",
		Short: "Set, extend or remove the TTL of objects",
		Long: `Set, extend or remove the TTL of objects, and print the deadline that is then in force.
A duration counts from now. The command fails if a policy deletes an object sooner,
and then changes none of them.`,
		Example: `  lapse ttl deploy/web 2h
  lapse ttl namespace/pr-41 2030-01-02T18:00:00+01:00
  lapse ttl pods -l app=debug --extend 1d`,
	})}
	c.Flags().StringVar(&c.extend, "extend", "", "move the label's deadline by this long, from now if it has passed")
	c.Flags().BoolVar(&c.remove, "remove", false, "take the TTL label off")
	c.MarkFlagsMutuallyExclusive("extend", "remove")
	c.RunE = func(_ *cobra.Command, args []string) error { return c.run(args) }
	return c.Command
}

func (c *ttlCommand) run(args []string) error {
	var wishFor func(target) (wish, error)
	switch last := len(args) - 1; {
	case c.remove:
		return c.each(args, func(t target) error {
			return c.grant(t, wish{edit: edit{Labels: map[string]*string{decide.TTLLabel: nil}}})
		})
	case c.Flags().Changed("extend"):
		span, err := parseSpan("--extend", c.extend)
		if err != nil {
			return err
		} else if span == decide.Forever {
			return errors.New(`--extend takes a duration: to keep the object, write "lapse ttl KIND/NAME never"`)
		}
		wishFor = func(t target) (wish, error) {
			// A change may have moved the deadline past what the label and the renewal say.
			present, err := c.foresee(t, edit{})
			if err != nil {
				return wish{}, err
			}
			from := c.kube.now()
			if present.Rule == decide.LabelRule().Name {
				from = latest(from, present.Deadline)
			}
			return extended(t, span, from)
		}
	case last < 1 || strings.Contains(args[last], "/"):
		return errors.New("name an object and its TTL, as in deploy/web 2h, or use --extend or --remove")
	default:
		value, err := labelValue(args[last])
		if err != nil {
			return err
		}
		args, wishFor = args[:last], func(t target) (wish, error) { return setTo(t, value, c.kube.now()) }
	}
	return c.each(args, func(t target) error {
		wanted, err := wishFor(t)
		if err != nil {
			return err
		}
		return c.grant(t, wanted)
	})
}

func (c *ttlCommand) grant(t target, wanted wish) error {
	verdict, err := c.foresee(t, wanted.edit)
	if err != nil {
		return err
	}
	if verdict.Deletes && verdict.Deadline.Before(wanted.deadline) {
		return fmt.Errorf(`it is left as it is, since %s deletes it before %s even with that TTL, at %s: exclude it there, or keep it with "lapse protect"`,
			verdict.Rule, stamp(wanted.deadline), stamp(verdict.Deadline))
	}
	if value := wanted.Labels[decide.TTLLabel]; value != nil {
		if span, _ := decide.ParseDuration(*value); span == decide.Forever {
			if err := c.requireSeen(t); err != nil {
				return err
			}
		}
	}
	return c.write(t, wanted.edit, inForce(verdict, c.kube.now()))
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

func setTo(t target, value string, now time.Time) (wish, error) {
	wanted := wish{edit: edit{Labels: map[string]*string{decide.TTLLabel: &value}}}
	if at, isInstant := decide.ParseInstant(value); isInstant {
		if wanted.deadline = at; !at.After(now) {
			return wanted, fmt.Errorf("%s has passed, and a date alone means its start in UTC: give a later time, or 0 to have it deleted now", stamp(at))
		}
	} else if span, _ := decide.ParseDuration(value); span != decide.Forever {
		wanted.renew(t, nextSecond(now), span)
	}
	return wanted, nil
}

func (w *wish) renew(t target, at time.Time, span time.Duration) {
	w.Annotations = map[string]*string{decide.RenewedAtAnnotation: new(at.Format(time.RFC3339))}
	w.deadline = latest(at, t.GetCreationTimestamp().Time).Add(span)
}

// extended moves the renewal of a duration, and not the label, which the next deployment may write again.
// It counts from the time given, unless they say a later one.
func extended(t target, more time.Duration, from time.Time) (wanted wish, err error) {
	value := t.GetLabels()[decide.TTLLabel]
	wanted.Version = t.GetResourceVersion()
	if at, isInstant := decide.ParseInstant(value); isInstant {
		wanted.deadline = nextSecond(latest(at, from).Add(more))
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
	wanted.renew(t, nextSecond(latest(latest(renewed, t.GetCreationTimestamp().Time), from.Add(-span)).Add(more)), span)
	return wanted, nil
}

func latest(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
