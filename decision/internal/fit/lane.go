package fit

import "math/bits"

// maxTreeWidth bounds the amounts that a lane's tree follows. A pod that asks for a further resource
// is led to the nodes that offer it.
const maxTreeWidth = 12

// abridge fills one of the tree's vectors. Its last amount is the lesser of CPU and memory, at 4 GiB
// a core. Without that, nodes that are out of one beside nodes that are out of the other would seem roomy.
func abridge(into, whole Vector) {
	const bytesPerMilliCPU = 4 << 20
	copy(into, whole)
	into[len(into)-1] = min(whole[CPU], whole[Memory]/bytesPerMilliCPU)
}

// lane is some of a Finder's nodes, in its order. It keeps the most free of each resource over ranges
// of them, so that it passes over full nodes without looking at them.
type lane struct {
	sim   *Sim
	nodes []*Node
	// slots are the nodes' places in the Finder. It is nil for the lane of all.
	slots         []int
	leaves, width int
	most          []int64 // a binary tree of vectors, with the root at 1

	// barred is what searches have learned. eased lists the places that have since lost a pod or opened.
	barred map[obstacle]*barred
	eased  []int
}

func (l *lane) vector(at int) Vector { return l.most[at*l.width : (at+1)*l.width] }

func (l *lane) rebuild() {
	for l.leaves = 1; l.leaves < len(l.nodes); {
		l.leaves *= 2
	}
	l.width = min(len(l.sim.Resources)+1, maxTreeWidth)
	l.most = make([]int64, 2*l.leaves*l.width)
	l.sim.spend(len(l.nodes))
	for place := range l.nodes {
		l.setLeaf(place)
	}
	for at := l.leaves - 1; at >= 1; at-- {
		l.merge(at)
	}
}

// refresh follows a change to a node. eased says that it may now take a pod that it refused.
func (l *lane) refresh(place int, eased bool) {
	if eased && len(l.barred) > 0 {
		l.eased = append(l.eased, place)
	}
	l.setLeaf(place)
	for at := (l.leaves + place) / 2; at >= 1 && l.merge(at); {
		at /= 2
	}
}

func (l *lane) setLeaf(place int) {
	leaf := l.vector(l.leaves + place)
	if place < len(l.nodes) && !l.nodes[place].vacated && l.nodes[place].Free[Pods] > 0 {
		abridge(leaf, l.nodes[place].Free)
	} else {
		clear(leaf)
	}
}

func (l *lane) merge(at int) (changed bool) {
	parent, left, right := l.vector(at), l.vector(2*at), l.vector(2*at+1)
	for d := range parent {
		if most := max(left[d], right[d]); most != parent[d] {
			parent[d], changed = most, true
		}
	}
	return changed
}

// withRoom returns the first place in [from, to) that has room for the pod, or -1.
func (l *lane) withRoom(needs *Needs, from, to int) int {
	var buffer [maxTreeWidth]int64
	request, place, visited := Vector(buffer[:l.width]), -1, 0
	abridge(request, needs.Request)
	if from >= to || !l.vector(1).Holds(request) {
		return -1
	}
	depth := bits.Len(uint(l.leaves))
	for at := l.leaves + from; place < 0; visited++ {
		switch {
		case !l.vector(at).Holds(request):
			// The next range to the right is the sibling of the nearest ancestor that is a left child.
			at = at>>bits.TrailingZeros(^uint(at)) + 1
			if at == 1 || at<<(depth-bits.Len(uint(at)))-l.leaves >= to {
				l.sim.spend(visited / 4)
				return -1
			}
		case at < l.leaves:
			at *= 2
		default:
			place = at - l.leaves
		}
	}
	l.sim.spend(visited / 4)
	return place
}

// first returns the first place in [from, to) that the pod fits, or -1. It does not look again where
// one of the pod's obstacles has been met, by this pod or another.
func (l *lane) first(needs *Needs, obstacles []obstacle, from, to int) int {
	if from >= to {
		return -1
	}
	known := make([]*barred, 0, 8)
	for _, o := range obstacles {
		known = append(known, l.barredBy(o))
	}
	l.sim.spend(len(known) * (2 + (to-from)/1024))
	for place := firstOpen(known, from, to); place < to; place = firstOpen(known, place, to) {
		roomy := l.withRoom(needs, place, to)
		if roomy < 0 {
			roomy = to
		}
		if roomy > place {
			l.sim.spend(1)
			known[tooLarge].add(place, roomy)
			place = roomy
			continue
		}
		rule := l.sim.Check(needs, l.nodes[place])
		if rule == Fits {
			return place
		}
		for i := range obstacles {
			if obstacles[i].explains(rule, l.nodes[place]) {
				known[i].add(place, place+1)
			}
		}
		place++
	}
	return -1
}

// barredBy returns where the obstacle is known to be, brought up to date.
func (l *lane) barredBy(o obstacle) *barred {
	b := l.barred[o]
	if b == nil {
		if l.barred == nil {
			l.barred = map[obstacle]*barred{}
		}
		b = new(barred)
		l.barred[o] = b
	}
	if eased := l.eased[b.seen:]; len(eased) > 64*len(b.words) {
		b.words = b.words[:0] // It is quicker to start again.
	} else {
		l.sim.spend(len(eased) / 32)
		for _, place := range eased {
			b.remove(place)
		}
	}
	b.seen = len(l.eased)
	return b
}

// barred is a set of a lane's places.
type barred struct {
	words []uint64
	// seen is how much of the lane's eased list it allows for.
	seen int
}

// add adds the places in [from, to).
func (b *barred) add(from, to int) {
	if short := (to+63)/64 - len(b.words); short > 0 {
		b.words = append(b.words, make([]uint64, short)...)
	}
	for from < to {
		count := min(to-from, 64-from%64)
		b.words[from/64] |= (1<<count - 1) << (from % 64)
		from += count
	}
}

func (b *barred) remove(place int) {
	if place/64 < len(b.words) {
		b.words[place/64] &^= 1 << (place % 64)
	}
}

// firstOpen returns the first place from the given one that is in none of the sets, or end or more.
func firstOpen(sets []*barred, from, end int) int {
	for ; from < end; from += 64 - from%64 {
		var closed uint64
		for _, b := range sets {
			if from/64 < len(b.words) {
				closed |= b.words[from/64]
			}
		}
		if open := ^closed >> (from % 64); open != 0 {
			return from + bits.TrailingZeros64(open)
		}
	}
	return end
}
