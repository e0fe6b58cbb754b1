package scaleup

import (
	"cmp"
	"slices"
)

// tiersIfShort batches the equivalence groups by priority and, within one, puts first those that the round's
// cap has kept waiting, and then those with the fewest groups to go to. It returns nothing unless a limit
// left out pods that a group could hold, and that should have come before others, or the cap is about to.
func (p *Packer) tiersIfShort(start checkpoint) [][]*equivalenceGroup {
	if len(p.bought) == 0 {
		return nil
	}
	unblocked := p.where(func(o *option) bool { return !o.blocked })
	short := func(eg *equivalenceGroup) bool { return eg.left() > 0 && p.suitedTo(eg).Meets(unblocked) }
	anyShort, capped := slices.ContainsFunc(p.podGroups, short), p.Totals.LeftInRound() < 0
	if !anyShort && !capped {
		return nil
	}
	choices := map[*equivalenceGroup]int{}
	if anyShort {
		for _, eg := range p.podGroups {
			choices[eg] = p.holding(eg).Common(unblocked)
		}
	}
	var seniority map[*equivalenceGroup]int
	if capped {
		seniority = p.seniority(start)
	}
	byNeed := func(a, b *equivalenceGroup) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(seniority[b], seniority[a]), cmp.Compare(choices[a], choices[b]))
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

// serveTiers serves each tier before the next. Of very many, neighbours are served together wherever that
// leaves none of them worse off, which is quicker and packs better.
func (p *Packer) serveTiers(tiers [][]*equivalenceGroup) {
	const fewTiers = 16
	for merge := len(tiers) > fewTiers; len(tiers) > 0; {
		run, size := 1, len(tiers[0])
		for ; merge && run < len(tiers) && size+len(tiers[run]) <= maxPart; run++ {
			size += len(tiers[run])
		}
		p.serveRun(tiers[:run])
		tiers = tiers[run:]
	}
}

func (p *Packer) serveRun(tiers [][]*equivalenceGroup) {
	start, left, all := p.checkpoint(), p.Totals.LeftInRound(), slices.Concat(tiers...)
	// A pod that nothing can be bought for loses nothing by the order.
	var hopeful []*equivalenceGroup
	if len(tiers) > 1 {
		available := p.where(p.available)
		hopeful = slices.DeleteFunc(unplaced(all), func(eg *equivalenceGroup) bool { return !p.holding(eg).Meets(available) })
	}
	p.buyForCohorts(all)
	p.placeOnRoom(all)
	p.serve(all)
	// Whatever is bought beyond the cap is cut, in any order.
	if len(tiers) == 1 || len(p.bought) == start.bought || left <= 0 || len(unplaced(hopeful)) == 0 && p.Totals.LeftInRound() >= 0 {
		return
	}
	p.rollBack(start)
	const ways = 4
	for run := range slices.Chunk(tiers, (len(tiers)+ways-1)/ways) {
		p.serveRun(run)
	}
}
