// Package binpack finds a cheap set of bins, of several sizes and prices, that holds a set of items.
//
// It fills bins greedily by the worth of their items for their cost, then corrects each item's
// worth by what the bins that it ended in really cost, and tries again: items that pack badly
// gain worth and are placed sooner. The least efficient bins of the best try are repacked exactly.
package binpack

import (
	"math"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/work"
)

// Item is a number of equal things to pack.
type Item struct {
	Size  []int64
	Count int
	// Fits says, by bin, where it may go. Opens says which bins may be bought for its sake.
	Fits, Opens []bool
}

// Bin is a kind of container on offer.
type Bin struct {
	Free []int64
	Cost float64
	// Stock is how many may be bought, and Uses what each takes of the shared budget.
	Stock int
	Uses  []int64
}

// Load is a number of bins of one kind, all filled alike.
type Load struct {
	Bin, Repeat int
	Takes       []Take
}

// Take is how many of an item go in one bin.
type Take struct{ Item, Count int }

// Problem is what to pack, in what, within which budget.
type Problem struct {
	Items  []Item
	Bins   []Bin
	Budget []int64
	// Hurried asks for one try, at a cost that grows no faster than the items and the bins.
	Hurried bool
	// Steps, if not nil, has the items looked at added to it. The same problem adds as many.
	Steps *int
	// Work is the checkpoint of long loops. It may be nil.
	Work *work.Meter
}

const (
	maxTries = 24
	// workBudget bounds the items looked at over all tries but the first.
	workBudget = 12_000_000
	// hurryAfter is how many a try may look at before it is hurried.
	hurryAfter = 2 * workBudget
)

func (p Problem) spend(steps int) {
	p.Work.Spend(1 + steps/4)
	if p.Steps != nil {
		*p.Steps += steps
	}
}

type packing struct {
	loads  []Load
	cost   float64
	packed int
	// short is the part of the budget that ran out, or -1.
	short int
}

func (p packing) beats(other packing) bool {
	if p.packed != other.packed {
		return p.packed > other.packed
	}
	return p.cost < other.cost
}

// Solve packs as many items as it can, as cheaply as it can. A quick answer takes one try.
func (p Problem) Solve(quick bool) []Load {
	costs := p.costs()
	best := p.search(costs, quick)
	if scarce := best.short; scarce >= 0 {
		// When the budget binds, it is the budget that must be spent well, more than money.
		dearest := slices.Max(costs)
		for b, bin := range p.Bins {
			costs[b] = float64(bin.Uses[scarce]) + bin.Cost/dearest/1000
		}
		if frugal := p.search(costs, quick); frugal.beats(best) {
			best = frugal
		}
	}
	return p.polish(best.loads)
}

func (p Problem) costs() []float64 {
	costs := make([]float64, len(p.Bins))
	for b, bin := range p.Bins {
		costs[b] = bin.Cost
	}
	return costs
}

func (p Problem) search(costs []float64, quick bool) packing {
	p.spend(len(p.Items) * len(p.Bins))
	g := newGreedy(p, costs)
	best := g.pack()
	for try, last := 1, best; !quick && !p.Hurried && try < maxTries && g.work < workBudget && len(last.loads) > 1; try++ {
		g.correct(last.loads, try)
		if last = g.pack(); last.beats(best) {
			best = last
		}
	}
	return best
}

// howMany returns how many of a size fit in the room.
func howMany(size, room []int64) int {
	most := int64(math.MaxInt32)
	for d, amount := range size {
		if amount > 0 {
			most = min(most, room[d]/amount)
		}
	}
	return int(max(most, 0))
}

func spend(from, amounts []int64, times int) {
	for d, amount := range amounts {
		from[d] -= amount * int64(times)
	}
}
