package scaleup

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
)

// Buy opens new nodes for the pods that still have no place.
func (p *Packer) Buy() {
	if len(p.bought) > 0 {
		p.placeOnRoom(p.podGroups)
	}
	p.holdForPurchases()
	start := p.checkpoint()
	p.buyFor(p.podGroups)
	if p.blending, p.earlierWaves = p.staged(); p.blending {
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

// tiersIfShort batches the kinds by priority and, within one, puts first those with the fewest
// groups to go to. It returns nothing unless a limit left out pods that a group could hold, and
// that should have come before others.
func (p *Packer) tiersIfShort() [][]*equivalenceGroup {
	short := func(k *equivalenceGroup) bool {
		return k.left() > 0 && slices.ContainsFunc(p.suitedTo(k), func(o *option) bool { return !o.blocked })
	}
	if !slices.ContainsFunc(p.podGroups, short) || len(p.bought) == 0 {
		return nil
	}
	choices := map[*equivalenceGroup]int{}
	for _, k := range p.podGroups {
		for _, o := range p.options {
			if o != nil && !o.blocked && p.holds(o, k) {
				choices[k]++
			}
		}
	}
	byNeed := func(a, b *equivalenceGroup) int {
		return cmp.Or(cmp.Compare(b.priority(), a.priority()), cmp.Compare(choices[a], choices[b]))
	}
	var tiers [][]*equivalenceGroup
	for _, k := range slices.SortedStableFunc(slices.Values(p.podGroups), byNeed) {
		if last := len(tiers) - 1; last >= 0 && byNeed(tiers[last][0], k) == 0 {
			tiers[last] = append(tiers[last], k)
		} else {
			tiers = append(tiers, []*equivalenceGroup{k})
		}
	}
	if !slices.ContainsFunc(slices.Concat(tiers[:len(tiers)-1]...), short) {
		return nil
	}
	return tiers
}

// buyFor buys from the groups that the expanders prefer, and sends the overflow to the next.
func (p *Packer) buyFor(kinds []*equivalenceGroup) {
	for {
		placed := len(p.placed)
		if kinds = unplaced(kinds); len(kinds) == 0 {
			return
		}
		p.packInto(p.preferred(kinds), kinds, false)
		if len(p.placed) == placed {
			return
		}
		p.placeOnRoom(kinds)
	}
}

func unplaced(kinds []*equivalenceGroup) []*equivalenceGroup {
	return slices.DeleteFunc(slices.Clone(kinds), func(k *equivalenceGroup) bool { return k.left() == 0 })
}

func (p *Packer) holds(o *option, k *equivalenceGroup) bool {
	return o.template.Free.Holds(k.needs.Request) && p.model.Admits(k.needs, o.template)
}

// suitedTo returns the groups that may be grown for the kind's next pod, limits aside. A GPU
// node is not among them when a plain one would do, even if none is to be had.
func (p *Packer) suitedTo(k *equivalenceGroup) []*option {
	if k.suited != nil {
		return k.suited
	}
	suited := []*option{}
	for _, o := range p.options {
		if o != nil && p.holds(o, k) && (k.independent || p.model.CheckNew(k.needs, o.template) == fit.Fits) {
			suited = append(suited, o)
		}
	}
	if plain := func(o *option) bool { return o.GPUResource == "" }; slices.ContainsFunc(suited, plain) {
		suited = slices.DeleteFunc(suited, func(o *option) bool { return !plain(o) })
	}
	if k.independent {
		k.suited = suited
	}
	return suited
}

// packInto buys the cheapest mix of the offers that it can find for the kinds.
func (p *Packer) packInto(offers []*option, kinds []*equivalenceGroup, quick bool) {
	if len(offers) == 0 {
		return
	}
	var dependent, independent []*equivalenceGroup
	for _, k := range kinds {
		if k.independent {
			independent = append(independent, k)
		} else {
			dependent = append(dependent, k)
		}
	}
	if len(dependent) > 0 {
		p.packDependent(offers, dependent, independent)
	}
	// The search grows with the square of the kinds, so very many are dealt into alike hands.
	const maxKinds = 600
	independent = unplaced(independent)
	hands := (len(independent) + maxKinds - 1) / maxKinds
	for hand := range hands {
		var dealt []*equivalenceGroup
		for i := hand; i < len(independent); i += hands {
			if hand > 0 {
				p.useRoomFor(independent[i])
			}
			dealt = append(dealt, independent[i])
		}
		p.packTogether(offers, unplaced(dealt), quick || hands > 1)
	}
}

// siblings returns the offer and those balanced with it. Balancing does not undo a priority.
func (p *Packer) siblings(o *option) []*option {
	var siblings []*option
	for _, g := range p.sets.Siblings(o.Group) {
		if sibling := p.options[g.ID]; sibling != nil && sibling.rank == o.rank {
			siblings = append(siblings, sibling)
		}
	}
	return siblings
}

// smallest returns the smallest of the groups that can grow, or nil.
func (p *Packer) smallest(offers []*option) *option {
	var smallest *option
	for _, o := range offers {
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
	first := make([]*index.Pod, len(p.model.Nodes))
	for _, placed := range slices.Backward(p.placed) {
		first[placed.node.ID] = placed.pod
	}
	return first
}
