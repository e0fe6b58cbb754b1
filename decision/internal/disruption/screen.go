package disruption

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// The reasons for which a node is kept.
const (
	beingRemoved          = "BEING_REMOVED"
	notManaged            = "NOT_MANAGED"
	scaleDownDisabled     = "SCALE_DOWN_DISABLED"
	stillStarting         = "STILL_STARTING"
	suspended             = "SUSPENDED"
	neededForPod          = "NEEDED_FOR_POD"
	notUnderutilized      = "NOT_UNDERUTILIZED"
	groupAtMin            = "GROUP_AT_MIN"
	clusterMinimum        = "CLUSTER_MINIMUM"
	lastPlimsollNode      = "LAST_PLIMSOLL_NODE"
	blockedByPod          = "BLOCKED_BY_POD"
	blockedByBudget       = "BLOCKED_BY_BUDGET"
	noPlaceToMovePods     = "NO_PLACE_TO_MOVE_PODS"
	notExamined           = "NOT_EXAMINED"
	notUnneededLongEnough = "NOT_UNNEEDED_LONG_ENOUGH"
	notUnreadyLongEnough  = "NOT_UNREADY_LONG_ENOUGH"
	coolingDown           = "COOLING_DOWN"
	parallelismLimit      = "PARALLELISM_LIMIT"
	awaitingReplacement   = "AWAITING_REPLACEMENT"
	neededAsReplacement   = "NEEDED_AS_REPLACEMENT"
)

// checkEligible returns the node as a candidate, or keeps it for a reason that no other node bears on.
func (p *Planner) checkEligible(node *clusterstate.Node) *candidate {
	if reason, detail := p.unremovableReason(node); reason != "" {
		p.Keep(node, reason, detail)
		return nil
	}
	replaced := p.isReplaced(node)
	share, resource, threshold := p.utilization(node)
	if share > threshold && !replaced {
		p.Keep(node, notUnderutilized, percent(share)+" of its "+resource+" is requested, and the threshold is "+percent(threshold))
		return nil
	}
	c, blockers := p.inspect(node, false)
	reason, detail := p.minimumBroken(node)
	if reason == "" && len(blockers) > 0 {
		reason, detail = blockedByPod, blockers[0]
	}
	// Budgets dip during a drain, and that must not reset the clock of the next node in line.
	inLine := replaced || p.clocks[node.Name] != nil && (p.removals > 0 || p.state.Within(node.Group.UnneededTime, node.Group.Record.GetLastDelete()))
	if reason == "" && !inLine {
		if detail = p.pdbs.refusal(c.evicted); detail != "" {
			reason = blockedByBudget
		}
	}
	if reason != "" {
		p.Keep(node, reason, detail)
		return nil
	}
	c.utilization, c.clock, c.replaced = share, p.clocks[node.Name], replaced
	return c
}

func percent(share float64) string { return strconv.FormatFloat(share*100, 'g', 3, 64) + "%" }

// unremovableReason says why a node may not be removed, whatever runs on it.
func (p *Planner) unremovableReason(node *clusterstate.Node) (reason, detail string) {
	s := p.state.Settings
	switch {
	case node.Removal != nil:
		return beingRemoved, "its removal (" + node.Removal.GetReason() + ") is under way"
	case node.Group == nil:
		return notManaged, "no node group owns it"
	case node.State == clusterstate.Removing:
		return beingRemoved, "something else is removing it"
	case node.Group.Unavailable != "":
		return clusterstate.GroupUnavailable, node.Group.Unavailable
	case p.state.Halted != "":
		return clusterstate.ClusterUnhealthy, p.state.Halted
	case !s.ScaleDownEnabled:
		return scaleDownDisabled, "--scale-down-enabled is off"
	case OptOut(node) != "":
		return scaleDownDisabled, "it is annotated " + OptOut(node)
	case node.State == clusterstate.Unready && !s.ScaleDownUnreadyEnabled:
		return scaleDownDisabled, node.Trouble + ", and --scale-down-unready-enabled is off"
	case node.State == clusterstate.Starting:
		return stillStarting, node.Trouble
	case node.State == clusterstate.Suspended:
		return suspended, "it is suspended"
	case p.model.Awaited[node.Rank] != nil:
		return neededForPod, "pod " + p.model.Awaited[node.Rank].Key().String() + " is expected to run on it"
	}
	return "", ""
}

// minimumBroken says which minimum the node's removal would break, given those counted so far.
func (p *Planner) minimumBroken(node *clusterstate.Node) (reason, detail string) {
	if g := node.Group; p.spare[g.ID] <= 0 {
		return groupAtMin, fmt.Sprintf("group %s must keep %d nodes", g.Name, g.Listing.GetMinSize())
	}
	if flag := p.totals.Floor(p.totals.OfNode(node)); flag != "" {
		return clusterMinimum, "the cluster would fall below " + flag
	}
	if node.Node.GetRunsPlimsoll() && p.plimsollNodes-readyToRunPlimsoll(node) < 1 {
		return lastPlimsollNode, "no other node could run Plimsoll's agent"
	}
	return "", ""
}

func readyToRunPlimsoll(node *clusterstate.Node) int {
	if node.Node.GetRunsPlimsoll() && node.State == clusterstate.Ready {
		return 1
	}
	return 0
}

// countGone counts a node against the floors or, with -1, takes that back.
func (p *Planner) countGone(node *clusterstate.Node, sign int) {
	p.spare[node.Group.ID] -= sign
	p.totals.Remove(p.totals.OfNode(node), sign)
	p.plimsollNodes -= sign * readyToRunPlimsoll(node)
}

// inspect sorts a node's pods by what a drain would do with them, and words those that block it.
func (p *Planner) inspect(node *clusterstate.Node, forced bool) (c *candidate, blockers []string) {
	c = &candidate{Node: node}
	drain := p.drain(forced)
	var message pb.Pod
	for _, pod := range node.Pods {
		pod.Describe(&message)
		switch fate, why := drain.Judge(&message, len(p.pdbs.covering(pod)) > 0); fate {
		case drainrules.Blocks:
			blockers = append(blockers, "pod "+pod.Key().String()+" "+why)
		case drainrules.Moves:
			c.evicted, c.moving = append(c.evicted, pod), append(c.moving, pod)
		case drainrules.Expendable:
			c.evicted = append(c.evicted, pod)
		case drainrules.Stays, drainrules.Leaving:
		}
	}
	slices.Sort(blockers)
	slices.SortFunc(c.moving, movingOrder)
	return c, blockers
}

// movingOrder puts the largest pods first, but those that must be near others after the rest.
func movingOrder(a, b *index.Pod) int {
	if a.Replicas.Scheduling != b.Replicas.Scheduling {
		first, second := a.Spec().GetRequests(), b.Spec().GetRequests()
		if order := cmp.Or(cmp.Compare(len(a.Spec().GetConstraints().GetAffinity()), len(b.Spec().GetConstraints().GetAffinity())),
			cmp.Compare(len(second.GetOther()), len(first.GetOther())),
			cmp.Compare(second.GetMilliCpu(), first.GetMilliCpu()), cmp.Compare(second.GetMemory(), first.GetMemory())); order != 0 {
			return order
		}
	}
	return index.OldestFirst(a, b)
}

// utilization returns the share of the node that is requested, the resource that it is judged on,
// and the share at or below which it may go.
func (p *Planner) utilization(node *clusterstate.Node) (share float64, resource string, threshold float64) {
	s := p.state.Settings
	options := clusterstate.Options{Threshold: s.ScaleDownUtilizationThreshold, GPUThreshold: s.ScaleDownGPUUtilizationThreshold, IgnoreDaemonSets: s.IgnoreDaemonSetsUtilization}
	if node.Group != nil {
		options = node.Group.Options
	}
	gpu, _ := p.state.GPUs(node)
	if gpu != "" && node.Node.GetAllocatable().GetOther()[gpu] == 0 && !node.LacksGPUs() {
		gpu = "" // its GPUs are partitioned and go by other names
	}
	allocatable := node.Node.GetAllocatable()
	used := [...]int64{node.MilliCPU, node.Memory, node.Other[gpu]}
	whole := [...]int64{allocatable.GetMilliCpu(), allocatable.GetMemory(), allocatable.GetOther()[gpu]}
	if options.IgnoreDaemonSets || s.IgnoreMirrorPodsUtilization || node.Terminating > 0 || p.model.HasExpendable {
		used = [3]int64{}
		for _, pod := range node.Pods {
			requests := pod.Spec().GetRequests()
			ignored := pod.Replicas.Daemon && options.IgnoreDaemonSets || pod.Replicas.Mirror && s.IgnoreMirrorPodsUtilization
			for i, amount := range [...]int64{requests.GetMilliCpu(), requests.GetMemory(), requests.GetOther()[gpu]} {
				if ignored {
					whole[i] -= index.Clamp(amount)
				} else if !p.state.Expendable(pod) && !drainrules.Stuck(pod.Deleted, p.state.Now) {
					used[i] += index.Clamp(amount)
				}
			}
		}
	}
	of := func(i int) float64 { return float64(used[i]) / float64(max(whole[i], 1)) }
	switch {
	case gpu != "":
		return of(2), gpu, options.GPUThreshold
	case of(1) > of(0):
		return of(1), "memory", options.Threshold
	}
	return of(0), "cpu", options.Threshold
}
