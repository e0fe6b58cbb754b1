package binpack

import (
	"maps"
	"math"
	"slices"
)

// exactBudget bounds the steps of the exact search. A hurried one has hurriedBudget for each kind of item packed.
const exactBudget, hurriedBudget = 400_000, 100

// polish repacks the last bins exactly, as many of them as the search can afford. Greed leaves
// the worst-filled bins for last, and a small problem is solved whole.
func (p Problem) polish(loads []Load) []Load {
	if len(p.Bins) == 0 {
		return loads
	}
	budget := exactBudget
	if p.Hurried {
		takes := 0
		for _, load := range loads {
			takes += len(load.Takes)
		}
		budget = min(budget, hurriedBudget*takes+4*len(p.Bins))
	}
	kept, tail, cost := slices.Clone(loads), map[int]int{}, 0.0
	for len(kept) > 0 {
		last := &kept[len(kept)-1]
		wider := maps.Clone(tail)
		for _, take := range last.Takes {
			wider[take.Item] += take.Count
		}
		if p.steps(wider) > float64(budget) {
			break
		}
		tail, cost = wider, cost+p.Bins[last.Bin].Cost
		if last.Repeat--; last.Repeat == 0 {
			kept = kept[:len(kept)-1]
		}
	}
	p.spend(2 * int(p.steps(tail)))
	if exact, exactCost := p.exact(tail); len(tail) > 0 && exactCost < cost*(1-1e-9) && p.affords(append(kept, exact...)) {
		return append(kept, exact...)
	}
	return loads
}

// steps estimates the exact search's work: for every subset of the items, a look at each bin and
// at each way to fill one bin from it.
func (p Problem) steps(counts map[int]int) float64 {
	subsets, pairs := 1.0, 1.0
	for _, count := range counts {
		subsets *= float64(count + 1)
		pairs *= float64((count + 1) * (count + 2) / 2)
	}
	return pairs + subsets*float64(len(p.Bins))
}

// exact finds the cheapest packing by dynamic programming over subsets of the items. A subset is
// a number whose digits, in mixed bases, are the counts of each item.
func (p Problem) exact(counts map[int]int) ([]Load, float64) {
	items := slices.Sorted(maps.Keys(counts))
	strides := []int{1}
	for n, i := range items {
		strides = append(strides, strides[n]*(counts[i]+1))
	}
	takesOf := func(subset int) []Take {
		var takes []Take
		for n, i := range items {
			if count := subset % strides[n+1] / strides[n]; count > 0 {
				takes = append(takes, Take{i, count})
			}
		}
		return takes
	}
	subsets := strides[len(items)]
	cheapest, binOf, firstOf := make([]float64, subsets), make([]int, subsets), make([]int, subsets)
	for subset := 1; subset < subsets; subset++ {
		p.Work.Spend(10 + len(p.Bins)/4)
		cheapest[subset], firstOf[subset] = math.Inf(1), subset
		if binOf[subset] = p.cheapestBin(takesOf(subset)); binOf[subset] >= 0 {
			cheapest[subset] = p.Bins[binOf[subset]].Cost
		}
		var split func(n, part int)
		split = func(n, part int) {
			if n < 0 {
				if part != 0 && part != subset && binOf[part] >= 0 {
					if cost := p.Bins[binOf[part]].Cost + cheapest[subset-part]; cost < cheapest[subset]*(1-1e-9) {
						cheapest[subset], firstOf[subset] = cost, part
					}
				}
				return
			}
			for count := subset % strides[n+1] / strides[n]; count >= 0; count-- {
				split(n-1, part+count*strides[n])
			}
		}
		split(len(items)-1, 0)
	}
	var loads []Load
	for subset := subsets - 1; subset > 0 && binOf[firstOf[subset]] >= 0; subset -= firstOf[subset] {
		loads = append(loads, Load{Bin: binOf[firstOf[subset]], Repeat: 1, Takes: takesOf(firstOf[subset])})
	}
	return loads, cheapest[subsets-1]
}

// cheapestBin returns the cheapest bin that may be bought to hold all the takes, or -1.
func (p Problem) cheapestBin(takes []Take) int {
	size := make([]int64, len(p.Bins[0].Free))
	for _, take := range takes {
		spend(size, p.Items[take.Item].Size, -take.Count)
	}
	best := -1
	for b, bin := range p.Bins {
		if bin.Stock > 0 && (best < 0 || bin.Cost < p.Bins[best].Cost) && howMany(size, bin.Free) > 0 &&
			slices.ContainsFunc(takes, func(t Take) bool { return p.Items[t.Item].Opens[b] }) &&
			!slices.ContainsFunc(takes, func(t Take) bool { return !p.Items[t.Item].Fits[b] }) {
			best = b
		}
	}
	return best
}

func (p Problem) affords(loads []Load) bool {
	budget, bought := slices.Clone(p.Budget), make([]int, len(p.Bins))
	for _, load := range loads {
		bin := p.Bins[load.Bin]
		if bought[load.Bin] += load.Repeat; bought[load.Bin] > bin.Stock || howMany(bin.Uses, budget) < load.Repeat {
			return false
		}
		spend(budget, bin.Uses, load.Repeat)
	}
	return true
}
