package disruption

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/demand"
	"github.com/plimsoll-dev/plimsoll/decision/internal/scaleup"
	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
)

// maxReplaceable bounds the nodes that one round considers for replacement.
const maxReplaceable = 200

// bestReplacement returns the group of which one node saves the most, and the nodes that it replaces.
// It looks at the groups in dry run, or at the others.
func (p *Planner) bestReplacement(packed *scaleup.Packer, dryRun bool) (best *clusterstate.Group, replaced []*candidate) {
	candidates, bestSaving := p.replaceable(dryRun), 0.0
	if len(candidates) == 0 {
		return nil, nil
	}
	trial := packed.Fork()
	for _, g := range p.state.Groups {
		if g.Policy || g.Price(1) == nil || g.DryRun != dryRun {
			continue
		}
		old, price := p.takenBy(trial, g, candidates), 0.0
		for _, c := range old {
			price += *c.Group.Price(1)
		}
		const rounding = 1e-9
		if saving := price - *g.Price(1); saving > bestSaving+rounding && saving >= price*p.state.Settings.ReplaceNodesMinSaving-rounding {
			best, replaced, bestSaving = g, old, saving
		}
	}
	return best, replaced
}

// replaceable returns the nodes that could be drained, those that waste the most money first.
func (p *Planner) replaceable(dryRun bool) []*candidate {
	var nodes []*candidate
	for _, node := range p.state.Nodes {
		code := p.judged[node.Rank].kept.Code
		stuck := code == reasons.NotUnderutilized || code == reasons.NoPlaceToMovePods
		if stuck && node.State == clusterstate.Ready && node.Group.Price(1) != nil && node.Group.DryRun == dryRun {
			share, _, _ := utilization(p.state, node)
			nodes = append(nodes, &candidate{Node: node, utilization: share})
		}
	}
	waste := func(c *candidate) float64 { return c.Group.Listing.GetPricePerHour() * (1 - c.utilization) }
	slices.SortStableFunc(nodes, func(a, b *candidate) int { return cmp.Compare(waste(b), waste(a)) })
	var candidates []*candidate
	for _, node := range nodes {
		c, blockers := p.inspect(node.Node, reasons.Replaced)
		drainable := len(blockers) == 0 && len(c.moving) > 0 && !p.pdbs.refusal(c.evicted).Given()
		if drainable && (!c.hasAffinity() || !p.strandedEvenIfBuying(c).Given()) {
			candidates = append(candidates, c)
		}
		if len(candidates) == maxReplaceable {
			break
		}
	}
	return candidates
}

// takenBy returns candidates whose pods one new node of the group could hold all together. There are
// none if the group cannot grow.
func (p *Planner) takenBy(trial *scaleup.Packer, g *clusterstate.Group, candidates []*candidate) (taken []*candidate) {
	defer trial.Discard()
	trial.Buy(&demand.Request{Group: g, Nodes: 1})
	// The new node counts toward the minimums before the old ones go.
	p.totals.Remove(p.totals.OfGroup(g), -1)
	defer p.totals.Remove(p.totals.OfGroup(g), 1)
	for _, c := range candidates {
		if c.Group == g || g.Accelerators.Any() && !c.Group.Accelerators.Any() || p.minimumBroken(c.Node).Given() {
			continue
		}
		if trial.Place(&demand.Request{From: c.Node, Pods: c.moving, Atomic: true}) {
			p.countGone(c.Node, 1)
			taken = append(taken, c)
		}
	}
	for _, c := range taken {
		p.countGone(c.Node, -1)
	}
	return taken
}

// fitElsewhere reports whether the candidates could all go with no new node. One that was bought
// for them would then stay empty.
func (p *Planner) fitElsewhere(candidates []*candidate) bool {
	defer p.model.Undo(p.model.Mark())
	search := p.newSearch(candidates)
	for _, c := range candidates {
		if p.minimumBroken(c.Node).Given() || search.guests[c.Rank] != nil || search.move(c) != nil {
			return false
		}
		p.countGone(c.Node, 1)
		defer p.countGone(c.Node, -1)
	}
	return true
}
