package disruption

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/order"
)

// prefer puts first the nodes that it pays most, and hurts least, to remove. Those already unneeded
// keep their place at the front, or their clocks would never run out.
func (p *Planner) prefer(candidates []*candidate) {
	slices.SortFunc(candidates, func(a, b *candidate) int {
		return cmp.Or(
			order.TrueFirst(a.RoomBought, b.RoomBought),
			order.TrueFirst(a.Unneeded != nil, b.Unneeded != nil),
			cmp.Compare(b.Group.Listing.GetPricePerHour(), a.Group.Listing.GetPricePerHour()),
			order.TrueFirst(a.Group.Accelerators.Any(), b.Group.Accelerators.Any()),
			cmp.Compare(len(a.evicted), len(b.evicted)),
			cmp.Compare(b.Group.Cost, a.Group.Cost),
			cmp.Compare(a.utilization, b.utilization),
			cmp.Compare(a.Rank, b.Rank),
		)
	})
	if p.state.Settings.BalanceSimilarNodeGroups {
		p.evenOut(candidates)
	}
	p.putSurplusLast(candidates)
}

// putSurplusLast moves to the end the nodes that a minimum or a PDB will keep if those before them
// go. There they are the first to be offered other nodes' pods.
func (p *Planner) putSurplusLast(candidates []*candidate) {
	var surplus []*candidate
	count := func(c *candidate, sign int) {
		p.countGone(c.Node, sign)
		p.pdbs.spend(c.evicted, int32(sign))
	}
	likely := candidates[:0]
	for _, c := range candidates {
		if c.Unneeded == nil && !c.RoomBought && (p.minimumBroken(c.Node).Given() || p.pdbs.refusal(c.evicted).Given()) {
			surplus = append(surplus, c)
			continue
		}
		count(c, 1)
		likely = append(likely, c)
	}
	for _, c := range likely {
		count(c, -1)
	}
	copy(candidates[len(likely):], surplus)
}

// evenOut gives each place in the order to the largest of the similar groups that share it.
func (p *Planner) evenOut(candidates []*candidate) {
	queues, sizes, place := map[*clusterstate.Group][]*candidate{}, map[*clusterstate.Group]int{}, map[*candidate]int{}
	for i, c := range candidates {
		if queues[c.Group] == nil {
			sizes[c.Group] = c.Group.Size()
		}
		queues[c.Group], place[c] = append(queues[c.Group], c), i
	}
	waiting := slices.Clone(candidates)
	for i := range candidates {
		waiting = waiting[slices.IndexFunc(waiting, func(c *candidate) bool { _, left := place[c]; return left }):]
		largest := waiting[0].Group
		for _, g := range p.sets.Siblings(largest) {
			if len(queues[g]) > 0 && sizes[g] > sizes[largest] && !waiting[0].RoomBought {
				largest = g
			}
		}
		candidates[i], queues[largest] = queues[largest][0], queues[largest][1:]
		sizes[largest]--
		delete(place, candidates[i])
	}
}
