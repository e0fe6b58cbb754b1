package disruption

import (
	"fmt"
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
const (
	// drainAllowance is how long the old nodes may take to go, on top of the new one's start.
	drainAllowance = 30 * time.Minute
	retryAfter     = 3 * time.Hour
)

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
	record.Nodes = slices.DeleteFunc(record.Nodes, func(name string) bool { return s.Node(name) == nil })
	switch g := s.Group(record.GetGroup()); {
	case len(record.GetNodes()) == 0 || !s.Settings.ReplaceNodes:
		r.Record = nil
	case g == nil || s.BackedOff(g):
		r.abandon("the new node could not be had")
	case s.Reached(r.deadline(g)):
		r.abandon("it took too long")
	default:
		s.WakeAt(r.deadline(g))
	}
	return r
}

func (r *Replacer) deadline(g *clusterstate.Group) time.Time {
	return r.Record.GetStarted().AsTime().Add(g.ProvisionTime + r.state.Settings.MaxNodeStartupTime + drainAllowance)
}

func (r *Replacer) abandon(why string) {
	r.state.Warn("a node replacement was given up: %s", why)
	r.Record = &pb.Replacement{RetryAfter: timestamppb.New(r.state.Now.Add(retryAfter))}
}

// Propose keeps the old nodes until the new one is up, and the new one until they have gone.
func (r *Replacer) Propose(s *clusterstate.State) (proposals []Proposal) {
	if r.Record.GetStarted() == nil {
		return nil
	}
	g := s.Group(r.Record.GetGroup())
	for _, name := range r.Record.GetNodes() {
		proposal := Proposal{Node: s.Node(name), Reason: reasons.Replaced, Reserved: true}
		if g.Arriving() || g.Unavailable != "" {
			proposal.Keep = awaiting(g)
		}
		proposals = append(proposals, proposal)
	}
	needed := reasons.Because(reasons.NeededAsReplacement, "its group is taking the pods of node "+r.Record.GetNodes()[0])
	for _, node := range g.Nodes {
		if node.State == clusterstate.Ready {
			proposals = append(proposals, Proposal{Node: node, Keep: needed, Reserved: true})
		}
	}
	return proposals
}

func awaiting(g *clusterstate.Group) reasons.Why {
	return reasons.Because(reasons.AwaitingReplacement, "a cheaper node of group "+g.Name+" is on its way to take its pods")
}

// Plan follows Admit. It gives up a replacement whose pods no longer fit or, with none under way,
// looks for the next. That starts only in a round that is not buying for anything else.
func (r *Replacer) Plan(p *Planner, packed *scaleup.Packer, buying bool) {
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
	// Plain removals are free, so they go first.
	if !s.Settings.ReplaceNodes || p.removals > 0 || len(p.outcome.Unneeded) > 0 {
		return
	}
	g, old := p.bestReplacement(packed)
	if g == nil {
		return
	}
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
	if s.Within(wait, proposed) || cooling || buying || g.Arriving() || !g.CanCall() && !g.DryRun {
		for _, c := range old {
			p.judged[c.Rank].kept.Detail += fmt.Sprintf("; a cheaper node of group %s may replace it", g.Name)
		}
		return
	}
	r.starting = g
	for _, c := range old {
		p.keep(c.Node, awaiting(g))
	}
	if !g.DryRun {
		r.Record.Started = timestamppb.New(s.Now)
	}
}

// Requests asks for the new node of a replacement that Plan has started.
func (r *Replacer) Requests(*clusterstate.State) []*demand.Request {
	if r.starting == nil {
		return nil
	}
	return []*demand.Request{{Group: r.starting, Nodes: 1}}
}
