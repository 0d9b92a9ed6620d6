package heap_test

import (
	stdheap "container/heap"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/kube-lapse/lapse/heap"
)

type queue interface {
	Set(key string, at int64)
	Pop() (key string, at int64, ok bool)
}

// horizon is how many distinct expiries are in play: an hour of seconds.
const horizon = 3600

func BenchmarkPopAndSet(b *testing.B) {
	compare(b, func(q queue, _ []string, random *rand.Rand) {
		key, at, _ := q.Pop()
		q.Set(key, at+1+random.Int64N(horizon))
	})
}

func BenchmarkMove(b *testing.B) {
	compare(b, func(q queue, keys []string, random *rand.Rand) {
		q.Set(keys[random.IntN(len(keys))], random.Int64N(horizon))
	})
}

// BenchmarkFill is what a first list does to the heap. Its garbage is part of lapse's peak memory.
func BenchmarkFill(b *testing.B) {
	keys := names(100_000)
	b.ReportAllocs()
	for b.Loop() {
		var h heap.Heap[string]
		for i, key := range keys {
			h.Set(key, int64(i%horizon))
		}
	}
}

func compare(b *testing.B, step func(queue, []string, *rand.Rand)) {
	b.Helper()
	for _, size := range []int{1_000, 100_000, 1_000_000} {
		keys := names(size)
		run := func(name string, empty func() queue) {
			b.Run(fmt.Sprintf("size=%d/heap=%s", size, name), func(b *testing.B) {
				q, random := empty(), rand.New(rand.NewPCG(1, 0))
				for _, key := range keys {
					q.Set(key, random.Int64N(horizon))
				}
				b.ReportAllocs()
				for b.Loop() {
					step(q, keys, random)
				}
			})
		}
		run("lapse", func() queue { return &heap.Heap[string]{} })
		run("container", func() queue { return &standard{byKey: map[string]*item{}} })
	}
}

// standard gives container/heap the same abilities: lookup by key, and stable ties.
type standard struct {
	items items
	byKey map[string]*item
	seq   uint64
}

func (s *standard) Set(key string, at int64) {
	s.seq++
	if it, ok := s.byKey[key]; ok {
		it.at, it.seq = at, s.seq
		stdheap.Fix(&s.items, it.position)
		return
	}
	it := &item{key: key, at: at, seq: s.seq}
	s.byKey[key] = it
	stdheap.Push(&s.items, it)
}

func (s *standard) Pop() (string, int64, bool) {
	it := stdheap.Pop(&s.items).(*item)
	delete(s.byKey, it.key)
	return it.key, it.at, true
}

type item struct {
	key      string
	at       int64
	seq      uint64
	position int
}

type items []*item

func (s *items) Len() int { return len(*s) }

func (s *items) Less(i, j int) bool {
	a, b := (*s)[i], (*s)[j]
	return a.at < b.at || a.at == b.at && a.seq < b.seq
}

func (s *items) Swap(i, j int) {
	all := *s
	all[i], all[j] = all[j], all[i]
	all[i].position, all[j].position = i, j
}

func (s *items) Push(value any) {
	it := value.(*item)
	it.position = len(*s)
	*s = append(*s, it)
}

func (s *items) Pop() any {
	last := (*s)[len(*s)-1]
	*s = (*s)[:len(*s)-1]
	return last
}
