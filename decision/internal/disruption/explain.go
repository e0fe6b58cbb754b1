package disruption

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Explain says what the round made of a node. It follows Run.
func (p *Planner) Explain(node *clusterstate.Node) *pb.NodeExplanation {
	c, blockers := p.inspect(node, node.Group != nil && node.Group.Policy)
	explanation := &pb.NodeExplanation{Node: node.Name, Blockers: blockers}
	if node.Group != nil {
		explanation.Group = node.Group.Name
	}
	explanation.Utilization, explanation.Resource, explanation.Threshold = p.utilization(node)
	if p.removed[node.Rank] {
		explanation.UnneededSince = p.clocks[node.Name].GetSince()
	}
	for _, clock := range p.state.Ledger.GetUnneeded() {
		if clock.GetNode() == node.Name {
			explanation.UnneededSince = clock.GetSince()
		}
	}
	if !p.removed[node.Rank] {
		explanation.Kept = &p.kept[node.Rank]
	}
	if at := slices.IndexFunc(p.plan.GetScaleDowns(), func(down *pb.ScaleDown) bool { return down.GetNode() == node.Name }); at >= 0 {
		explanation.Removed = p.plan.GetScaleDowns()[at]
	}
	if p.removed[node.Rank] || node.State == clusterstate.Removing {
		for _, pod := range c.moving {
			move := &pb.Placement{Pod: pod.Key().String()}
			if at := slices.IndexFunc(p.plan.GetPlacements(), func(planned *pb.Placement) bool { return planned.GetPod() == move.GetPod() }); at >= 0 {
				move = p.plan.GetPlacements()[at]
			}
			explanation.Moves = append(explanation.Moves, move)
		}
		return explanation
	}
	if why := p.pdbs.refusal(c.evicted); why != "" {
		explanation.Blockers = append(explanation.Blockers, why)
	}
	defer p.model.Undo(p.model.Mark())
	finder := p.newSearch([]*candidate{c}).finder
	p.model.Close(node)
	for _, pod := range c.moving {
		needs := p.model.Needs(pod)
		home, _ := finder.Find(needs, 0)
		if c.homes = append(c.homes, home); home != nil {
			p.model.AddPod(needs, home)
		}
	}
	explanation.Moves = c.moves()
	return explanation
}
