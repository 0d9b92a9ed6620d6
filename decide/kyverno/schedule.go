package kyverno

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/aptible/supercronic/cronexpr"
	"github.com/robfig/cron/v3"

	"github.com/kube-lapse/lapse/decide"
	"github.com/kube-lapse/lapse/decide/internal/body"
)

// schedule is cron as Kyverno runs it: with the same library, in the process's time zone.
type schedule struct {
	mu         sync.Mutex // the library writes to the expression as it searches
	expression *cronexpr.Expression
	// next is the last answer, which holds for any time from after until then.
	after, next time.Time
}

func parseSchedule(text string, created time.Time) (*schedule, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New(`schedule is required: write five cron fields, as in "0 2 * * *"`)
	}
	if err := body.CheckSchedule(text); err != nil {
		return nil, err
	}
	expression, err := cronexpr.ParseStrict(text)
	if err != nil {
		return nil, fmt.Errorf(`schedule is %.100q, which Kyverno never runs (%.100w): write five cron fields with steps below their range, as in "*/30 * * * *"`, text, err)
	}
	if expression.Next(time.Unix(max(created.Unix(), 0), 0)).IsZero() {
		return nil, fmt.Errorf("schedule is %.100q: no such date follows the policy's creation, so it would never run", text)
	}
	return &schedule{expression: expression}, nil
}

// checkStandardSchedule is for cleanup policies, which Kyverno admits with a stricter parser than it runs them with.
func checkStandardSchedule(text string) error {
	if strings.Contains(text, "TZ=") { // the library panics if nothing follows a zone
		return fmt.Errorf("schedule is %.100q, and Kyverno takes no time zone: write five plain cron fields", text)
	}
	if _, err := cron.ParseStandard(text); err != nil {
		return fmt.Errorf("schedule is %.100q: %w; a cleanup policy takes five plain cron fields", text, err)
	}
	return nil
}

func (s *schedule) Next(after time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !after.Before(s.after) && after.Before(s.next) {
		return s.next
	}
	s.after, s.next = after.Round(0), s.expression.Next(after.Local())
	// Around a change of the clocks the library can answer with a time that has passed.
	for from := after; !s.next.IsZero() && !s.next.After(after); s.next = s.expression.Next(from.Local()) {
		from = from.Add(time.Minute)
	}
	if s.next.IsZero() {
		s.next = decide.NoTick()
	}
	return s.next
}
