package scaleup

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/demand"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
)

// Buy opens the nodes that requests order, and then new ones for the pods that still have no place.
// orders are further requests for nodes of a group.
func (p *Packer) Buy(orders ...*demand.Request) {
	p.order(slices.Concat(p.requests, orders))
	if len(p.bought) > 0 {
		p.placeOnRoom(p.podGroups)
	}
	p.holdForPurchases()
	start := p.checkpoint()
	p.buyFor(p.podGroups)
	p.blending, p.earlierWaves = p.staged()
	if p.blending {
		p.rollBack(start)
		p.buyFor(p.podGroups)
	}
	if tiers := p.tiersIfShort(); len(tiers) > 1 {
		p.rollBack(start)
		for _, tier := range tiers {
			p.placeOnRoom(tier)
			p.buyFor(tier)
		}
	}
	p.evenOutSpreads()
	p.dropUnused()
}

// tiersIfShort batches the equivalence groups by priority and, within one, puts first those with the fewest
// groups to go to. It returns nothing unless a limit left out pods that a group could hold, and
// that should have come before others.
func (p *Packer) tiersIfShort() [][]*equivalenceGroup {
	short := func(eg *equivalenceGroup) bool {
		return eg.left() > 0 && slices.ContainsFunc(p.suitedTo(eg), func(o *option) bool { return !o.blocked })
	}
	if !slices.ContainsFunc(p.podGroups, short) || len(p.bought) == 0 {
		return nil
	}
	choices := map[*equivalenceGroup]int{}
	for _, eg := range p.podGroups {
		for _, o := range p.options {
			if o != nil && !o.blocked && p.holds(o, eg) {
				choices[eg]++
			}
		}
	}
	byNeed := func(a, b *equivalenceGroup) int {
		return cmp.Or(cmp.Compare(b.priority(), a.priority()), cmp.Compare(choices[a], choices[b]))
	}
	var tiers [][]*equivalenceGroup
	for _, eg := range slices.SortedStableFunc(slices.Values(p.podGroups), byNeed) {
		if last := len(tiers) - 1; last >= 0 && byNeed(tiers[last][0], eg) == 0 {
			tiers[last] = append(tiers[last], eg)
		} else {
			tiers = append(tiers, []*equivalenceGroup{eg})
		}
	}
	if !slices.ContainsFunc(slices.Concat(tiers[:len(tiers)-1]...), short) {
		return nil
	}
	return tiers
}

// buyFor buys from the groups that the expanders prefer, and sends the overflow to the next.
func (p *Packer) buyFor(podGroups []*equivalenceGroup) {
	for {
		placed := len(p.placed)
		podGroups = unplaced(podGroups)
		if len(podGroups) == 0 {
			return
		}
		p.packInto(p.preferred(podGroups), podGroups, false)
		if len(p.placed) == placed {
			return
		}
		p.placeOnRoom(podGroups)
	}
}

func unplaced(podGroups []*equivalenceGroup) []*equivalenceGroup {
	return slices.DeleteFunc(slices.Clone(podGroups), func(eg *equivalenceGroup) bool { return eg.left() == 0 })
}

func (p *Packer) holds(o *option, eg *equivalenceGroup) bool {
	return o.template.Free.Holds(eg.needs.Request) && p.Model.Admits(eg.needs, o.template)
}

// suitedTo returns the groups that may be grown for the equivalence group's next pod, limits aside. A GPU
// node is not among them when a plain one would do, even if none is to be had.
func (p *Packer) suitedTo(eg *equivalenceGroup) []*option {
	if eg.suited != nil {
		return eg.suited
	}
	suited := []*option{}
	for _, o := range p.options {
		if o != nil && p.holds(o, eg) && (eg.independent || p.Model.CheckNew(eg.needs, o.template) == fit.Fits) {
			suited = append(suited, o)
		}
	}
	if plain := func(o *option) bool { return !o.Accelerators.Any() }; slices.ContainsFunc(suited, plain) {
		suited = slices.DeleteFunc(suited, func(o *option) bool { return !plain(o) })
	}
	if eg.independent {
		eg.suited = suited
	}
	return suited
}

// packInto buys the cheapest mix of the options that it can find for the equivalence groups.
func (p *Packer) packInto(options []*option, podGroups []*equivalenceGroup, quick bool) {
	if len(options) == 0 {
		return
	}
	var dependent, independent []*equivalenceGroup
	for _, eg := range podGroups {
		if eg.independent {
			independent = append(independent, eg)
		} else {
			dependent = append(dependent, eg)
		}
	}
	if len(dependent) > 0 {
		p.packDependent(options, dependent, independent)
	}
	// The search grows with the square of the equivalence groups. Very many are therefore solved in
	// batches, each of which takes every nth one, so that it has large pods and small.
	const maxBatch = 600
	independent = unplaced(independent)
	batches := (len(independent) + maxBatch - 1) / maxBatch
	for n := range batches {
		var batch []*equivalenceGroup
		for i := n; i < len(independent); i += batches {
			if n > 0 {
				p.useRoomFor(independent[i])
			}
			batch = append(batch, independent[i])
		}
		p.packTogether(options, unplaced(batch), quick || batches > 1)
	}
}

// siblings returns the option and those balanced with it. Balancing does not undo a priority.
func (p *Packer) siblings(o *option) []*option {
	var siblings []*option
	for _, g := range p.Sets.Siblings(o.Group) {
		if sibling := p.options[g.ID]; sibling != nil && sibling.rank == o.rank {
			siblings = append(siblings, sibling)
		}
	}
	return siblings
}

// smallest returns the smallest of the groups that can grow, or nil.
func (p *Packer) smallest(options []*option) *option {
	var smallest *option
	for _, o := range options {
		if p.available(o) && (smallest == nil || o.size < smallest.size) {
			smallest = o
		}
	}
	return smallest
}

func (p *Packer) dropUnused() {
	used := p.podsByNode()
	p.bought = slices.DeleteFunc(p.bought, func(node *newNode) bool {
		if node.ordered || used[node.ID] != nil {
			return false
		}
		p.count(node.option, -1)
		return true
	})
}

// podsByNode returns, by node ID, the first pod placed there.
func (p *Packer) podsByNode() []*index.Pod {
	first := make([]*index.Pod, len(p.Model.Nodes))
	for _, placed := range slices.Backward(p.placed) {
		first[placed.node.ID] = placed.pod
	}
	return first
}
