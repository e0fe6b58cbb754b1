package scaleup

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/bitset"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
)

// shortlister picks from very many options some dozens for the search to mix.
type shortlister struct {
	*Packer
	picked bitset.Set
}

// candidate is an equivalence group with the options that it could be bought from.
type candidate struct {
	*equivalenceGroup
	options bitset.Set
}

// shortlist returns a new set of the field's options that look cheapest for all the pods, for those of each
// shape, and for the few that will be left for the last node. It has one for every pod that the field has one for.
func (p *Packer) shortlist(field bitset.Set, podGroups []*equivalenceGroup) bitset.Set {
	s := shortlister{p, p.catalogue.None()}
	var all []candidate
	for _, eg := range podGroups {
		if options := p.suitedTo(eg).Clone().Keep(field); !options.Empty() {
			all = append(all, candidate{eg, options})
		}
	}
	if len(all) == 0 {
		return s.picked
	}
	shape := func(c candidate) float64 { return float64(c.needs.Request[fit.CPU]) / (c.weight + 1) }
	slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(shape(a), shape(b)) })
	const finest = 8
	whole := (*equivalenceGroup).left
	for ranges := 1; ranges <= min(finest, (len(all)+3)/4); ranges *= 2 {
		for n := range ranges {
			some := all[n*len(all)/ranges : (n+1)*len(all)/ranges]
			s.pickFor(some[len(some)/2], some, whole)
		}
	}
	one := func(*equivalenceGroup) int { return 1 }
	for _, width := range []int{1, 3, 8} {
		places := min(len(all)/width, 3)
		for n := range places {
			from := (2*n + 1) * (len(all) - width + 1) / (2 * places)
			s.pickFor(all[from], all[from:from+width], one)
		}
	}
	for i, c := range all {
		const handful = 4
		switch {
		case c.options.Len() <= handful:
			s.picked.Join(c.options)
		case !c.options.Meets(s.picked):
			s.pickFor(c, all, whole)
			s.pickFor(c, all[i:i+1], one)
		}
	}
	return s.picked
}

// lastShortlist is that of an earlier part of the same pods, with the field that it was picked from.
type lastShortlist struct{ field, picked bitset.Set }

// sharedShortlist is shortlist, but takes that of the last part where it will do. Parts are dealt out to be
// alike, and a look at every option for each would grow with the product of the pods and the groups.
func (p *Packer) sharedShortlist(field bitset.Set, podGroups []*equivalenceGroup) bitset.Set {
	last := p.lastShortlist
	if last == nil || len(podGroups) < maxPart/2 {
		return p.shortlist(field, podGroups)
	}
	if !slices.Equal(last.field, field) || !p.isEnough(last.picked, field, podGroups) {
		last.field, last.picked = field, p.shortlist(field, podGroups)
	}
	return last.picked
}

// isEnough reports whether the picked options have one for every pod that the field has, and none can run out.
func (p *Packer) isEnough(picked, field bitset.Set, podGroups []*equivalenceGroup) bool {
	pods, headroom := 0, p.Totals.Headroom()
	for _, eg := range podGroups {
		if suited := p.suitedTo(eg); !suited.Meets(picked) && suited.Meets(field) {
			return false
		}
		pods += eg.left()
	}
	for o := range p.each(picked) {
		if o.Room()-o.bought < pods {
			return false
		}
		for d, room := range headroom {
			if o.share[d] > room/int64(pods) {
				return false
			}
		}
	}
	return true
}

// pickFor picks for so many pods of each of those that can go to most of the places that the lead can.
func (s shortlister) pickFor(lead candidate, some []candidate, pods func(*equivalenceGroup) int) {
	options, together, enough := lead.options.Clone(), s.newBulk(), (lead.options.Len()+1)/2
	s.state.Work.Spend(2 * len(some))
	for _, c := range some {
		if options.Meets(c.options) && options.Common(c.options) >= enough {
			options.Keep(c.options)
			together.add(c.equivalenceGroup, float64(pods(c.equivalenceGroup)))
		}
	}
	if together.pods == 0 {
		together.add(lead.equivalenceGroup, 1)
	}
	best := s.pickBy(options, &together, func(o *option) float64 { return o.Cost })
	// When a limit binds, it is the limit that must be spent well.
	nodes := together.nodes(best.template.Free)
	for d, room := range s.Totals.Headroom() {
		if nodes*float64(best.share[d]) > float64(room) {
			s.pickBy(options, &together, func(o *option) float64 { return float64(o.share[d]) + o.Cost/best.Cost/1000 })
		}
	}
}

// pickBy picks and returns the option whose nodes would cost least. If its group has too few to give, the next
// best are picked too.
func (s shortlister) pickBy(options bitset.Set, together *bulk, cost func(*option) float64) *option {
	type offer struct {
		*option
		nodes, cost float64
	}
	offerOf := func(o *option) offer {
		nodes := together.nodes(o.template.Free)
		return offer{o, nodes, nodes * cost(o)}
	}
	var best offer
	for o := range s.each(options) {
		if best.option == nil || cost(o) < best.cost {
			if next := offerOf(o); best.option == nil || next.cost < best.cost {
				best = next
			}
		}
	}
	served := func(o offer) float64 { return float64(o.Room()-o.bought) / o.nodes }
	if s.picked.Add(best.at); served(best) >= 1 {
		return best.option
	}
	offers := make([]offer, 0, options.Len())
	for o := range s.each(options) {
		offers = append(offers, offerOf(o))
	}
	s.state.Work.Spend(4 * len(offers))
	slices.SortFunc(offers, func(a, b offer) int { return cmp.Or(cmp.Compare(a.cost, b.cost), a.at-b.at) })
	for share := 0.0; share < 1 && len(offers) > 0; offers = offers[1:] {
		s.picked.Add(offers[0].at)
		share += served(offers[0])
	}
	return best.option
}
