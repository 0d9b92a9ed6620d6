// Package body reads the parts that policies of every format have.
package body

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Spec refuses unknown fields: one from a later release, or a misspelt one, might narrow the policy.
func Spec[T any](content map[string]any, into *T) error { return decode(content, "spec", into, true) }

// Status skips unknown fields.
func Status[T any](content map[string]any, into *T) error {
	return decode(content, "status", into, false)
}

func decode[T any](content map[string]any, field string, into *T, strict bool) error {
	switch err := Decode(content[field], into); {
	case err == nil || errors.Is(err, ErrUnknownField) && !strict:
		return nil
	case errors.Is(err, ErrUnknownField):
		return fmt.Errorf("%s cannot be read by this release of lapse: %w", field, err)
	default:
		return fmt.Errorf("%s cannot be read: %w", field, err)
	}
}

// CheckSchedule comes before the parsers of schedules, which quote all of their text for each mistake.
func CheckSchedule(text string) error {
	const maxSchedule = 1024
	if len(text) > maxSchedule {
		return fmt.Errorf("schedule is longer than %d bytes", maxSchedule)
	}
	return nil
}

// CheckPropagation lets the empty value pass too.
func CheckPropagation(field string, policy metav1.DeletionPropagation) error {
	switch policy {
	case "", metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan:
		return nil
	default:
		return fmt.Errorf("%s is %q: write Background, Foreground or Orphan", field, policy)
	}
}
