package scaleup

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/scaleup/binpack"
)

// packTogether solves for independent kinds all at once.
func (p *Packer) packTogether(offers []*option, kinds []*equivalenceGroup, quick bool) {
	problem := binpack.Problem{Budget: p.totals.Headroom()}
	for _, o := range offers {
		problem.Bins = append(problem.Bins, binpack.Bin{Free: o.template.Free, Cost: o.Cost, Stock: max(o.Room()-o.bought, 0), Uses: o.share})
	}
	for _, k := range kinds {
		item := binpack.Item{Size: k.needs.Request, Count: k.left(), Fits: make([]bool, len(offers)), Opens: make([]bool, len(offers))}
		for b, o := range offers {
			item.Fits[b], item.Opens[b] = p.holds(o, k), slices.Contains(p.suitedTo(k), o)
		}
		problem.Items = append(problem.Items, item)
	}
	type batch struct {
		binpack.Load
		among []*option
	}
	var loads []binpack.Load
	if p.blending && !quick {
		loads = problem.Blend(p.premium())
	} else {
		loads = problem.Solve(quick)
	}
	var batches []batch
	for _, load := range loads {
		batches = append(batches, batch{load, slices.DeleteFunc(p.siblings(offers[load.Bin]), func(o *option) bool { return !p.carries(o, kinds, load) })})
	}
	// Nodes that have a choice of group go last, to even out those that have none.
	slices.SortStableFunc(batches, func(a, b batch) int { return cmp.Compare(len(a.among), len(b.among)) })
	for _, load := range batches {
		for range load.Repeat {
			o := p.smallest(load.among)
			if o == nil {
				break
			}
			node := p.open(o)
			for _, take := range load.Takes {
				for range take.Count {
					p.put(kinds[take.Item], node.Node)
				}
			}
		}
	}
}

func (p *Packer) carries(o *option, kinds []*equivalenceGroup, load binpack.Load) bool {
	total, wanted := make(fit.Vector, len(o.template.Free)), false
	for _, take := range load.Takes {
		if !p.holds(o, kinds[take.Item]) {
			return false
		}
		wanted = wanted || slices.Contains(p.suitedTo(kinds[take.Item]), o)
		total.Add(kinds[take.Item].needs.Request, int64(take.Count))
	}
	return wanted && o.template.Free.Holds(total)
}
