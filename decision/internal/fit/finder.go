package fit

import "slices"

// patience is how many nodes with room may refuse a pod before the Finder works out where it is worth looking.
const patience = 8

// Finder finds the first node of a list that a pod fits. It passes over full nodes and, for a pod that
// is hard to place, over those that lack a trait which the pod needs or where it would meet an
// [obstacle] that is known.
// A node is in one Finder at a time: the one that took it last.
type Finder struct {
	sim *Sim
	all lane
	// registered is how many nodes at the start of the list are. Only those are in the lanes by trait.
	registered int
	byTrait    map[trait]*lane
	// seats are, by slot, a node's places in those lanes.
	seats [][]seat
	// future is nil unless the Finder has a catalogue.
	future *futureNodes
}

type seat struct {
	lane  *lane
	place int
}

// Finder returns a Finder that tries the nodes in the order given.
func (s *Sim) Finder(nodes []*Node) *Finder {
	f := &Finder{sim: s, all: lane{sim: s, nodes: nodes}}
	for slot, node := range nodes {
		node.finder, node.slot = f, slot
		if node.Host != nil && f.registered == slot {
			f.registered++
		}
	}
	f.all.rebuild()
	return f
}

// Nodes returns its list.
func (f *Finder) Nodes() []*Node { return f.all.nodes }

// Add puts the node that was opened last at the end of the list. Undoing its opening removes it.
func (f *Finder) Add(node *Node) {
	node.finder, node.slot = f, len(f.all.nodes)
	f.all.nodes = append(f.all.nodes, node)
	if len(f.all.nodes) > f.all.leaves {
		f.all.rebuild()
	}
	f.refresh(node.slot, true)
	f.future.add(node)
}

// Find returns the first node that fits, starting at a place in the list and wrapping round, and
// the place to start from for the next such pod.
func (f *Finder) Find(needs *Needs, from int) (*Node, int) {
	nodes := f.all.nodes
	if from < len(nodes) && f.sim.Check(needs, nodes[from]) == Fits {
		return nodes[from], from
	}
	slot := f.search(needs, from+1, len(nodes))
	if slot < 0 {
		slot = f.search(needs, 0, min(from, len(nodes)))
	}
	if slot < 0 {
		return nil, from
	}
	return nodes[slot], slot
}

// search returns the first slot in [from, to) that the pod fits, or -1.
func (f *Finder) search(needs *Needs, from, to int) int {
	slot := from - 1
	for range patience {
		if slot = f.all.withRoom(needs, slot+1, to); slot < 0 || f.sim.Check(needs, f.all.nodes[slot]) == Fits {
			return slot
		}
	}
	from, obstacles := slot+1, f.sim.obstaclesOf(needs)
	if from < f.registered {
		if n := f.sim.narrowest(needs); n.known && n.nodes < len(f.sim.ix.Hosts()) {
			if slot := f.searchAmong(n.traits, needs, obstacles, from, min(to, f.registered)); slot >= 0 {
				return slot
			}
			from = f.registered
		}
	}
	if from >= f.registered && from < to {
		if slot, few := f.searchFuture(needs, from, to); few {
			return slot
		}
	}
	return f.all.first(needs, obstacles, from, to)
}

func (f *Finder) searchAmong(traits []trait, needs *Needs, obstacles []obstacle, from, to int) int {
	found := -1
	for _, t := range traits {
		l := f.laneOf(t)
		start, _ := slices.BinarySearch(l.slots, from)
		end, _ := slices.BinarySearch(l.slots, to)
		if place := l.first(needs, obstacles, start, end); place >= 0 {
			found, to = l.slots[place], l.slots[place]
		}
	}
	f.sim.spend(6 * len(traits))
	return found
}

func (f *Finder) laneOf(t trait) *lane {
	if l := f.byTrait[t]; l != nil {
		return l
	}
	if f.byTrait == nil {
		f.byTrait, f.seats = map[trait]*lane{}, make([][]seat, f.registered)
	}
	l := &lane{sim: f.sim}
	for _, node := range f.sim.nodesWith(t) {
		if node.finder == f && node.slot < f.registered {
			l.slots = append(l.slots, node.slot)
		}
	}
	slices.Sort(l.slots)
	for place, slot := range l.slots {
		l.nodes, f.seats[slot] = append(l.nodes, f.all.nodes[slot]), append(f.seats[slot], seat{l, place})
	}
	l.rebuild()
	f.byTrait[t] = l
	return l
}

func (f *Finder) dropLast() {
	f.future.drop(f.all.nodes[len(f.all.nodes)-1])
	f.all.nodes = f.all.nodes[:len(f.all.nodes)-1]
	f.refresh(len(f.all.nodes), false)
}

func (f *Finder) refresh(slot int, eased bool) {
	f.all.refresh(slot, eased)
	if slot < len(f.seats) {
		for _, seat := range f.seats[slot] {
			seat.lane.refresh(seat.place, eased)
		}
	}
}
