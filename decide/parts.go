package decide

// Parts is a tree of the fields of an object that a rule can read. A list passes its Parts on to each element.
// If it is nil, that may be all of them.
type Parts map[string]Parts

// With returns the Parts with all that is at the path. It may change p.
func (p Parts) With(path ...string) Parts {
	if p == nil || len(path) == 0 {
		return nil
	}
	inner, known := p[path[0]]
	if !known {
		inner = Parts{}
	}
	p[path[0]] = inner.With(path[1:]...)
	return p
}

// PartsOf returns all that one of the rules can read.
func PartsOf(rules []*Rule) Parts {
	all := Parts{}
	for _, rule := range rules {
		all = all.add(rule.Parts)
	}
	return all
}

// add may change p, and shares nothing with other.
func (p Parts) add(other Parts) Parts {
	if p == nil || other == nil {
		return nil
	}
	for name, more := range other {
		inner, known := p[name]
		if !known {
			inner = Parts{}
		}
		p[name] = inner.add(more)
	}
	return p
}
