package scaleup

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/scaleup/binpack"
)

// packTogether solves for independent equivalence groups all at once.
func (p *Packer) packTogether(options []*option, podGroups []*equivalenceGroup, quick bool) {
	problem := binpack.Problem{Budget: p.Totals.Headroom()}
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
		batches = append(batches, batch{load, slices.DeleteFunc(p.siblings(options[load.Bin]), func(o *option) bool { return !p.carries(o, podGroups, load) })})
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
					p.put(podGroups[take.Item], node.Node)
				}
			}
		}
	}
}

func (p *Packer) carries(o *option, podGroups []*equivalenceGroup, load binpack.Load) bool {
	total, wanted := make(fit.Vector, len(o.template.Free)), false
	for _, take := range load.Takes {
		if !p.holds(o, podGroups[take.Item]) {
			return false
		}
		wanted = wanted || slices.Contains(p.suitedTo(podGroups[take.Item]), o)
		total.Add(podGroups[take.Item].needs.Request, int64(take.Count))
	}
	return wanted && o.template.Free.Holds(total)
}
