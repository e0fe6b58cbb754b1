package binpack

import (
	"cmp"
	"math"
	"slices"
)

// perBin is added to every bin's cost, as a share of the cheapest, so that of two mixes that cost
// the same the one with fewer bins wins.
const perBin = 1e-4

// maxRefills is how many bins a hurried search fills again before it takes the best of them. One load
// can spoil the fillings of all the bins, since they all want the same items.
const maxRefills = 6

type greedy struct {
	Problem
	costs []float64
	worth []float64
	sizes [][]float64
	work  int

	left       []int
	taken      []int
	candidates []int
}

// filling is the best filling found for a bin.
type filling struct {
	takes []Take
	// yield is worth over cost. It can only fall as items run out.
	yield float64
	items []int
}

func newGreedy(p Problem, costs []float64) *greedy {
	g := &greedy{Problem: p, costs: slices.Clone(costs), worth: make([]float64, len(p.Items)), taken: make([]int, len(p.Items))}
	extra := perBin * slices.Min(costs)
	for b := range costs {
		g.costs[b] += extra
	}
	for i, item := range p.Items {
		size := make([]float64, len(item.Size))
		for d, amount := range item.Size {
			size[d] = float64(amount)
		}
		g.sizes = append(g.sizes, size)
		g.worth[i] = math.Inf(1)
		for b, bin := range p.Bins {
			if item.Opens[b] {
				g.worth[i] = min(g.worth[i], g.costs[b]*Share(item.Size, bin.Free))
			}
		}
		if math.IsInf(g.worth[i], 1) {
			g.worth[i] = extra
		}
	}
	return g
}

// Share is the largest part of any one resource of the room that a size takes.
func Share(size, room []int64) float64 {
	share := 0.0
	for d, amount := range size {
		if amount > 0 {
			share = max(share, float64(amount)/float64(max(room[d], 1)))
		}
	}
	return share
}

func (g *greedy) pack() packing {
	result := packing{short: -1}
	budget, stock, offers := slices.Clone(g.Budget), make([]int, len(g.Bins)), make([]filling, len(g.Bins))
	g.left = g.left[:0]
	for _, item := range g.Items {
		g.left = append(g.left, item.Count)
	}
	for b, bin := range g.Bins {
		for i, item := range g.Items {
			if item.Fits[b] {
				offers[b].items = append(offers[b].items, i)
			}
		}
		if stock[b] = bin.Stock; stock[b] > 0 {
			g.fill(b, &offers[b])
		}
	}
	// refilled are the bins whose fillings have been made again since the last load.
	var refilled []int
	ranked, b := newRanking(offers), 0
	for {
		g.work += len(offers) / 32
		g.spend(len(offers) / 4)
		ranked.update(b) // A turn changes no other bin's filling.
		b = ranked.best()
		if len(refilled) >= maxRefills && (g.Hurried || g.work > hurryAfter) {
			b, refilled = slices.MaxFunc(refilled, func(a, b int) int { return cmp.Compare(offers[a].yield, offers[b].yield) }), refilled[:0]
		}
		best, bin := &offers[b], g.Bins[b]
		if best.yield == 0 {
			return result
		}
		repeat := math.MaxInt
		for _, take := range best.takes {
			repeat = min(repeat, g.left[take.Item]/take.Count)
		}
		if repeat == 0 {
			if g.fill(b, best); best.yield > 0 {
				refilled = append(refilled, b)
			}
			continue
		}
		refilled = refilled[:0]
		if repeat = min(repeat, stock[b], howMany(bin.Uses, budget)); repeat == 0 {
			for d, amount := range bin.Uses {
				if amount > budget[d] {
					result.short = d
				}
			}
			best.yield = 0
			continue
		}
		for _, take := range best.takes {
			g.left[take.Item] -= take.Count * repeat
			result.packed += take.Count * repeat
		}
		if stock[b] -= repeat; stock[b] == 0 {
			best.yield = 0
		}
		spend(budget, bin.Uses, repeat)
		result.cost += bin.Cost * float64(repeat)
		result.loads = append(result.loads, Load{Bin: b, Repeat: repeat, Takes: best.takes})
	}
}

// fill packs one bin with what is left. It takes the item that is worth most for its share of the
// room that remains, so whichever resource is running short is spared.
func (g *greedy) fill(b int, o *filling) {
	o.items = slices.DeleteFunc(o.items, func(i int) bool { return g.left[i] == 0 })
	g.candidates = append(g.candidates[:0], o.items...)
	room := slices.Clone(g.Bins[b].Free)
	scarcity := make([]float64, len(room))
	var takes []Take
	worth := 0.0
	for len(g.candidates) > 0 {
		for d, amount := range room {
			scarcity[d] = 1 / float64(max(amount, 1))
		}
		pick, pickScore, kept := -1, 0.0, 0
		g.work += len(g.candidates)
		g.spend(len(g.candidates))
	candidates:
		for _, i := range g.candidates {
			if g.taken[i] == g.left[i] {
				continue
			}
			weight := 0.0
			for d, amount := range g.Items[i].Size {
				if amount > room[d] && amount > 0 {
					continue candidates
				}
				weight += g.sizes[i][d] * scarcity[d]
			}
			g.candidates[kept] = i
			kept++
			if g.worth[i] > pickScore*weight && (len(takes) > 0 || g.Items[i].Opens[b]) {
				pick, pickScore = i, g.worth[i]/weight*(1+1e-12)
			}
		}
		if g.candidates = g.candidates[:kept]; pick < 0 {
			break
		}
		count := min((howMany(g.Items[pick].Size, room)+2)/3, g.left[pick]-g.taken[pick])
		if g.taken[pick] == 0 {
			takes = append(takes, Take{Item: pick})
		}
		g.taken[pick] += count
		spend(room, g.Items[pick].Size, count)
		worth += g.worth[pick] * float64(count)
	}
	for t := range takes {
		takes[t].Count, g.taken[takes[t].Item] = g.taken[takes[t].Item], 0
	}
	o.takes, o.yield = takes, worth/g.costs[b]
}

// correct moves each item's worth toward its share of the cost of the bins that it went in.
func (g *greedy) correct(loads []Load, try int) {
	paid, counts := make([]float64, len(g.Items)), make([]float64, len(g.Items))
	for _, load := range loads {
		worth := 0.0
		for _, take := range load.Takes {
			worth += g.worth[take.Item] * float64(take.Count)
		}
		for _, take := range load.Takes {
			count := float64(take.Count * load.Repeat)
			paid[take.Item] += count * g.worth[take.Item] * g.costs[load.Bin] / worth
			counts[take.Item] += count
		}
	}
	step := 1 / (1 + float64(try)/4)
	for i := range g.worth {
		if counts[i] > 0 {
			g.worth[i] += step * (paid[i]/counts[i] - g.worth[i])
		}
	}
}
