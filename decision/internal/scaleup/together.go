package scaleup

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/scaleup/binpack"
)

// packTogether solves for independent equivalence groups all at once.
func (p *Packer) packTogether(options []*option, podGroups []*equivalenceGroup, quick bool) {
	problem := binpack.Problem{Budget: p.Totals.Headroom(), Work: p.state.Work}
	for _, o := range options {
		problem.Bins = append(problem.Bins, binpack.Bin{Free: o.template.Free, Cost: o.Cost, Stock: max(o.Room()-o.bought, 0), Uses: o.share})
	}
	for _, eg := range podGroups {
		item := binpack.Item{Size: eg.needs.Request, Count: eg.left(), Fits: make([]bool, len(options)), Opens: make([]bool, len(options))}
		for b, o := range options {
			item.Fits[b], item.Opens[b] = p.holds(o, eg), slices.Contains(p.suitedTo(eg), o)
		}
		problem.Items = append(problem.Items, item)
	}
	var loads []binpack.Load
	if p.blending && !quick {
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
		unfit := func(o *option) bool { return !p.carries(o, b.takes) }
		b.peers = slices.DeleteFunc(p.peers(options[load.Bin]), unfit)
		if prefers(b.takes) {
			b.rivals = slices.DeleteFunc(p.rivals(options[load.Bin], options), unfit)
		}
		batches = append(batches, b)
	}
	// Nodes that have a choice of group go last, to even out those that have none.
	slices.SortStableFunc(batches, func(a, b *batch) int {
		return cmp.Compare(len(a.peers)+len(a.rivals), len(b.peers)+len(b.rivals))
	})
	// A zone's turn comes round again once its group's other zones have had theirs.
	for bought := -1; bought < len(p.bought); {
		bought = len(p.bought)
		for _, b := range batches {
			p.openBatch(b)
		}
	}
}

// batch is a number of nodes to fill alike, with the options that could carry them.
type batch struct {
	nodes         int
	takes         []take
	peers, rivals []*option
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

func (p *Packer) carries(o *option, takes []take) bool {
	total, wanted := make(fit.Vector, len(o.template.Free)), false
	for _, t := range takes {
		if !p.holds(o, t.podGroup) {
			return false
		}
		wanted = wanted || slices.Contains(p.suitedTo(t.podGroup), o)
		total.Add(t.podGroup.needs.Request, int64(t.pods))
	}
	return wanted && o.template.Free.Holds(total)
}
