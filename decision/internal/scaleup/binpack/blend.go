package binpack

import "slices"

// blendShare is the part of the items that a kind of bin must be able to take, to be their only one.
const blendShare = 0.9

// maxBlends bounds the kinds that are tried.
const maxBlends = 32

// Blend is Solve with nearly all the items in one kind of bin, provided that packs as many of them
// and costs at most premium times as much.
func (p Problem) Blend(premium float64) []Load {
	// A bin that is too small for a few items looks cheap only because they go elsewhere.
	takes, all := make([]int, len(p.Bins)), 0
	for _, item := range p.Items {
		all += item.Count
		for b, opens := range item.Opens {
			if opens {
				takes[b] += item.Count
			}
		}
	}
	best, cheapest := p, p.search(p.costs(), true)
	cheapest.cost *= premium
	most, tried := slices.Max(takes), 0
	for b, count := range takes {
		if tried < maxBlends && count == most && float64(count) >= blendShare*float64(all) {
			tried++
			confined := p.confinedTo(b)
			if packed := confined.search(p.costs(), true); packed.beats(cheapest) {
				best, cheapest = confined, packed
			}
		}
	}
	return best.Solve(false)
}

// confinedTo lets the items that can open the bin open no other.
func (p Problem) confinedTo(b int) Problem {
	only := make([]bool, len(p.Bins))
	only[b], p.Items = true, slices.Clone(p.Items)
	for i, item := range p.Items {
		if item.Opens[b] {
			p.Items[i].Opens = only
		}
	}
	return p
}
