package decide

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
)

// Scope narrows what lapse may delete. It never narrows the search for protected objects. The zero Scope is everything.
type Scope struct {
	// Namespaces, if set, leaves only these Namespaces and the objects in them.
	Namespaces       []string
	Resources        ResourceNames
	ExcludeResources ResourceNames
	// Shard picks the labelled objects and the policies. A policy that it has runs on the whole scope, so that its
	// status has one writer and its limits hold for all its objects.
	Shard Shard
}

// Shard is one of Count shares, numbered from 1. The zero Shard is the whole.
type Shard struct{ Number, Count uint32 }

// Has goes by the object's namespace or, without one, its name. Installs of different releases must agree, so the hash
// can never change.
func (s Shard) Has(key Key) bool {
	if s.Count == 0 {
		return true
	}
	digest := sha256.Sum256([]byte(cmp.Or(key.Namespace(), key.Name())))
	return binary.BigEndian.Uint32(digest[:])%s.Count+1 == s.Number
}

// HasResource reports whether objects of the resource can be in scope.
func (s Scope) HasResource(resource *Resource) bool {
	return (len(s.Resources) == 0 || s.Resources.Include(resource)) && !s.ExcludeResources.Include(resource) && !s.ExcludeResources.Include(resource.Stored()) &&
		(len(s.Namespaces) == 0 || resource.Namespaced || resource.IsNamespaces())
}

// HasMember reports whether a release that is in scope may take the object along.
func (s Scope) HasMember(key Key) bool {
	return !s.ExcludeResources.Include(key.Resource) && s.HasNamespaceOf(key)
}

// HasNamespaceOf is HasNamespace for an object's namespace or, for a Namespace, its name.
func (s Scope) HasNamespaceOf(key Key) bool {
	if key.Resource.IsNamespaces() {
		return s.HasNamespace(key.Name())
	}
	return s.HasNamespace(key.Namespace())
}

// HasNamespace reports whether the Namespace and the objects in it can be in scope.
func (s Scope) HasNamespace(name string) bool {
	return len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, name)
}

// Admit refuses a rule that names a resource outside the scope.
func (s Scope) Admit(rule *Rule) error {
	for _, resource := range rule.Resources {
		if !s.HasResource(resource) {
			return fmt.Errorf("%s is outside lapse's scope: take it out of the policy, or widen --resources, --exclude-resources or --namespaces", resource)
		}
	}
	return nil
}

// AreasOf returns where the rule's objects are read. A namespaced policy is never shown anything else.
func (s Scope) AreasOf(rule *Rule) (areas []Area) {
	for _, resource := range rule.Resources {
		if rule.Namespace != "" || len(s.Namespaces) == 0 || !resource.Namespaced {
			areas = append(areas, resource.In(rule.Namespace))
			continue
		}
		for _, namespace := range slices.Compact(slices.Sorted(slices.Values(s.Namespaces))) {
			areas = append(areas, resource.In(namespace))
		}
	}
	return areas
}

// MissingRights returns what is needed and not granted in the rule's areas. A right on each name that the rule can
// match stands for the right on all.
func (s Scope) MissingRights(rule *Rule, needed Verbs, granted func(Target) Verbs) (missing Rights) {
	for _, where := range s.AreasOf(rule) {
		if where.Resource.IsReleases() {
			if lacking := VerbsToExpire &^ granted(Target{Area: where.Stored()}); lacking != 0 {
				missing = append(missing, Right{Verbs: lacking.Names(), Resource: where.Resource.Stored(), Namespace: where.Namespace})
			}
			continue
		}
		lacking := needed &^ granted(Target{Area: where})
		byName := lacking & rule.VerbsByName(where.Resource)
		if general := lacking &^ byName; general != 0 {
			missing = append(missing, Right{Verbs: general.Names(), Resource: where.Resource, Namespace: where.Namespace})
		}
		var onSome Verbs
		for _, name := range rule.Names[where.Resource] {
			if byName != 0 {
				onSome |= byName &^ granted(Target{where, name})
			}
		}
		if onSome != 0 {
			missing = append(missing, Right{Verbs: onSome.Names(), Resource: where.Resource, Namespace: where.Namespace, Names: rule.Names[where.Resource]})
		}
	}
	return missing
}
