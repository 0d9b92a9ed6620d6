// Package heap is an indexed min-heap of keys ordered by expiry.
// It has no locks and no clock: an expiry is an int64 in the caller's unit.
package heap

// With four children to a slot the tree is half as deep as a binary one, and siblings share cache lines.
const arity = 4

// slot carries all that ordering needs, so that sifting compares no keys and follows no pointers.
type slot struct {
	at   int64
	seq  uint32 // breaks ties: the key that got its expiry first leaves first, unless the count has wrapped between them
	node nodeID
}

func (s slot) before(other slot) bool {
	return s.at < other.at || s.at == other.at && s.seq < other.seq
}

// Heap holds each key at most once, for up to 2³¹-1 keys. It allocates only when it grows past its largest size so far.
// The zero Heap is empty and ready to use. It is not safe for concurrent use.
type Heap[K comparable] struct {
	slots []slot
	index index[K]
	seq   uint32
}

// Len returns the number of keys.
func (h *Heap[K]) Len() int { return len(h.slots) }

// Set adds key, or moves it, to expire at the given time. A key whose expiry is unchanged keeps its place among its ties.
func (h *Heap[K]) Set(key K, at int64) {
	id, added := h.index.put(key)
	h.seq++
	entry := slot{at: at, seq: h.seq, node: id}
	if added {
		h.slots = append(h.slots, entry)
		h.up(len(h.slots)-1, entry)
		return
	}
	if position := int(h.index.positions[id]); h.slots[position].at != at {
		h.settle(position, entry)
	}
}

// Get returns the expiry of key, and whether the heap holds it.
func (h *Heap[K]) Get(key K) (at int64, ok bool) {
	id := h.index.get(key)
	if id == none {
		return 0, false
	}
	return h.slots[h.index.positions[id]].at, true
}

// Remove takes key out, and reports whether the heap held it.
func (h *Heap[K]) Remove(key K) bool {
	id := h.index.get(key)
	if id != none {
		h.removeAt(int(h.index.positions[id]))
	}
	return id != none
}

// RemoveFunc takes out every key for which drop returns true. It visits all keys; drop must not use the heap.
func (h *Heap[K]) RemoveFunc(drop func(K) bool) {
	var dropped []nodeID
	for _, entry := range h.slots {
		if drop(h.index.node(entry.node).key) {
			dropped = append(dropped, entry.node)
		}
	}
	for _, id := range dropped {
		h.removeAt(int(h.index.positions[id]))
	}
}

// Peek returns the key that expires first. ok is false when the heap is empty.
func (h *Heap[K]) Peek() (key K, at int64, ok bool) {
	if len(h.slots) == 0 {
		return key, 0, false
	}
	return h.index.node(h.slots[0].node).key, h.slots[0].at, true
}

// Pop is Peek, and takes that key out.
func (h *Heap[K]) Pop() (key K, at int64, ok bool) {
	if key, at, ok = h.Peek(); ok {
		h.removeAt(0)
	}
	return key, at, ok
}

func (h *Heap[K]) removeAt(position int) {
	h.index.remove(h.slots[position].node)
	last := h.slots[len(h.slots)-1]
	h.slots = h.slots[:len(h.slots)-1]
	if position < len(h.slots) {
		h.settle(position, last)
	}
}

// settle, up and down treat position as a hole, and move it until entry fits there.
func (h *Heap[K]) settle(position int, entry slot) {
	if position > 0 && entry.before(h.slots[(position-1)/arity]) {
		h.up(position, entry)
	} else {
		h.down(position, entry)
	}
}

func (h *Heap[K]) up(position int, entry slot) {
	for position > 0 {
		parent := (position - 1) / arity
		if !entry.before(h.slots[parent]) {
			break
		}
		h.place(position, h.slots[parent])
		position = parent
	}
	h.place(position, entry)
}

func (h *Heap[K]) down(position int, entry slot) {
	slots := h.slots
	for first := position*arity + 1; first < len(slots); first = position*arity + 1 {
		least := first
		for child := first + 1; child < min(first+arity, len(slots)); child++ {
			if slots[child].before(slots[least]) {
				least = child
			}
		}
		if !slots[least].before(entry) {
			break
		}
		h.place(position, slots[least])
		position = least
	}
	h.place(position, entry)
}

func (h *Heap[K]) place(position int, entry slot) {
	h.slots[position] = entry
	h.index.positions[entry.node] = int32(position)
}
