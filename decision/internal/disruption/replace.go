package disruption

import (
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/demand"
	"github.com/plimsoll-dev/plimsoll/decision/internal/scaleup"
	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// A replacement is proposed, stands for the unneeded time, is bought, and is drained into once it
// is Ready. It cannot flap: each one lowers the price, and after one that fails none is tried for
// a long while.

// drainAllowance is how long the old nodes may take to go, on top of the new one's start.
const drainAllowance = 30 * time.Minute

// Replacer buys one cheaper node to take the pods of dearer ones. Its Requests is a source of
// demand, for the new node, and its Propose a method, for the old ones.
type Replacer struct {
	state *clusterstate.State
	// Record is the replacement for the next ledger, or nil.
	Record *pb.Replacement
	// starting is the group of the node to buy in this round, or nil.
	starting *clusterstate.Group
}

// NewReplacer takes up the ledger's replacement, unless it is done or has failed.
func NewReplacer(s *clusterstate.State) *Replacer {
	r := &Replacer{state: s, Record: s.Replacement()}
	record := r.Record
	if record.GetStarted() == nil {
		return r
	}
	record.Nodes = slices.DeleteFunc(record.Nodes, func(name string) bool {
		return s.Node(name) == nil || s.Node(name).CreatedAfter(record.GetStarted().AsTime())
	})
	switch g := s.Group(record.GetGroup()); {
	case len(record.GetNodes()) == 0 || !s.Settings.ReplaceNodes:
		r.Record = nil
	case g == nil || s.BackedOff(g):
		r.abandon("the new node could not be had")
	case s.Reached(r.deadline(g)):
		r.abandon("it took too long")
	default:
		s.WakeAt(r.deadline(g))
		r.findNewNode(g)
	}
	return r
}

// findNewNode notes which node was bought. The group may have grown for pending pods too, so it is
// the emptiest that has come since, and one with pods only once no other is on the way.
func (r *Replacer) findNewNode(g *clusterstate.Group) {
	if r.state.Node(r.Record.GetNewNode()) != nil {
		return
	}
	r.Record.NewNode = ""
	fewest := math.MaxInt
	for _, node := range g.Nodes {
		if node.State != clusterstate.Ready || node.CreatedBefore(r.Record.GetStarted().AsTime()) {
			continue
		}
		pods := 0
		for _, pod := range node.Pods {
			if !pod.Replicas.ComesWithNode() {
				pods++
			}
		}
		if pods < fewest && (pods == 0 || !g.Arriving()) {
			r.Record.NewNode, fewest = node.Name, pods
		}
	}
}

// waiting reports whether the new node may still be on its way.
func (r *Replacer) waiting(g *clusterstate.Group) bool {
	return g.Unavailable != "" || r.Record.GetNewNode() == "" && g.Arriving()
}

// lasting are the reasons to keep an old node that no wait for its turn will end.
var lasting = []reasons.Code{
	reasons.BlockedByPod, reasons.ScaleDownDisabled, reasons.NotManaged, reasons.Suspended,
	reasons.GroupAtMin, reasons.ClusterMinimum, reasons.LastPlimsollNode,
}

// Review comes before Admit. Once the new node is up, it gives up a replacement of which an old
// node can no longer go, before any other is drained for a saving that will not come.
func (r *Replacer) Review(p *Planner) {
	if r.Record.GetStarted() == nil || r.waiting(r.state.Group(r.Record.GetGroup())) {
		return
	}
	for _, name := range r.Record.GetNodes() {
		node := r.state.Node(name)
		c, why := p.checkEligible(Proposal{Node: node, Reason: reasons.Replaced})
		if !why.Given() {
			why = p.pdbs.judge(c.evicted, true)
		}
		switch {
		case slices.Contains(lasting, why.Code), why.Code == reasons.BlockedByBudget:
			r.abandon("node " + name + " stays: " + why.Detail)
			return
		case p.inDryRun(node):
			r.abandon("node " + name + " stays: its group is in dry run")
			return
		}
	}
}

func (r *Replacer) deadline(g *clusterstate.Group) time.Time {
	return r.Record.GetStarted().AsTime().Add(g.ProvisionTime + r.state.Settings.MaxNodeStartupTime + drainAllowance)
}

func (r *Replacer) abandon(why string) {
	r.state.Warn("a node replacement was given up: %s", why)
	r.Record = &pb.Replacement{RetryAfter: timestamppb.New(r.state.Now.Add(clusterstate.ReplacementPause))}
}

// Propose keeps the old nodes until the new one is up, and the new one until they have gone.
func (r *Replacer) Propose(s *clusterstate.State) (proposals []Proposal) {
	if r.Record.GetStarted() == nil {
		return nil
	}
	g := s.Group(r.Record.GetGroup())
	for _, name := range r.Record.GetNodes() {
		proposal := Proposal{Node: s.Node(name), Reason: reasons.Replaced, Reserved: true}
		if r.waiting(g) {
			proposal.Keep = awaiting(g)
		}
		proposals = append(proposals, proposal)
	}
	if node := s.Node(r.Record.GetNewNode()); node != nil && node.State == clusterstate.Ready {
		needed := reasons.Because(reasons.NeededAsReplacement, "it was bought to take the pods of node "+r.Record.GetNodes()[0])
		proposals = append(proposals, Proposal{Node: node, Keep: needed, Reserved: true})
	}
	return proposals
}

func awaiting(g *clusterstate.Group) reasons.Why {
	return reasons.Because(reasons.AwaitingReplacement, "a cheaper node of group "+g.Name+" is on its way to take its pods")
}

// Plan follows Admit. It gives up a replacement whose pods no longer fit or, with none under way,
// looks for the next. That starts only in a round that is not buying for anything else.
func (r *Replacer) Plan(p *Planner, packed *scaleup.Packer, scaleUps []*pb.ScaleUp) {
	s, earlier := r.state, r.Record
	if earlier.GetStarted() != nil {
		for _, name := range earlier.GetNodes() {
			if j := p.judged[s.Node(name).Rank]; j.noRoom && j.kept.Code != reasons.NeededForPod {
				r.abandon(j.kept.Detail)
			}
		}
		return
	}
	if retry := earlier.GetRetryAfter(); retry != nil && !s.Reached(retry.AsTime()) {
		s.WakeAt(retry.AsTime())
		return
	}
	r.Record = nil
	g, old := r.next(p, packed, earlier.GetGroup())
	if g == nil {
		return
	}
	buying := slices.ContainsFunc(scaleUps, func(up *pb.ScaleUp) bool { return g.DryRun || !up.GetDryRun() })
	r.Record = &pb.Replacement{Group: g.Name, Proposed: earlier.GetProposed()}
	var wait time.Duration
	var cooling bool
	for _, c := range old {
		r.Record.Nodes = append(r.Record.Nodes, c.Name)
		wait, cooling = max(wait, c.Group.UnneededTime), cooling || Cooldown(s, c.Group, true).Given()
		if r.Record.GetProposed() == nil || !slices.Contains(earlier.GetNodes(), c.Name) {
			r.Record.Proposed = timestamppb.New(s.Now)
		}
	}
	proposed := r.Record.GetProposed().AsTime()
	s.WakeAt(proposed.Add(wait))
	if s.Within(wait, proposed) || cooling || buying || g.Arriving() || !g.CanCall() && !g.DryRun || p.roomIsComing(old) {
		for _, c := range old {
			p.judged[c.Rank].kept.Detail += fmt.Sprintf("; a cheaper node of group %s may replace it", g.Name)
		}
		return
	}
	why := reasons.Because(reasons.AwaitingReplacement, "the nodes that stay can take its pods, so it goes next and none is bought")
	if !p.fitElsewhere(old) || p.mayCrowdOut(old) {
		r.starting, why = g, awaiting(g)
	}
	for _, c := range old {
		p.keep(c.Node, why)
	}
	if !g.DryRun {
		r.Record.Started = timestamppb.New(s.Now)
	}
}

// roomIsComing reports whether a node that is on its way could take any of the candidates' pods. One
// that was bought beside it might then not be needed.
func (p *Planner) roomIsComing(candidates []*candidate) bool {
	finder := p.model.Finder(slices.Concat(slices.Concat(p.model.Starting, p.model.Upcoming)...))
	for _, c := range candidates {
		for _, pod := range c.moving {
			if home, _ := finder.Find(p.model.Needs(pod), 0); home != nil {
				return true
			}
		}
	}
	return false
}

// next returns the replacement to make next. Plain removals are free, so they go first. What a dry
// run reports never ends, so it holds up nothing but another dry run.
func (r *Replacer) next(p *Planner, packed *scaleup.Packer, proposed string) (*clusterstate.Group, []*candidate) {
	earnest := func(clock clusterstate.Unneeded) bool { return !clock.Node.Group.DryRun }
	if !r.state.Settings.ReplaceNodes || p.removals > 0 || slices.ContainsFunc(p.outcome.Unneeded, earnest) {
		return nil, nil
	}
	g, old := p.bestReplacement(packed, proposed, false)
	if g != nil || len(p.outcome.Unneeded)+len(p.outcome.ScaleDowns) > 0 {
		return g, old
	}
	return p.bestReplacement(packed, proposed, true)
}

// Requests asks for the new node of a replacement that Plan has started.
func (r *Replacer) Requests(*clusterstate.State) []*demand.Request {
	if r.starting == nil {
		return nil
	}
	return []*demand.Request{{Group: r.starting, Nodes: 1}}
}
