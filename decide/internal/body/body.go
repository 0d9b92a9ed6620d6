// Package body reads the parts that policies of every format have.
package body

import (
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"
)

// Spec refuses unknown fields: one from a later release, or a misspelt one, might narrow the policy.
func Spec[T any](content map[string]any, into *T) error { return decode(content, "spec", into, true) }

// Status skips unknown fields.
func Status[T any](content map[string]any, into *T) error {
	return decode(content, "status", into, false)
}

func decode[T any](content map[string]any, field string, into *T, strict bool) error {
	encoded, err := json.Marshal(content[field])
	var unknown []error
	if err == nil {
		unknown, err = kjson.UnmarshalStrict(encoded, into)
	}
	if err == nil && strict && len(unknown) > 0 {
		err = unknown[0]
	}
	if err != nil {
		return fmt.Errorf("%s cannot be read by this release of lapse: %s", field, strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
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
