package disruption

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/demand"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/scaleup"
	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
)

// The search for a replacement may take so many steps, and so many more for each node that it could replace.
const replacementSteps, stepsPerReplaceable = 2_000_000, 2000

// stepsPerTrial is for what buying a node or placing a node's pods costs beside the model's own steps.
const stepsPerTrial = 200

// cheaper looks for the group of which one node saves the most.
type cheaper struct {
	*Planner
	trial *scaleup.Packer
	// nodes are those that waste the most money first.
	nodes []dearNode
	// steps is the work that the model does not count.
	steps int
}

// dearNode is a node that may be worth replacing.
type dearNode struct {
	*clusterstate.Node
	waste float64
	// takes is what its pods would take of a new node.
	takes room
	// drain is nil if it cannot be drained, or has not been inspected.
	drain     *candidate
	inspected bool
}

// room is the start of a [fit.Vector].
type room [fit.Pods + 1]int64

func (r *room) holds(other *room) bool {
	return other[fit.CPU] <= r[fit.CPU] && other[fit.Memory] <= r[fit.Memory] && other[fit.Pods] <= r[fit.Pods]
}

// bestReplacement returns the group of which one node saves the most, and the nodes that it replaces.
// It looks at the groups in dry run, or at the others. If they are too many they take turns, but for
// that of the last round's proposal, which stands until a better one is found.
func (p *Planner) bestReplacement(packed *scaleup.Packer, proposed string, dryRun bool) (best *clusterstate.Group, replaced []*candidate) {
	s := &cheaper{Planner: p, nodes: p.dearNodes(dryRun)}
	if len(s.nodes) == 0 {
		return nil, nil
	}
	for i := range s.nodes {
		// Whether such pods would be stranded must be asked before a trial changes the model.
		if len(p.state.Index.PDBs) > 0 && slices.ContainsFunc(s.nodes[i].Pods, seeksOthers) {
			s.drainOf(&s.nodes[i])
		}
	}
	s.trial = packed.Fork()
	name, bestSaving := searchName(replacementSearch, dryRun), 0.0
	p.cursors[name] = ""
	limit := p.model.Steps + replacementSteps + stepsPerReplaceable*len(s.nodes)
	for _, g := range fromCursor(p.state.Groups, p.state.Cursor(name), func(g *clusterstate.Group) string { return g.Name }) {
		if g.Policy || g.Price(1) == nil || g.DryRun != dryRun || g.Room() <= 0 {
			continue
		}
		if p.model.Steps+s.steps > limit && g.Name != proposed {
			p.cursors[name] = cmp.Or(p.cursors[name], g.Name)
			continue
		}
		before := p.model.Steps + s.steps
		old, price := s.takenBy(g), 0.0
		if g.Name == proposed {
			limit += p.model.Steps + s.steps - before // It must not use up the others' turn.
		}
		for _, c := range old {
			price += *c.Group.Price(1)
		}
		const rounding = 1e-9
		saving := price - *g.Price(1)
		better := saving > bestSaving+rounding || best != nil && g.ID < best.ID && saving > bestSaving-rounding
		if better && saving >= price*p.state.Settings.ReplaceNodesMinSaving-rounding {
			best, replaced, bestSaving = g, old, saving
		}
	}
	return best, replaced
}

// dearNodes returns the priced nodes that plain scale-down has left, those that waste the most money first.
func (p *Planner) dearNodes(dryRun bool) (nodes []dearNode) {
	for _, node := range p.state.Nodes {
		code := p.judged[node.Rank].kept.Code
		stuck := code == reasons.NotUnderutilized || code == reasons.NoPlaceToMovePods || code == reasons.NotExamined
		if !stuck || node.State != clusterstate.Ready || node.Group.Price(1) == nil || node.Group.DryRun != dryRun {
			continue
		}
		share, _, _ := utilization(p.state, node)
		dear := dearNode{Node: node, waste: node.Group.Listing.GetPricePerHour() * (1 - share)}
		for _, pod := range node.Pods {
			if requests := pod.Spec().GetRequests(); !pod.Replicas.ComesWithNode() && pod.Deleted == 0 && !p.state.Expendable(pod) {
				dear.takes[fit.CPU] += index.Clamp(requests.GetMilliCpu())
				dear.takes[fit.Memory] += index.Clamp(requests.GetMemory())
				dear.takes[fit.Pods]++
			}
		}
		if dear.takes[fit.Pods] > 0 {
			nodes = append(nodes, dear)
		}
	}
	slices.SortFunc(nodes, func(a, b dearNode) int { return cmp.Or(cmp.Compare(b.waste, a.waste), cmp.Compare(a.Rank, b.Rank)) })
	return nodes
}

// drainOf returns the node with its pods, or nil if it cannot be drained.
func (s *cheaper) drainOf(node *dearNode) *candidate {
	if !node.inspected {
		node.inspected = true
		c, blockers := s.inspect(node.Node, reasons.Replaced)
		drainable := len(blockers) == 0 && len(c.moving) > 0 && !s.pdbs.refusal(c.evicted).Given()
		if drainable && (!c.hasAffinity() || !s.strandedEvenIfBuying(c).Given()) {
			node.drain = c
		}
	}
	return node.drain
}

// takenBy returns nodes whose pods one new node of the group could hold all together. There are none
// if the group cannot grow.
func (s *cheaper) takenBy(g *clusterstate.Group) (taken []*candidate) {
	var left room
	for _, variant := range s.model.Variants[g.ID] {
		for d := range left {
			left[d] = max(left[d], variant.Free[d])
		}
	}
	s.steps += len(s.nodes) / 8
	s.state.Work.Spend(len(s.nodes) / 8)
	defer s.trial.Discard()
	bought := false
	for i := range s.nodes {
		node := &s.nodes[i]
		if !left.holds(&node.takes) || node.Group == g || g.Accelerators.Any() && !node.Group.Accelerators.Any() {
			continue
		}
		s.steps++
		c := s.drainOf(node)
		if c == nil || slices.ContainsFunc(c.moving, func(pod *index.Pod) bool { s.steps += 4; return !s.model.Suits(pod, g) }) {
			continue
		}
		if !bought {
			s.trial.Buy(&demand.Request{Group: g, Nodes: 1})
			s.steps, bought = s.steps+stepsPerTrial+len(s.state.Groups), true
			// The new node counts toward the minimums before the old ones go.
			s.totals.Remove(s.totals.OfGroup(g), -1)
		}
		s.steps += stepsPerTrial
		if !s.minimumBroken(c.Node).Given() && s.trial.Place(&demand.Request{From: c.Node, Pods: c.moving, Atomic: true}) {
			s.countGone(c.Node, 1)
			taken = append(taken, c)
			for d := range left {
				left[d] -= node.takes[d]
			}
		}
	}
	if bought {
		s.totals.Remove(s.totals.OfGroup(g), 1)
	}
	for _, c := range taken {
		s.countGone(c.Node, -1)
	}
	return taken
}

// fitElsewhere reports whether the candidates could all go with no new node. One that was bought
// for them would then stay empty.
func (p *Planner) fitElsewhere(candidates []*candidate) bool {
	defer p.model.Undo(p.model.Mark())
	search := p.newSearch(candidates, podsToMove(candidates))
	for _, c := range candidates {
		if p.minimumBroken(c.Node).Given() || search.guests[c.Rank] != nil || search.move(c) != nil {
			return false
		}
		p.countGone(c.Node, 1)
		defer p.countGone(c.Node, -1)
	}
	return true
}
