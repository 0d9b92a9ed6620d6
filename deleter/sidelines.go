package deleter

import (
	"sync"

	"github.com/kube-lapse/lapse/decide"
)

// archivedAtOnce is how many Namespaces are, each with a page of its contents in memory.
const archivedAtOnce = 8

// sideline is a queue beside the workers', for deletions that can take long. The zero sideline is none.
type sideline struct {
	tenant, group string
	ofNamespaces  bool
	width         int // how many of its keys are worked on at once
}

// sidelineOf picks those that read all of a Namespace, and those that evaluate a policy again and so wait for its turn.
func (d *Deleter) sidelineOf(verdict decide.Verdict, history history) sideline {
	resource, tenant := verdict.Record.Key().Resource, verdict.Rule.Namespace
	switch {
	case resource.IsNamespaces() && d.config.Archiving.Archive != nil:
		return sideline{ofNamespaces: true, width: archivedAtOnce}
	case resource.IsNamespaces():
		return sideline{ofNamespaces: true, width: d.lanes.width}
	case !verdict.Record.FromPolicies() || !verdict.Record.RestsOnLookups() && !history.contended:
		return sideline{}
	case tenant == "":
		return sideline{group: resource.Group, width: d.lanes.width}
	default:
		return sideline{tenant: tenant, group: resource.Group, width: max(1, d.config.Workers/4)}
	}
}

// sidelines runs the jobs of each sideline in order. It has no goroutine while it has no job.
type sidelines struct {
	runners sync.WaitGroup

	mu      sync.Mutex
	waiting map[sideline][]func()
	running map[sideline]int
}

func newSidelines() *sidelines {
	return &sidelines{waiting: map[sideline][]func(){}, running: map[sideline]int{}}
}

func (s *sidelines) add(to sideline, job func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[to] == to.width {
		s.waiting[to] = append(s.waiting[to], job)
		return
	}
	s.running[to]++
	s.runners.Go(func() {
		for ; job != nil; job = s.next(to) {
			job()
		}
	})
}

// next returns nil once the runner has no more to do.
func (s *sidelines) next(of sideline) func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if waiting := s.waiting[of]; len(waiting) > 0 {
		s.waiting[of] = waiting[1:]
		return waiting[0]
	}
	delete(s.waiting, of)
	if s.running[of]--; s.running[of] == 0 {
		delete(s.running, of)
	}
	return nil
}
