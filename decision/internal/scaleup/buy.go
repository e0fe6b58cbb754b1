package scaleup

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/demand"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/order"
)

// Buy opens the nodes that requests order, and then new ones for the pods that still have no place.
// orders are further requests for nodes of a group.
func (p *Packer) Buy(orders ...*demand.Request) {
	p.order(slices.Concat(p.requests, orders))
	if len(p.bought) > 0 {
		p.useRoom()
	}
	p.holdForPurchases()
	start := p.checkpoint()
	p.serve(p.podGroups)
	p.blending, p.earlierWaves = p.staged()
	if p.blending {
		p.rollBack(start)
		p.serve(p.podGroups)
	}
	if tiers := p.tiersIfShort(); len(tiers) > 1 {
		p.rollBack(start)
		for _, tier := range tiers {
			p.buyForCohorts(tier)
			p.placeOnRoom(tier)
			p.serve(tier)
		}
	}
	p.evenOutSpreads()
	p.emptyRedundant()
	p.dropUnused()
	p.cutToCap()
}

// serve buys for the equivalence groups, which have had what room there was.
func (p *Packer) serve(podGroups []*equivalenceGroup) {
	p.serveOverdue(podGroups)
	p.serveAlike(podGroups)
}

// serveAlike is serve with no regard to how long the pods have waited.
func (p *Packer) serveAlike(podGroups []*equivalenceGroup) {
	if len(p.cohorts) > 0 {
		p.buyForCohorts(podGroups)
		p.placeOnRoom(podGroups)
	}
	p.buyFor(podGroups)
	p.reachZones(podGroups)
}

// cutToCap leaves the nodes beyond --max-nodes-per-scaleup, and their pods, to the next round. The
// packing is made without that cap, so that it does not change what is cheapest.
func (p *Packer) cutToCap() {
	keep := max(len(p.bought)+p.Totals.LeftInRound(), 0)
	if keep >= len(p.bought) {
		return
	}
	cutNodes, cutPods := make([]bool, len(p.Model.Nodes)), map[*index.Pod]bool{}
	for _, node := range p.bought[keep:] {
		cutNodes[node.ID] = true
		p.count(node.option, -1)
	}
	p.bought = p.bought[:keep]
	p.placed = slices.DeleteFunc(p.placed, func(placed placement) bool {
		if cutNodes[placed.node.ID] {
			p.Model.RemovePod(p.Model.Needs(placed.pod), placed.node)
			cutPods[placed.pod] = true
		}
		return cutNodes[placed.node.ID]
	})
	for _, eg := range p.podGroups {
		placed := eg.pods[:eg.next]
		slices.SortStableFunc(placed, func(a, b *index.Pod) int { return order.TrueFirst(!cutPods[a], !cutPods[b]) })
		if first := slices.IndexFunc(placed, func(pod *index.Pod) bool { return cutPods[pod] }); first >= 0 {
			eg.next = first
		}
	}
}

// tiersIfShort batches the equivalence groups by priority and, within one, puts first those with the fewest
// groups to go to. It returns nothing unless a limit left out pods that a group could hold, and
// that should have come before others, or the round's cap is about to.
func (p *Packer) tiersIfShort() [][]*equivalenceGroup {
	short := func(eg *equivalenceGroup) bool {
		return eg.left() > 0 && slices.ContainsFunc(p.suitedTo(eg), func(o *option) bool { return !o.blocked })
	}
	anyShort, capped := slices.ContainsFunc(p.podGroups, short), p.Totals.LeftInRound() < 0
	if !anyShort && !capped || len(p.bought) == 0 {
		return nil
	}
	choices := map[*equivalenceGroup]int{}
	for _, eg := range p.podGroups {
		for _, o := range p.options {
			if anyShort && !o.blocked && p.holds(o, eg) {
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
	if !capped && !slices.ContainsFunc(slices.Concat(tiers[:len(tiers)-1]...), short) {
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
		if p.holds(o, eg) && (eg.independent || p.Model.CheckNew(eg.needs, o.template) == fit.Fits) {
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
