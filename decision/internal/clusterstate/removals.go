package clusterstate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// vanishedAfter is how long a node must have been unready before a listing without its instance
// is believed.
const vanishedAfter = 2 * time.Minute

// settleRemovals moves each removal on by what the agent and the providers have done.
func (f *State) settleRemovals() {
	f.Ledger.Removals = slices.DeleteFunc(f.Ledger.Removals, func(removal *pb.Removal) bool {
		g, node := f.Group(removal.GetGroup()), f.Node(removal.GetNode())
		if node != nil && node.Node.GetUid() != removal.GetNodeUid() {
			node = nil
		}
		if g == nil || !f.advance(removal, g, node) {
			return true
		}
		if node != nil {
			node.Removal = removal
		}
		if removal.GetPhase() != pb.RemovalPhase_REMOVAL_PHASE_GONE && live(g.instances[removal.GetInstance()]) {
			g.leaving++
		}
		return false
	})
	for _, node := range f.Nodes {
		if g := f.formerGroup(node); g != nil && node.Removal == nil && f.vanished(node, g) {
			node.Removal = f.newRemoval(node, g, "vanished")
			node.Removal.Phase = pb.RemovalPhase_REMOVAL_PHASE_GONE
		}
	}
}

// vanished reports whether a dead node's instance is gone by a listing that adds up without it.
func (f *State) vanished(node *Node, g *Group) bool {
	return !g.DryRun && g.Unavailable == "" && !node.Node.GetReady() && !node.Node.GetDeleting() && len(g.Record.GetSlots()) == 0 &&
		f.Reached(time.Unix(node.Node.GetReadyChangedUnix(), 0).Add(vanishedAfter))
}

// advance reports whether the removal goes on. node is nil once the Node object has gone.
func (f *State) advance(removal *pb.Removal, g *Group, node *Node) bool {
	instance, phase := g.instances[removal.GetInstance()], removal.GetPhase()
	switch {
	case phase == pb.RemovalPhase_REMOVAL_PHASE_GONE:
		return node != nil && node.Instance == nil && !g.DryRun
	case phase == pb.RemovalPhase_REMOVAL_PHASE_FAILED, phase == pb.RemovalPhase_REMOVAL_PHASE_UNSPECIFIED:
		return f.failRemoval(removal, g, removal.GetFailure())
	case phase == pb.RemovalPhase_REMOVAL_PHASE_DRAINING:
		return node != nil && !g.DryRun && (instance != nil || g.Unavailable != "")
	case g.Unavailable != "":
		return true
	case phase == pb.RemovalPhase_REMOVAL_PHASE_DRAINED:
		if why := f.lateObjection(removal, g, node); why != "" {
			return f.failRemoval(removal, g, why)
		}
		return instance != nil && !g.DryRun
	case instance == nil:
		removal.Phase, g.Record.LastDelete = pb.RemovalPhase_REMOVAL_PHASE_GONE, f.Stamp()
		f.Events = append(f.Events, &pb.Event{
			Kind: pb.EventKind_EVENT_KIND_SCALED_DOWN, Group: g.Name, Node: removal.GetNode(), Count: 1, Reason: removal.GetReason(),
			Message: fmt.Sprintf("node %s was removed (%s)", removal.GetNode(), removal.GetReason()),
		})
		return node != nil
	case live(instance) && slices.ContainsFunc(g.refusedDeletions, func(i *pb.CallInstance) bool { return i.GetName() == instance.GetName() }):
		return f.failRemoval(removal, g, "the provider refused to delete its instance")
	case live(instance) && g.Record.GetCall() == nil:
		// Its call expired with no effect, so it is judged again before another is made.
		if why := f.lateObjection(removal, g, node); why != "" {
			return f.failRemoval(removal, g, why)
		}
	}
	return true
}

// lateObjection says why a drained node must not be deleted after all.
func (f *State) lateObjection(removal *pb.Removal, g *Group, node *Node) string {
	if g.Listing.GetTargetSize() <= g.Listing.GetMinSize() && live(g.instances[removal.GetInstance()]) {
		return "its group is at its minimum size"
	}
	if node == nil {
		return ""
	}
	drain := drainrules.Drain{Rules: f.DrainRules(), Forced: removal.GetForced(), Now: f.Now}
	var message pb.Pod
	for _, pod := range slices.SortedFunc(slices.Values(node.Pods), index.OldestFirst) {
		pod.Describe(&message)
		if fate, why := drain.Judge(&message, true); fate == drainrules.Blocks {
			return fmt.Sprintf("pod %s has landed on it and %s", pod.Key(), why)
		}
	}
	return ""
}

func (f *State) failRemoval(removal *pb.Removal, g *Group, why string) (goesOn bool) {
	g.Record.LastFailure = f.Stamp()
	f.Events = append(f.Events, &pb.Event{
		Kind: pb.EventKind_EVENT_KIND_SCALE_DOWN_FAILED, Group: g.Name, Node: removal.GetNode(), Count: 1, Reason: removal.GetReason(),
		Message: fmt.Sprintf("node %s stays: %s", removal.GetNode(), cmp.Or(why, "its drain failed")),
	})
	return false
}

func (f *State) newRemoval(node *Node, g *Group, reason string) *pb.Removal {
	removal := &pb.Removal{
		Node: node.Name, NodeUid: node.Node.GetUid(), Group: g.Name, Instance: node.Instance.GetName(), ProviderId: node.Node.GetProviderId(),
		Phase: pb.RemovalPhase_REMOVAL_PHASE_DRAINING, Reason: reason, Started: f.Stamp(),
	}
	f.Ledger.Removals = append(f.Ledger.Removals, removal)
	return removal
}

// Remove starts the removal of a managed node, unless its group is in dry run.
func (f *State) Remove(node *Node, reason string, empty, forced bool) {
	if g := node.Group; !g.DryRun {
		node.Removal = f.newRemoval(node, g, reason)
		node.Removal.Empty, node.Removal.Forced = empty, forced
		g.leaving++
	}
}

// Reprieve undoes a removal that is still draining.
func (f *State) Reprieve(node *Node) {
	f.Ledger.Removals = slices.DeleteFunc(f.Ledger.Removals, func(r *pb.Removal) bool { return r == node.Removal })
	f.failRemoval(node.Removal, node.Group, "it is needed again")
	if node.Removal = nil; live(node.Instance) {
		node.Group.leaving--
	}
	f.assess(node)
}

// InFlight counts the removals that are under way, and those of them that evict pods.
func (f *State) InFlight() (removals, drains int) {
	for _, g := range f.Groups {
		removals += g.leaving
	}
	for _, removal := range f.Ledger.GetRemovals() {
		if removal.GetPhase() == pb.RemovalPhase_REMOVAL_PHASE_DRAINING && !removal.GetEmpty() {
			drains++
		}
	}
	if !f.Live() {
		// With no ledger, the hard taint is all that shows of a removal.
		for _, node := range f.Nodes {
			if node.Group != nil && node.Removal == nil && node.Taint(keys.ToBeDeletedTaint) != nil {
				removals++
				if slices.ContainsFunc(node.Pods, func(pod *index.Pod) bool { return !pod.Replicas.ComesWithNode() }) {
					drains++
				}
			}
		}
	}
	return removals, drains
}

// DrainRules are the settings by which pods are judged and evicted.
func (f *State) DrainRules() *pb.DrainRules {
	s := f.Settings
	return &pb.DrainRules{
		NodeDeleteDelayAfterTaint:         durationpb.New(s.NodeDeleteDelayAfterTaint),
		MaxGracefulTermination:            durationpb.New(time.Duration(s.MaxGracefulTerminationSec) * time.Second),
		MaxPodEvictionTime:                durationpb.New(s.MaxPodEvictionTime),
		SkipNodesWithSystemPods:           s.SkipNodesWithSystemPods,
		SkipNodesWithLocalStorage:         s.SkipNodesWithLocalStorage,
		SkipNodesWithCustomControllerPods: s.SkipNodesWithCustomControllerPods,
		ExpendablePodsPriorityCutoff:      s.ExpendablePodsPriorityCutoff,
	}
}
