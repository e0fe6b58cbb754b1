package escalator

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Status returns the reading of a group as the round found it, or nil for an ordinary group.
func (p *Policy) Status(of *clusterstate.Group) *pb.PolicyStatus {
	g := p.group(of)
	if g == nil {
		return nil
	}
	var were [leaving + 1]int32
	for _, m := range g.members {
		were[m.was]++
	}
	status := &pb.PolicyStatus{
		Name: g.name, ScaleDelta: int32(g.delta), Locked: g.locked(),
		UntaintedNodes: were[untainted], TaintedNodes: were[tainted], ForceTaintedNodes: were[forceTainted], CordonedNodes: were[cordoned],
	}
	status.CpuPercent, status.MemoryPercent = g.percents()
	return status
}

// Explain puts the group's reading, by which the policy judges a node, in place of the node's own.
func (p *Policy) Explain(node *clusterstate.Node, explanation *pb.NodeExplanation) {
	g := p.group(node.Group)
	if g == nil {
		return
	}
	cpu, memory := g.percents()
	explanation.Utilization, explanation.Resource, explanation.Threshold = max(cpu, memory)/100, "its group's cpu", float64(g.upper)/100
	if memory > cpu {
		explanation.Resource = "its group's memory"
	}
}

// WithholdDryMode takes the actions of the groups with dry_mode out of a finished plan, where they
// would stand beside real ones, and says them in a warning.
func (p *Policy) WithholdDryMode(plan *pb.Plan) {
	for _, g := range p.groups {
		if !g.reportOnly {
			continue
		}
		var would []string
		for _, up := range take(&plan.ScaleUps, g.Name) {
			would = append(would, fmt.Sprintf("grow from %d to %d", up.GetFrom(), up.GetTo()))
		}
		removals := take(&plan.ScaleDowns, g.Name)
		for _, down := range removals {
			plan.KeptNodes = append(plan.KeptNodes, &pb.KeptNode{
				Node: down.GetNode(), Reason: string(reasons.DryMode), Detail: "it is due to go, and its group has dry_mode",
			})
		}
		would = slices.Concat(would, listed("untaint", take(&plan.Untaints, g.Name)), listed("taint", take(&plan.Taints, g.Name)), listed("remove", removals))
		if len(would) > 0 {
			p.state.Warn("group %s has dry_mode, and would otherwise %s", g.Name, strings.Join(would, "; "))
		}
	}
}

// take removes a group's actions from a list and returns them.
func take[T interface{ GetGroup() string }](actions *[]T, group string) (taken []T) {
	*actions = slices.DeleteFunc(*actions, func(action T) bool {
		if action.GetGroup() == group {
			taken = append(taken, action)
		}
		return action.GetGroup() == group
	})
	return taken
}

func listed[T interface{ GetNode() string }](verb string, actions []T) []string {
	if len(actions) == 0 {
		return nil
	}
	const named = 10
	var names []string
	for _, action := range actions[:min(len(actions), named)] {
		names = append(names, action.GetNode())
	}
	if len(actions) > named {
		names = append(names, fmt.Sprintf("and %d more", len(actions)-named))
	}
	return []string{verb + " " + strings.Join(names, ", ")}
}
