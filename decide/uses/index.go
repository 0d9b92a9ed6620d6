package uses

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/decide"
)

// maxNamed is how many of an object's users are named.
const maxNamed = 5

// Index counts the references of holders. It is not safe for concurrent writes.
type Index struct {
	counts   map[Ref]int32
	patterns map[pattern]int32
	// These are nil unless users are to be named.
	holders        map[Ref][]decide.Key
	patternHolders map[pattern][]decide.Key
}

// NewIndex returns an empty one. One that is naming can say who uses an object, and no holder may be removed from it.
func NewIndex(naming bool) *Index {
	x := &Index{counts: map[Ref]int32{}, patterns: map[pattern]int32{}}
	if naming {
		x.holders, x.patternHolders = map[Ref][]decide.Key{}, map[pattern][]decide.Key{}
	}
	return x
}

// Replace takes one holder out and puts another in. Either may be nil. It returns the references that have come or gone.
func (x *Index) Replace(old, next *Holder) (changed []Ref) {
	// What both have is counted up first, and so never looks unused.
	for i, holder := range []*Holder{next, old} {
		if holder == nil {
			continue
		}
		step := int32(1 - 2*i)
		for _, ref := range holder.refs {
			if count(x.counts, x.holders, ref, holder.key, step) {
				changed = append(changed, ref)
			}
		}
		for _, each := range holder.patterns {
			if count(x.patterns, x.patternHolders, each, holder.key, step) {
				changed = append(changed, newRef(everything, each.namespace, ""))
			}
		}
	}
	return changed
}

// count reports whether the reference has come or gone.
func count[R comparable](counts map[R]int32, holders map[R][]decide.Key, ref R, holder decide.Key, step int32) bool {
	if holders != nil && len(holders[ref]) <= maxNamed {
		holders[ref] = append(holders[ref], holder)
	}
	before := counts[ref]
	if counts[ref] = before + step; before+step == 0 {
		delete(counts, ref)
	}
	return before == 0 || before+step == 0
}

// Uses reports whether some holder uses the object.
func (x *Index) Uses(key decide.Key) (used bool) {
	x.find(key, func([]decide.Key) { used = true })
	return used
}

// Users says what uses the object. An Index that is not naming gives no names, as they may be another tenant's.
func (x *Index) Users(key decide.Key) string {
	if x.holders == nil {
		return "something uses it"
	}
	var users []string
	x.find(key, func(holders []decide.Key) {
		for _, holder := range holders {
			users = append(users, holder.String())
		}
	})
	if users = slices.Compact(slices.Sorted(slices.Values(users))); len(users) > maxNamed {
		users = append(users[:maxNamed], "and more")
	}
	return fmt.Sprint("it is used by ", strings.Join(users, ", "))
}

// find calls found for each reference to the object.
func (x *Index) find(key decide.Key, found func(holders []decide.Key)) {
	of, _ := kindOf(key.Resource)
	namespace, name := DigestOf(key.Namespace()), key.Name()
	named := uint64(DigestOf(name)) << kindBits
	refs := [...]Ref{
		{namespace, named | uint64(of)}, {namespace, named}, {namespace, uint64(everything)},
		{Anywhere, named | uint64(of)}, {Anywhere, named}, {Anywhere, uint64(everything)}, {},
	}
	if of == claim {
		refs[len(refs)-1] = newRef(claimStem, key.Namespace(), decide.ClaimStem(name))
	}
	for _, ref := range refs {
		if x.counts[ref] > 0 {
			found(x.holders[ref])
		}
	}
	for each := range x.patterns {
		if of != secret || each.namespace != "" && each.namespace != key.Namespace() {
			continue
		}
		// A name that is one variable would match every Secret, so it must be something that the variable can stand for.
		if matches, _ := path.Match(each.name, name); matches && (each.name != "*" || x.counts[newRef(parameter, "", name)] > 0) {
			found(x.patternHolders[each])
		}
	}
}
