package edit

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/kube-lapse/lapse/decide"
)

// ExtendBy is Extend for a duration as people type it.
func ExtendBy(text string) (Change, error) {
	span, err := decide.ParseDuration(strings.TrimSpace(text))
	if err != nil {
		return Change{}, fmt.Errorf("%q %w", text, err)
	} else if span == decide.Forever {
		return Change{}, errors.New(`it takes a duration: to keep the object, write "lapse ttl KIND/NAME never"`)
	}
	return Extend(span), nil
}

// ProtectFor is Protect for a duration as people type it, or never.
func ProtectFor(text, reason string) (Change, error) {
	span, err := decide.ParseDuration(strings.TrimSpace(text))
	switch reason = strings.TrimSpace(reason); {
	case err != nil:
		return Change{}, fmt.Errorf("the duration %q %w", text, err)
	case span == 0:
		return Change{}, fmt.Errorf(`the duration %q would protect nothing: give one such as 7d, or use "lapse unprotect"`, text)
	case utf8.RuneCountInString(reason) > decide.MaxProtectReason:
		return Change{}, fmt.Errorf("the reason has more than %d characters", decide.MaxProtectReason)
	case span == decide.Forever:
		span = 0
	}
	return Protect(span, reason), nil
}
