package fit

// Finder finds the first node of a list that a pod fits. It keeps the most free of each resource
// over ranges of the list, so that it passes over full nodes without looking at them.
// A node is in one Finder at a time: the one that took it last.
type Finder struct {
	sim    *Sim
	nodes  []*Node
	leaves int
	most   []int64 // a binary tree of vectors, with the root at 1
}

// Finder returns a Finder that tries the nodes in the order given.
func (s *Sim) Finder(nodes []*Node) *Finder {
	f := &Finder{sim: s, nodes: nodes}
	f.rebuild()
	return f
}

// Nodes returns its list.
func (f *Finder) Nodes() []*Node { return f.nodes }

// Add puts the node that was opened last at the end of the list. Undoing its opening removes it.
func (f *Finder) Add(node *Node) {
	f.nodes = append(f.nodes, node)
	if len(f.nodes) > f.leaves {
		f.rebuild()
		return
	}
	node.finder, node.slot = f, len(f.nodes)-1
	f.refresh(node.slot)
}

// Find returns the first node that fits, starting at a place in the list and wrapping round, and
// the place to start from for the next such pod.
func (f *Finder) Find(needs *Needs, from int) (*Node, int) {
	if from < len(f.nodes) && f.sim.Check(needs, f.nodes[from]) == Fits {
		return f.nodes[from], from
	}
	slot := f.search(needs, 1, 0, f.leaves, from+1, len(f.nodes))
	if slot < 0 {
		slot = f.search(needs, 1, 0, f.leaves, 0, min(from, len(f.nodes)))
	}
	if slot < 0 {
		return nil, from
	}
	return f.nodes[slot], slot
}

// search looks for a slot in [from, to) under the tree node that spans [low, high).
func (f *Finder) search(needs *Needs, at, low, high, from, to int) int {
	f.sim.Work.Spend(1)
	if high <= from || low >= to || !f.vector(at).Holds(needs.Request) {
		return -1
	}
	if high-low == 1 {
		if f.sim.Check(needs, f.nodes[low]) == Fits {
			return low
		}
		return -1
	}
	middle := (low + high) / 2
	if slot := f.search(needs, 2*at, low, middle, from, to); slot >= 0 {
		return slot
	}
	return f.search(needs, 2*at+1, middle, high, from, to)
}

func (f *Finder) vector(at int) Vector {
	width := len(f.sim.Resources)
	return f.most[at*width : (at+1)*width]
}

func (f *Finder) rebuild() {
	for f.leaves = 1; f.leaves < len(f.nodes); {
		f.leaves *= 2
	}
	f.most = make([]int64, 2*f.leaves*len(f.sim.Resources))
	for slot, node := range f.nodes {
		node.finder, node.slot = f, slot
		f.setLeaf(slot)
	}
	for at := f.leaves - 1; at >= 1; at-- {
		f.merge(at)
	}
}

func (f *Finder) dropLast() {
	f.nodes = f.nodes[:len(f.nodes)-1]
	f.refresh(len(f.nodes))
}

func (f *Finder) refresh(slot int) {
	f.setLeaf(slot)
	for at := (f.leaves + slot) / 2; at >= 1 && f.merge(at); {
		at /= 2
	}
}

func (f *Finder) setLeaf(slot int) {
	leaf := f.vector(f.leaves + slot)
	if slot < len(f.nodes) && !f.nodes[slot].vacated && f.nodes[slot].Free[Pods] > 0 {
		copy(leaf, f.nodes[slot].Free)
	} else {
		clear(leaf)
	}
}

func (f *Finder) merge(at int) (changed bool) {
	parent, left, right := f.vector(at), f.vector(2*at), f.vector(2*at+1)
	for d := range parent {
		if most := max(left[d], right[d]); most != parent[d] {
			parent[d], changed = most, true
		}
	}
	return changed
}
