package disruption

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/scaleup"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// A replacement is proposed, stands for the unneeded time, is bought, and is drained into once it
// is Ready. It cannot flap: each one lowers the price, and after one that fails none is tried for
// a long while.
const (
	// drainAllowance is how long the old nodes may take to go, on top of the new one's start.
	drainAllowance = 30 * time.Minute
	retryAfter     = 3 * time.Hour
	// maxReplaceable bounds the nodes that one round considers.
	maxReplaceable = 200
)

func (p *Planner) isReplaced(node *clusterstate.Node) bool {
	replacement := p.state.Ledger.GetReplacement()
	return replacement.GetStarted() != nil && slices.Contains(replacement.GetNodes(), node.Name)
}

// followReplacement keeps the old nodes until the new one is up, and the new one until they have gone.
func (p *Planner) followReplacement() {
	f, replacement := p.state, p.state.Ledger.GetReplacement()
	if replacement.GetStarted() == nil {
		return
	}
	replacement.Nodes = slices.DeleteFunc(replacement.Nodes, func(name string) bool { return f.Node(name) == nil })
	g := f.Group(replacement.GetGroup())
	switch {
	case len(replacement.GetNodes()) == 0 || !f.Settings.ReplaceNodes:
		f.Ledger.Replacement = nil
		return
	case g == nil || f.BackedOff(g):
		p.abandonReplacement("the new node could not be had")
		return
	case !f.Within(g.ProvisionTime+f.Settings.MaxNodeStartupTime+drainAllowance, replacement.GetStarted()):
		p.abandonReplacement("it took too long")
		return
	}
	for _, node := range g.Nodes {
		if node.State == clusterstate.Ready && !p.judged(node) {
			p.Keep(node, neededAsReplacement, "its group is taking the pods of node "+replacement.GetNodes()[0])
		}
	}
	if g.Arriving() || g.Unavailable != "" {
		p.await(replacement)
	}
}

func (p *Planner) await(replacement *pb.Replacement) {
	for _, name := range replacement.GetNodes() {
		p.Keep(p.state.Node(name), awaitingReplacement, "a cheaper node of group "+replacement.GetGroup()+" is on its way to take its pods")
	}
}

func (p *Planner) abandonReplacement(why string) {
	p.state.Warn("a node replacement was given up: %s", why)
	p.state.Ledger.Replacement = &pb.Replacement{RetryAfter: timestamppb.New(p.state.Now.Add(retryAfter))}
}

func (p *Planner) proposeReplacement() {
	f, earlier := p.state, p.state.Ledger.GetReplacement()
	if earlier.GetStarted() != nil || earlier.GetRetryAfter() != nil && !f.Reached(earlier.GetRetryAfter().AsTime()) {
		return
	}
	f.Ledger.Replacement = nil
	// Plain removals are free, so they go first.
	if !f.Settings.ReplaceNodes || p.removals > 0 || len(f.Ledger.GetUnneeded()) > 0 {
		return
	}
	g, old := p.bestReplacement()
	if g == nil {
		return
	}
	replacement, wait, cooling := &pb.Replacement{Group: g.Name, Proposed: f.Stamp()}, time.Duration(0), false
	for _, c := range old {
		replacement.Nodes, wait = append(replacement.Nodes, c.Name), max(wait, c.Group.UnneededTime)
		cooling = cooling || p.Cooldown(c.Group, true) != ""
	}
	if earlier.GetProposed() != nil && !slices.ContainsFunc(replacement.GetNodes(), func(name string) bool { return !slices.Contains(earlier.GetNodes(), name) }) {
		replacement.Proposed = earlier.GetProposed()
	}
	f.Ledger.Replacement = replacement
	if f.Within(wait, replacement.GetProposed()) || cooling || len(p.plan.GetScaleUps()) > 0 || g.Arriving() || !g.CanCall() && !g.DryRun {
		for _, c := range old {
			p.kept[c.Rank].Detail += fmt.Sprintf("; a cheaper node of group %s may replace it", g.Name)
		}
		return
	}
	p.plan.ScaleUps = append(p.plan.ScaleUps, scaleup.Growth(g, 1))
	if p.await(replacement); !g.DryRun {
		replacement.Started = f.Stamp()
		f.Buy(g, 1)
	}
}

// bestReplacement returns the group of which one node saves the most, and the nodes that it replaces.
func (p *Planner) bestReplacement() (best *clusterstate.Group, replaced []*candidate) {
	candidates, bestSaving := p.replaceable(), 0.0
	for _, g := range p.state.Groups {
		if barred, _ := p.state.ScaleUpBlocked(g); barred != "" || g.Policy || g.Price(1) == nil || g.Room() == 0 || p.totals.Ceiling(p.totals.OfGroup(g)) != "" {
			continue
		}
		old, price := p.takenBy(g, candidates), 0.0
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
func (p *Planner) replaceable() []*candidate {
	var nodes []*candidate
	for _, node := range p.state.Nodes {
		reason := p.kept[node.Rank].GetReason()
		if (reason == notUnderutilized || reason == noPlaceToMovePods) && node.State == clusterstate.Ready && node.Group.Price(1) != nil {
			share, _, _ := p.utilization(node)
			nodes = append(nodes, &candidate{Node: node, utilization: share})
		}
	}
	waste := func(c *candidate) float64 { return c.Group.Listing.GetPricePerHour() * (1 - c.utilization) }
	slices.SortStableFunc(nodes, func(a, b *candidate) int { return cmp.Compare(waste(b), waste(a)) })
	var candidates []*candidate
	for _, node := range nodes {
		if c, blockers := p.inspect(node.Node, false); len(blockers) == 0 && len(c.moving) > 0 && p.pdbs.refusal(c.evicted) == "" {
			if candidates = append(candidates, c); len(candidates) == maxReplaceable {
				break
			}
		}
	}
	return candidates
}

// takenBy returns candidates whose pods one new node of the group could hold all together.
func (p *Planner) takenBy(g *clusterstate.Group, candidates []*candidate) []*candidate {
	defer p.model.Undo(p.model.Mark())
	fresh := p.model.AddNode(p.model.Templates[g.ID], g.Name+"/0")
	// The new node counts toward the floors before the old ones go.
	p.totals.Remove(p.totals.OfGroup(g), -1)
	defer p.totals.Remove(p.totals.OfGroup(g), 1)
	var taken []*candidate
	for _, c := range candidates {
		reason, _ := p.minimumBroken(c.Node)
		if reason != "" || c.Group == g || c.Group.DryRun != g.DryRun || g.GPUResource != "" && c.Group.GPUResource == "" {
			continue
		}
		if p.moveOnto(c, fresh) {
			p.countGone(c.Node, 1)
			taken = append(taken, c)
		}
	}
	for _, c := range taken {
		p.countGone(c.Node, -1)
	}
	return taken
}

func (p *Planner) moveOnto(c *candidate, node *fit.Node) bool {
	if !node.Free.Holds(p.model.Needs(c.moving[0]).Request) {
		return false
	}
	mark := p.model.Mark()
	p.model.Close(c.Node)
	for _, pod := range c.moving {
		needs := p.model.Needs(pod)
		if p.model.Check(needs, node) != fit.Fits {
			p.model.Undo(mark)
			return false
		}
		p.model.AddPod(needs, node)
	}
	return true
}
