package heap_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kube-lapse/lapse/heap"
)

type entry struct {
	key int
	at  int64
}

// model is the obvious implementation: a slice in the order in which keys must leave.
type model []entry

func (m model) find(key int) int {
	return slices.IndexFunc(m, func(e entry) bool { return e.key == key })
}

func (m model) without(drop func(int) bool) model {
	return slices.DeleteFunc(m, func(e entry) bool { return drop(e.key) })
}

func (m model) with(key int, at int64) model {
	if i := m.find(key); i >= 0 && m[i].at == at {
		return m
	}
	m = m.without(func(k int) bool { return k == key })
	later := slices.IndexFunc(m, func(e entry) bool { return e.at > at })
	if later < 0 {
		later = len(m)
	}
	return slices.Insert(m, later, entry{key, at})
}

func TestRandomOperationsAgreeWithASortedSlice(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			keys, times := 4<<(seed%4*2), int64(2)<<(seed%3*4) // few times give many ties
			var h heap.Heap[int]
			var want model
			for range 4000 {
				key := random.IntN(keys)
				switch operation := random.IntN(200); {
				case operation < 120:
					at := random.Int64N(times) - times/2
					h.Set(key, at)
					want = want.with(key, at)
				case operation < 160:
					require.Equal(t, want.find(key) >= 0, h.Remove(key))
					want = want.without(func(k int) bool { return k == key })
				case operation < 199:
					popped, at, ok := h.Pop()
					require.Equal(t, len(want) > 0, ok)
					if ok {
						got := entry{popped, at}
						require.Equal(t, want[0], got)
						want = want[1:]
					}
				default:
					drop := func(k int) bool { return k%3 == key%3 }
					h.RemoveFunc(drop)
					want = want.without(drop)
				}
				requireAgreement(t, want, &h, key)
			}
			for _, next := range want {
				key, at, _ := h.Pop()
				got := entry{key, at}
				require.Equal(t, next, got)
			}
		})
	}
}

func requireAgreement(t *testing.T, want model, h *heap.Heap[int], key int) {
	t.Helper()
	require.Equal(t, len(want), h.Len())
	if first, at, ok := h.Peek(); ok {
		got := entry{first, at}
		require.Equal(t, want[0], got)
	}
	at, ok := h.Get(key)
	require.Equal(t, want.find(key) >= 0, ok)
	if ok {
		require.Equal(t, want[want.find(key)].at, at)
	}
}

func TestKeysOutliveTheGrowthOfTheHeap(t *testing.T) {
	keys := names(5000)
	var h heap.Heap[string]
	for i, key := range keys {
		h.Set(key, int64(-i))
	}
	for i, key := range slices.Backward(keys) {
		at, ok := h.Get(key)
		require.True(t, ok)
		require.Equal(t, int64(-i), at)
		popped, _, _ := h.Pop()
		require.Equal(t, key, popped)
	}
	assert.Zero(t, h.Len())
}

func TestTheZeroHeapIsEmpty(t *testing.T) {
	var h heap.Heap[string]
	_, _, ok := h.Pop()
	assert.False(t, ok)
	assert.False(t, h.Remove("absent"))
}

func TestEverNewKeysAtASteadySizeAllocateNothing(t *testing.T) {
	const size, rounds = 1000, 20_000
	keys := names(size + 2*rounds)
	var h heap.Heap[string]
	next := 0
	add := func() {
		h.Set(keys[next], int64(next%97))
		next++
	}
	for range size {
		add()
	}
	assert.Zero(t, testing.AllocsPerRun(1, func() {
		for range rounds {
			h.Pop()
			add()
		}
	}))
}

func names(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = "preview-environments/build-artifact-" + strconv.Itoa(i)
	}
	return keys
}
