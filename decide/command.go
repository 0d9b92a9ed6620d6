package decide

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// plainWord matches what a shell takes as it stands.
var plainWord = regexp.MustCompile(`^[\w./:@-]+$`)

// Spelling names the object as the commands take it, fit to be pasted into a shell.
func (id ObjectID) Spelling() string {
	word := id.Resource.String() + "/" + id.Name
	if !plainWord.MatchString(word) {
		word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	if id.Namespace == "" {
		return word
	}
	return word + " -n " + id.Namespace
}

// Postponement returns the command that puts off a forecast's deletion by a day, or by as much as its rule allows.
func (v Verdict) Postponement() string {
	object, room := v.Record.Key().ID().Spelling(), 24*time.Hour
	if v.Rule.Max > 0 {
		room = min(room, v.Rule.Cap(v.Record).Sub(v.Deadline)-time.Second) // the command rounds up
	}
	switch {
	case v.Rule.Policy != nil && !v.Rule.Renewable || room < time.Second:
		return fmt.Sprintf("lapse protect %s --for 1d", object)
	case room == 24*time.Hour:
		return fmt.Sprintf("lapse ttl %s --extend 1d", object)
	default:
		return fmt.Sprintf("lapse ttl %s --extend %s", object, room.Truncate(time.Second))
	}
}
