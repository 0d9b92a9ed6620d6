package heap

import "hash/maphash"

// nodeID names a key for as long as it is in the heap.
type nodeID int32

// none ends a chain. Node 0 is never used, so fresh buckets are empty.
const none nodeID = 0

// Nodes are kept in pages. One slice would be copied each time that it grew, and a first list would leave four times
// its size in garbage just when memory is at its peak.
const pageSize = 1024

type node[K comparable] struct {
	key  K
	hash uint32
	next nodeID // in the bucket's chain, or in the free list
}

// index is a chained hash table from key to position in the heap. A Go map would store each key a second time,
// hash it again at every pop, and allocate as its tombstones pile up.
type index[K comparable] struct {
	seed      maphash.Seed
	buckets   []nodeID // a power of two, and no fewer than the nodes
	pages     []*[pageSize]node[K]
	positions []int32 // by node; apart from nodes because every step of a sift writes one
	free      nodeID
}

func (x *index[K]) get(key K) nodeID {
	if x.buckets == nil {
		return none
	}
	return x.find(key, x.hash(key))
}

func (x *index[K]) put(key K) (id nodeID, added bool) {
	if x.buckets == nil {
		x.seed, x.buckets = maphash.MakeSeed(), make([]nodeID, 8)
		x.allocate() // none
	}
	hash := x.hash(key)
	if id = x.find(key, hash); id != none {
		// Equal keys may point into different memory; keeping the newer lets the older be collected.
		x.node(id).key = key
		return id, false
	}
	id = x.allocate()
	*x.node(id) = node[K]{key: key, hash: hash}
	x.link(id)
	return id, true
}

func (x *index[K]) remove(id nodeID) {
	link := x.bucket(x.node(id).hash)
	for *link != id {
		link = &x.node(*link).next
	}
	*link = x.node(id).next
	*x.node(id) = node[K]{next: x.free}
	x.free = id
}

func (x *index[K]) allocate() nodeID {
	if id := x.free; id != none {
		x.free = x.node(id).next
		return id
	}
	// The free list is empty, so every node is in use.
	count := len(x.positions)
	if count > len(x.buckets) {
		x.buckets = make([]nodeID, 2*len(x.buckets))
		for id := 1; id < count; id++ {
			x.link(nodeID(id))
		}
	}
	if count%pageSize == 0 {
		x.pages = append(x.pages, new([pageSize]node[K]))
	}
	x.positions = append(x.positions, 0)
	return nodeID(count)
}

func (x *index[K]) find(key K, hash uint32) nodeID {
	id := *x.bucket(hash)
	for id != none && (x.node(id).hash != hash || x.node(id).key != key) {
		id = x.node(id).next
	}
	return id
}

func (x *index[K]) link(id nodeID) {
	head := x.bucket(x.node(id).hash)
	x.node(id).next, *head = *head, id
}

func (x *index[K]) node(id nodeID) *node[K] {
	return &x.pages[uint32(id)/pageSize][uint32(id)%pageSize]
}

func (x *index[K]) bucket(hash uint32) *nodeID { return &x.buckets[int(hash)&(len(x.buckets)-1)] }

func (x *index[K]) hash(key K) uint32 { return uint32(maphash.Comparable(x.seed, key)) }
