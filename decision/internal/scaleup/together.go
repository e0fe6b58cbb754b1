package scaleup

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/bitset"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/scaleup/binpack"
)

// packTogether solves for independent equivalence groups all at once.
func (p *Packer) packTogether(options []*option, podGroups []*equivalenceGroup, quick bool) {
	p.blendable = p.blendable || !quick && !p.crowded
	blend := p.blending && !quick && !p.crowded
	field := p.setOf(options)
	if len(options) > fewOptions && (blend || p.tooMany(len(options), len(podGroups))) {
		options = p.list(p.sharedShortlist(field, podGroups))
	}
	problem := binpack.Problem{Budget: p.Totals.Headroom(), Hurried: p.hurried() && !blend, Steps: &p.steps, Work: p.state.Work}
	for _, o := range options {
		problem.Bins = append(problem.Bins, binpack.Bin{Free: o.template.Free, Cost: o.Cost, Stock: max(o.Room()-o.bought, 0), Uses: o.share})
	}
	flags := make([]bool, 2*len(options)*len(podGroups))
	for _, eg := range podGroups {
		p.state.Work.Spend(1 + len(options)/4)
		item := binpack.Item{Size: eg.needs.Request, Count: eg.left(), Fits: flags[:len(options)], Opens: flags[len(options) : 2*len(options)]}
		holding, suited := p.holding(eg), p.suitedTo(eg)
		for b, o := range options {
			item.Fits[b], item.Opens[b] = holding.Has(o.at), suited.Has(o.at)
		}
		problem.Items, flags = append(problem.Items, item), flags[2*len(options):]
	}
	var loads []binpack.Load
	if blend {
		loads = problem.Blend(p.premium())
	} else {
		loads = problem.Solve(quick)
	}
	var batches []*batch
	for _, load := range loads {
		b := &batch{nodes: load.Repeat}
		for _, t := range load.Takes {
			b.takes = append(b.takes, take{podGroups[t.Item], t.Count})
		}
		carriers := p.carriers(b.takes)
		if prefers(b.takes) {
			b.rivals = carriers.Clone().Keep(field).Keep(p.rivals(options[load.Bin]))
		}
		b.peers = carriers.Keep(p.peers(options[load.Bin]))
		b.choices = b.peers.Len() + b.rivals.Len()
		batches = append(batches, b)
	}
	// Nodes that have a choice of group go last, to even out those that have none.
	slices.SortStableFunc(batches, func(a, b *batch) int { return cmp.Compare(a.choices, b.choices) })
	// A zone's turn comes round again once its group's other zones have had theirs.
	for bought := -1; bought < len(p.bought); {
		bought = len(p.bought)
		for _, b := range batches {
			p.openBatch(b)
		}
		batches = slices.DeleteFunc(batches, func(b *batch) bool { return b.nodes == 0 })
	}
}

// batch is a number of nodes to fill alike, with the options that could carry them.
type batch struct {
	nodes         int
	takes         []take
	peers, rivals bitset.Set
	choices       int
}

// openBatch stops after a node of a group that spans zones, so that batches which need one of its
// zones get their turns.
func (p *Packer) openBatch(b *batch) {
	for b.nodes > 0 {
		o := p.choose(b.peers, b.rivals, b.takes)
		if o == nil {
			return
		}
		node := p.open(o)
		b.nodes--
		for _, t := range b.takes {
			for range t.pods {
				p.put(t.podGroup, node.Node)
			}
		}
		if o.zone != "" {
			return
		}
	}
}

// carriers returns a new set of the options whose node would hold all the pods, and may be bought for one.
func (p *Packer) carriers(takes []take) bitset.Set {
	total, carriers := make(fit.Vector, len(p.Model.Resources)), p.catalogue.None()
	for _, t := range takes {
		carriers.Join(p.suitedTo(t.podGroup))
		total.Add(t.podGroup.needs.Request, int64(t.pods))
	}
	for _, t := range takes {
		carriers.Keep(p.holding(t.podGroup))
	}
	return carriers.Keep(p.catalogue.WithRoom(total))
}
