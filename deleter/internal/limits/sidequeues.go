package limits

import "sync"

// SideQueue is a queue beside the workers', for work that can take long. The zero SideQueue is none.
type SideQueue struct {
	// These tell one from another.
	Work, Tenant, Group string
	// Width is how many of its jobs run at once.
	Width int
}

// SideQueues runs the jobs of each side queue in order. It has no goroutine while it has no job.
type SideQueues struct {
	runners sync.WaitGroup

	mu      sync.Mutex
	waiting map[SideQueue][]func()
	running map[SideQueue]int
}

// NewSideQueues returns one with no job.
func NewSideQueues() *SideQueues {
	return &SideQueues{waiting: map[SideQueue][]func(){}, running: map[SideQueue]int{}}
}

// Wait returns once no job is left.
func (s *SideQueues) Wait() { s.runners.Wait() }

// Add never blocks.
func (s *SideQueues) Add(to SideQueue, job func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[to] == to.Width {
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
func (s *SideQueues) next(of SideQueue) func() {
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
