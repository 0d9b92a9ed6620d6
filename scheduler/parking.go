package scheduler

import "github.com/kube-lapse/lapse/decide"

// parking holds the keys that a worker has handed back to wait, by what they wait on.
type parking struct {
	keys    map[decide.Key][]decide.Dependency
	waiters map[decide.Dependency]map[decide.Key]bool
}

func (p *parking) add(key decide.Key, on []decide.Dependency) {
	if p.keys == nil {
		p.keys, p.waiters = map[decide.Key][]decide.Dependency{}, map[decide.Dependency]map[decide.Key]bool{}
	}
	p.keys[key] = on
	for _, dependency := range on {
		if dependency == decide.OnItself {
			continue
		}
		if p.waiters[dependency] == nil {
			p.waiters[dependency] = map[decide.Key]bool{}
		}
		p.waiters[dependency][key] = true
	}
}

func (p *parking) remove(key decide.Key) {
	on, parked := p.keys[key]
	if !parked {
		return
	}
	for _, dependency := range on {
		if delete(p.waiters[dependency], key); len(p.waiters[dependency]) == 0 {
			delete(p.waiters, dependency)
		}
	}
	if delete(p.keys, key); len(p.keys) == 0 {
		*p = parking{} // a map never gives back its room
	}
}
