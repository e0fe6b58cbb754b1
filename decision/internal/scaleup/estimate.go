package scaleup

import (
	"math"

	"github.com/plimsoll-dev/plimsoll/decision/internal/bitset"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
)

// bulk is what some pods ask for in all, from which their nodes can be guessed without packing them.
type bulk struct {
	amounts []float64
	pods    float64
	kinds   int
}

func (p *Packer) newBulk() bulk { return bulk{amounts: make([]float64, len(p.Model.Resources))} }

func (b *bulk) add(eg *equivalenceGroup, pods float64) {
	for d, amount := range eg.needs.Request {
		b.amounts[d] += float64(amount) * pods
	}
	b.pods, b.kinds = b.pods+pods, b.kinds+1
}

// nodes guesses how many with this room they would take. Each must be able to hold any one of the pods.
func (b *bulk) nodes(free fit.Vector) float64 {
	share, nodes := 0.0, 1.0
	for d, amount := range b.amounts {
		if amount == 0 {
			continue
		}
		room, mean := float64(free[d]), amount/b.pods
		// Unlike pods are taken to leave a third of one unused on each node.
		usable := room - mean/3
		if b.kinds == 1 {
			usable = math.Floor(room/mean+tie) * mean
		}
		if usable < mean {
			usable = mean
		}
		if amount > share*room {
			share = amount / room
		}
		if amount > nodes*usable {
			nodes = amount / usable
		}
	}
	if share <= 1 {
		return 1
	}
	return math.Ceil(nodes - tie)
}

// estimator stands in for trials in a hurried packing. It looks at a sample of the part, and only once for
// each option.
func (p *Packer) estimator(one *part) func(*option) trial {
	const sample = 48
	var holding []bitset.Set
	held := p.newBulk()
	gather := func(o *option, stride int) {
		clear(held.amounts)
		held.pods, held.kinds = 0, 0
		p.state.Work.Spend(1 + len(one.podGroups)/stride/4)
		for i := stride / 2; i < len(one.podGroups); i += stride {
			if eg := one.podGroups[i]; holding[i].Has(o.at) {
				held.add(eg, float64(eg.left()*stride))
			}
		}
	}
	return func(o *option) trial {
		if o.estimated == one {
			return o.estimate
		}
		for _, eg := range one.podGroups[len(holding):] {
			holding = append(holding, p.holding(eg))
		}
		if gather(o, 1+len(one.podGroups)/sample); held.kinds < sample/4 {
			gather(o, 1)
		}
		wanted := held.nodes(o.template.Free)
		nodes, capacity := min(wanted, float64(o.Room()-o.bought)), o.Template.GetCapacity()
		used := held.amounts[fit.CPU]/float64(max(capacity.GetMilliCpu(), 1)) + held.amounts[fit.Memory]/float64(max(capacity.GetMemory(), 1))
		o.estimate, o.estimated = trial{pods: math.Round(held.pods * nodes / wanted), nodes: nodes, cost: nodes * o.Cost, waste: 2 - used/wanted}, one
		return o.estimate
	}
}
