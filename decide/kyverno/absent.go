package kyverno

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/kube-lapse/lapse/decide/kyverno/internal/jmes"
)

// maxAbsent bounds the notes of one policy on what it reads in vain.
const maxAbsent = 8

// noteAbsent warns of each variable that an expression names and no cleanup has. Kyverno admits such a policy, and it
// then fails for every object or, with a fallback, treats them all alike.
func (c *common) noteAbsent(where string, reads jmes.Reads, entries []*contextEntry) {
	for _, member := range reads.Request {
		if member == "object" || member == "oldObject" {
			c.warn("%s reads request.%s, which no cleanup has: write target", where, member)
		} else if member != "namespace" {
			c.warn("%s reads request.%.64q, and a cleanup has only request.namespace", where, member)
		}
	}
	if reads.Everything { // an inserted name may be any
		return
	}
	for _, root := range slices.Sorted(maps.Keys(reads.Roots)) {
		if !isTaken(root, entries) {
			c.warn("%s reads %.64q, which is no variable there: write target for the object, or define it earlier in context", where, root)
		}
	}
}

var barePath = regexp.MustCompile(`^\s*(target|request\.object)\.(metadata|spec|status|data)\b[^{]*$`)

// noteBarePath warns of a key that lacks its braces, and so is the same text for every object.
func (c *common) noteBarePath(where string, key any) {
	if text, _ := key.(string); barePath.MatchString(text) {
		c.warn("the key of %s is plain text: put it in {{ }}", where)
	}
}

func (c *common) warn(format string, values ...any) {
	if note := fmt.Sprintf(format, values...); len(c.notes) < maxAbsent && !slices.Contains(c.notes, note) {
		c.notes = append(c.notes, note)
	}
}

func isTaken(name string, entries []*contextEntry) bool {
	return name == targetVariable || name == requestVariable || name == imagesVariable ||
		slices.ContainsFunc(entries, func(e *contextEntry) bool { return e.name == name })
}
