// Package disruption picks the nodes that can go, and gives a reason for each that stays.
//
// Every round it finds the unneeded nodes: a set whose pods all fit on the rest at once. Those
// whose clocks have run out are then removed, as far as the budgets and the parallelism allow.
package disruption

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/decision/internal/balance"
	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/limits"
	"github.com/plimsoll-dev/plimsoll/decision/internal/order"
	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Planner makes one round's removals.
type Planner struct {
	state  *clusterstate.State
	model  *clusterstate.Model
	totals *limits.Totals
	sets   *balance.Sets
	plan   *pb.Plan

	rules  *pb.DrainRules
	pdbs   *pdbs
	clocks map[string]*pb.Unneeded
	// kept and removed are by node rank. A node that is neither has not been judged yet.
	kept    []pb.KeptNode
	removed []bool
	// spare is, by group ID, how many more nodes the group can lose.
	spare []int
	// plimsollNodes counts the staying nodes that can run the agent.
	plimsollNodes    int
	removals, drains int
}

// candidate is a node that nothing pins, if its pods can be placed.
type candidate struct {
	*clusterstate.Node
	// evicted are all the pods to evict, and moving those of them that need a new home, in order.
	evicted, moving []*index.Pod
	// homes are where the moving pods go.
	homes       []*fit.Node
	utilization float64
	clock       *pb.Unneeded
	replaced    bool
}

// New prepares a round, on a model that already holds the pending pods.
func New(f *clusterstate.State, m *clusterstate.Model, totals *limits.Totals, sets *balance.Sets, plan *pb.Plan) *Planner {
	p := &Planner{
		state: f, model: m, totals: totals, sets: sets, plan: plan,
		rules: f.DrainRules(), pdbs: newPDBs(f), clocks: map[string]*pb.Unneeded{},
		kept: make([]pb.KeptNode, len(f.Nodes)), removed: make([]bool, len(f.Nodes)),
	}
	p.removals, p.drains = f.InFlight()
	for _, clock := range f.Ledger.GetUnneeded() {
		p.clocks[clock.GetNode()] = clock
	}
	for _, g := range f.Groups {
		p.spare = append(p.spare, g.Size()-int(g.Listing.GetMinSize()))
	}
	for _, node := range f.Nodes {
		if node.Node.GetRunsPlimsoll() && node.State == clusterstate.Ready {
			p.plimsollNodes++
		}
	}
	return p
}

// Keep gives the reason for which a node stays.
func (p *Planner) Keep(node *clusterstate.Node, reason, detail string) {
	p.kept[node.Rank].Reason, p.kept[node.Rank].Detail = reason, detail
}

func (p *Planner) judged(node *clusterstate.Node) bool {
	return p.removed[node.Rank] || p.kept[node.Rank].GetReason() != ""
}

// Run judges every node that has not been kept or removed yet, and completes the plan.
func (p *Planner) Run() {
	p.followReplacement()
	p.holdProtectedRoom()
	var candidates []*candidate
	for _, node := range p.state.Nodes {
		if p.judged(node) {
			continue
		}
		if c := p.checkEligible(node); c != nil {
			candidates = append(candidates, c)
		}
	}
	p.prefer(candidates)
	search := p.newSearch(candidates)
	unneeded := search.run(candidates)
	p.startClocks(unneeded)
	if due := p.due(unneeded); len(due) < len(unneeded) {
		// A pod may have counted on the departure of one that now stays.
		search.takeBack(unneeded)
		unneeded = search.run(due)
	}
	for _, c := range unneeded {
		p.remove(c, c.reason(), false)
	}
	p.proposeReplacement()
	for rank, node := range p.state.Nodes {
		if !p.removed[rank] {
			p.kept[rank].Node = node.Name
			p.plan.KeptNodes = append(p.plan.KeptNodes, &p.kept[rank])
		}
	}
	p.state.Ledger.Unneeded = slices.DeleteFunc(p.state.Ledger.Unneeded, func(clock *pb.Unneeded) bool {
		return p.state.Node(clock.GetNode()).Removal != nil
	})
}

// holdProtectedRoom gives their room back to the expendable pods that ask not to be evicted, so
// that no drain has them preempted.
func (p *Planner) holdProtectedRoom() {
	if !p.model.HasExpendable {
		return
	}
	var message pb.Pod
	for _, node := range p.state.Nodes {
		for _, pod := range node.Pods {
			if !p.state.Expendable(pod) || node.State == clusterstate.Removing {
				continue
			}
			pod.Describe(&message)
			if fate, _ := p.drain(true).Judge(&message, true); fate == drainrules.Blocks {
				p.model.AddPod(p.model.Needs(pod), p.model.Nodes[node.Rank])
			}
		}
	}
}

func (c *candidate) reason() string {
	switch {
	case c.replaced:
		return "replaced"
	case c.State == clusterstate.Unready:
		return "unready"
	case len(c.evicted) == 0:
		return "empty"
	}
	return "underutilized"
}

// prefer puts first the nodes that it pays most, and hurts least, to remove. Those already unneeded
// keep their place at the front, or their clocks would never run out.
func (p *Planner) prefer(candidates []*candidate) {
	slices.SortFunc(candidates, func(a, b *candidate) int {
		return cmp.Or(order.TrueFirst(a.replaced, b.replaced), order.TrueFirst(a.clock != nil, b.clock != nil),
			cmp.Compare(b.Group.Listing.GetPricePerHour(), a.Group.Listing.GetPricePerHour()),
			order.TrueFirst(a.Group.GPUResource != "", b.Group.GPUResource != ""),
			cmp.Compare(len(a.evicted), len(b.evicted)), cmp.Compare(b.Group.Cost, a.Group.Cost),
			cmp.Compare(a.utilization, b.utilization), cmp.Compare(a.Rank, b.Rank))
	})
	if p.state.Settings.BalanceSimilarNodeGroups {
		p.evenOut(candidates)
	}
	p.putSurplusLast(candidates)
}

// putSurplusLast moves to the end the nodes that a floor or a budget will keep if those before them
// go. There they are the first to be offered other nodes' pods.
func (p *Planner) putSurplusLast(candidates []*candidate) {
	var surplus []*candidate
	count := func(c *candidate, sign int) {
		p.countGone(c.Node, sign)
		p.pdbs.spend(c.evicted, int32(sign))
	}
	likely := candidates[:0]
	for _, c := range candidates {
		if floor, _ := p.minimumBroken(c.Node); c.clock == nil && !c.replaced && (floor != "" || p.pdbs.refusal(c.evicted) != "") {
			surplus = append(surplus, c)
			continue
		}
		count(c, 1)
		likely = append(likely, c)
	}
	for _, c := range likely {
		count(c, -1)
	}
	copy(candidates[len(likely):], surplus)
}

// evenOut gives each place in the order to the largest of the similar groups that share it.
func (p *Planner) evenOut(candidates []*candidate) {
	queues, sizes, place := map[*clusterstate.Group][]*candidate{}, map[*clusterstate.Group]int{}, map[*candidate]int{}
	for i, c := range candidates {
		if queues[c.Group] == nil {
			sizes[c.Group] = c.Group.Size()
		}
		queues[c.Group], place[c] = append(queues[c.Group], c), i
	}
	waiting := slices.Clone(candidates)
	for i := range candidates {
		waiting = waiting[slices.IndexFunc(waiting, func(c *candidate) bool { _, left := place[c]; return left }):]
		largest := waiting[0].Group
		for _, g := range p.sets.Siblings(largest) {
			if len(queues[g]) > 0 && sizes[g] > sizes[largest] && !waiting[0].replaced {
				largest = g
			}
		}
		candidates[i], queues[largest] = queues[largest][0], queues[largest][1:]
		sizes[largest]--
		delete(place, candidates[i])
	}
}

func (p *Planner) startClocks(unneeded []*candidate) {
	var clocks []*pb.Unneeded
	for _, c := range unneeded {
		unready, since := c.State == clusterstate.Unready, c.clock.GetSince()
		if since == nil || c.clock.GetUnready() != unready {
			since = p.state.Stamp()
		}
		c.clock = &pb.Unneeded{Node: c.Name, Since: since, Unready: unready, DryRun: c.Group.DryRun}
		clocks = append(clocks, c.clock)
	}
	slices.SortFunc(clocks, func(a, b *pb.Unneeded) int { return cmp.Compare(a.GetNode(), b.GetNode()) })
	p.state.Ledger.Unneeded = clocks
}

// due returns the unneeded nodes that may go now, all together.
func (p *Planner) due(unneeded []*candidate) []*candidate {
	var due []*candidate
	cooldowns := map[*clusterstate.Group]string{}
	for _, c := range unneeded {
		wait, reason := c.Group.UnneededTime, notUnneededLongEnough
		if c.State == clusterstate.Unready {
			wait, reason = c.Group.UnreadyTime, notUnreadyLongEnough
		}
		cooldown, known := cooldowns[c.Group]
		if !known || c.replaced {
			if cooldown = p.Cooldown(c.Group, !c.replaced); !c.replaced {
				cooldowns[c.Group] = cooldown
			}
		}
		switch since := c.clock.GetSince(); {
		case !c.replaced && p.state.Within(wait, since):
			p.Keep(c.Node, reason, fmt.Sprintf("unneeded for %s of %s", p.state.Now.Sub(since.AsTime()).Round(time.Second), wait))
		case cooldown != "":
			p.Keep(c.Node, coolingDown, cooldown)
		case p.admit(c):
			due = append(due, c)
		}
	}
	return due
}

// admit takes a place among the removals in flight, and the disruptions that the drain needs.
func (p *Planner) admit(c *candidate) bool {
	s, drains := p.state.Settings, min(len(c.evicted), 1)
	if p.removals >= s.MaxScaleDownParallelism {
		p.Keep(c.Node, parallelismLimit, fmt.Sprintf("--max-scale-down-parallelism allows %d removals at once", s.MaxScaleDownParallelism))
		return false
	}
	if drains > 0 && p.drains >= s.MaxDrainParallelism {
		p.Keep(c.Node, parallelismLimit, fmt.Sprintf("--max-drain-parallelism allows %d drains at once", s.MaxDrainParallelism))
		return false
	}
	if why := p.pdbs.refusal(c.evicted); why != "" {
		p.Keep(c.Node, blockedByBudget, why)
		return false
	}
	p.pdbs.spend(c.evicted, 1)
	p.removals, p.drains = p.removals+1, p.drains+drains
	return true
}

// Cooldown says which delay holds back the group's removals, if any does.
func (p *Planner) Cooldown(g *clusterstate.Group, afterAdd bool) string {
	s := p.state.Settings
	for _, other := range p.state.Groups {
		if s.ScaleDownDelayTypeLocal && other != g {
			continue
		}
		delay := func(flag, what string, length time.Duration, since *timestamppb.Timestamp) string {
			if !p.state.Within(length, since) {
				return ""
			}
			return fmt.Sprintf("group %s %s at %s, and --scale-down-delay-after-%s is %s", other.Name, what, since.AsTime().Format(time.RFC3339), flag, length)
		}
		var grew string
		if afterAdd {
			grew = delay("add", "grew", s.ScaleDownDelayAfterAdd, other.Record.GetLastAdd())
		}
		if why := cmp.Or(grew, delay("delete", "lost a node", s.ScaleDownDelayAfterDelete, other.Record.GetLastDelete()),
			delay("failure", "failed to lose a node", s.ScaleDownDelayAfterFailure, other.Record.GetLastFailure())); why != "" {
			return why
		}
	}
	return ""
}

func (p *Planner) remove(c *candidate, reason string, forced bool) {
	p.removed[c.Rank] = true
	p.state.Remove(c.Node, reason, len(c.evicted) == 0, forced)
	p.plan.ScaleDowns = append(p.plan.ScaleDowns, &pb.ScaleDown{
		Node: c.Name, Group: c.Group.Name, Reason: reason, Evictions: int32(len(c.evicted)), PricePerHour: c.Group.Price(1), DryRun: c.Group.DryRun,
	})
	p.plan.Placements = append(p.plan.Placements, c.moves()...)
}

func (c *candidate) moves() []*pb.Placement {
	moves := make([]*pb.Placement, len(c.homes))
	for i, home := range c.homes {
		moves[i] = &pb.Placement{Pod: c.moving[i].Key().String()}
		if home != nil {
			moves[i].Node = home.Name
		}
	}
	return moves
}

func (p *Planner) drain(forced bool) drainrules.Drain {
	return drainrules.Drain{Rules: p.rules, Forced: forced, Now: p.state.Now}
}
