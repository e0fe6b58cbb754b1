package failover

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	// settleLimit bounds the time from the last fault to the right state, with the hurried settings.
	settleLimit = 10 * time.Minute
	// restLength is how long that state must then last. It is more than the policy's scan, the longest wait between two acts.
	restLength = 70 * time.Second
	restCheck  = 5 * time.Second
	// longestPause outlasts the hours for which Plimsoll leaves a failed replacement, or a budget that stalled a drain, alone.
	longestPause = 17 * time.Hour
	mostPauses   = 3
)

// awaitRest gives the cluster its time to reach the right state, and sees that it stays there.
func (w *world) awaitRest() {
	calmSince, restingSince := time.Now(), time.Now()
	for pauses := 0; time.Since(restingSince) < restLength; {
		time.Sleep(restCheck)
		var wrong []*violation
		var paused bool
		w.cluster.With(func(s *simcluster.Store) { wrong, paused = w.audit.unrest(s, restingSince) })
		switch {
		case len(wrong) == 0:
			continue
		case paused && pauses < mostPauses:
			// Hours of idle rounds would cost more than the rest of the seed, and a pause has to outlive its agent anyway.
			w.note("the agents are away until a pause has ended, as %s", wrong[0].detail)
			w.saw(pauseWaitedOut)
			w.stopAgents(longestPause)
			pauses, calmSince = pauses+1, time.Now()
		case time.Since(calmSince) > settleLimit:
			w.cluster.With(func(*simcluster.Store) {
				for _, v := range wrong {
					w.audit.report(v.property, "%s", v.detail)
				}
			})
			return
		}
		restingSince = time.Now()
		w.settled = max(w.settled, time.Since(calmSince))
	}
}

// census is the cluster as the right state is judged on it.
type census struct {
	*world
	nodes []*corev1.Node
	// pods are by node, and under "" if they are pending.
	pods    map[string][]*corev1.Pod
	budgets []*policyv1.PodDisruptionBudget
}

// unrest returns all that keeps the cluster from having been in the right state since the given time.
// It is paused if all that is left is to drain a node, and the ledger has put that off after a failure.
func (a *auditor) unrest(s *simcluster.Store, since time.Time) (wrong []*violation, paused bool) {
	c := census{
		world: a.world, nodes: simcluster.All[*corev1.Node](s), pods: map[string][]*corev1.Pod{},
		budgets: simcluster.All[*policyv1.PodDisruptionBudget](s),
	}
	for _, pod := range simcluster.All[*corev1.Pod](s) {
		if poolOf(pod) != "" {
			c.pods[pod.Spec.NodeName] = append(c.pods[pod.Spec.NodeName], pod)
		}
	}
	spare, dear := c.unneededNode(), c.dearNode()
	wrong = []*violation{c.orphan(), c.taintLeft(), c.podWaiting(s), a.stillAtWork(since), c.policyMissed()}
	stalled := slices.ContainsFunc(a.ledger.GetStalls(), func(stall *pb.Stall) bool { return time.Since(stall.GetTime().AsTime()) < longestPause })
	putOff := a.ledger.GetReplacement().GetRetryAfter().AsTime().After(time.Now())
	paused = cmp.Or(wrong...) == nil && (stalled || putOff && spare == nil)
	return slices.DeleteFunc(append(wrong, spare, dear), func(v *violation) bool { return v == nil }), paused
}

func broken(p property, format string, args ...any) *violation {
	return &violation{p, fmt.Sprintf(format, args...)}
}

func (c census) taintLeft() *violation {
	for _, node := range c.nodes {
		if hasTaint(node, keys.ToBeDeletedTaint) || hasTaint(node, keys.DeletionCandidateTaint) || hasTaint(node, keys.EscalatorTaint) ||
			hasTaint(node, keys.HoldTaint) {
			return broken(leavesNoTaint, "%s has %v", node.Name, node.Spec.Taints)
		}
	}
	return nil
}

func (c census) groupOf(node *corev1.Node) *group { return c.cloud.group(node.Labels[keys.NodeGroup]) }

func (c census) orphan() *violation {
	for _, node := range c.nodes {
		if c.groupOf(node).live(node.Name) == nil {
			return broken(leavesNoOrphan, "the node %s has no machine", node.Name)
		}
	}
	for _, g := range c.cloud.groups {
		if g.unfilled() > 0 {
			return broken(leavesNoOrphan, "%s has %d slots with no machine", g.name, g.unfilled())
		}
		for _, m := range g.machines {
			if !slices.ContainsFunc(c.nodes, func(node *corev1.Node) bool { return node.Name == m.name }) {
				return broken(leavesNoOrphan, "the machine %s has no node", m.name)
			}
		}
	}
	return nil
}

// canGrow reports whether the limits leave room for one more machine of a group that is chosen.
func (c census) canGrow(chosen func(*group) bool) bool {
	return c.cloud.size() < c.settings.MaxNodesTotal && slices.ContainsFunc(c.cloud.groups, func(g *group) bool { return chosen(g) && g.target < g.max })
}

func (c census) podWaiting(s *simcluster.Store) *violation {
	all := simcluster.All[*corev1.Pod](s)
	bound := slices.DeleteFunc(slices.Clone(all), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	for _, pod := range all {
		switch {
		case poolOf(pod) == "":
		case protected(pod) || pod.DeletionTimestamp != nil:
			return broken(runsEveryPod, "%s has yet to end", pod.Name)
		case pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodRunning,
			pod.Spec.NodeName == "" && withinQuota(pod, bound) && c.canGrow(func(g *group) bool { return g.pool == poolOf(pod) }):
			return broken(runsEveryPod, "%s does not run", pod.Name)
		}
	}
	return nil
}

func (a *auditor) stillAtWork(since time.Time) *violation {
	switch {
	case len(a.asked) > 0 || a.ledger.GetReplacement().GetGroup() != "":
		return broken(goesQuiet, "the ledger still has %v %v", a.asked, a.ledger.GetReplacement())
	case a.lastAct.After(since):
		return broken(goesQuiet, "the ledger, a node or a group is still being written")
	}
	return nil
}

func (c census) sizesOn(node *corev1.Node) (sizes []int) {
	for _, pod := range c.pods[node.Name] {
		sizes = append(sizes, sizeOf(pod))
	}
	return sizes
}

func (c census) heldByBudget(node *corev1.Node) bool {
	return slices.ContainsFunc(c.budgets, func(budget *policyv1.PodDisruptionBudget) bool {
		return budget.Status.DisruptionsAllowed == 0 && slices.ContainsFunc(c.pods[node.Name], func(pod *corev1.Pod) bool { return appOf(pod) == budget.Name })
	})
}

// unneededNode finds one that is dead, or is little used and has pods that fit on the others in any order.
func (c census) unneededNode() *violation {
	for _, node := range c.nodes {
		g, pods := c.groupOf(node), c.sizesOn(node)
		if g.target <= g.min {
			continue
		}
		if !simcluster.NodeReady(node) {
			return broken(keepsNoSpare, "%s is dead, and stays", node.Name)
		}
		if c.variety.underPolicy(g.pool) || float64(total(pods)) > c.settings.ScaleDownUtilizationThreshold*nodeSize || c.heldByBudget(node) {
			continue
		}
		var rooms []int
		for _, other := range c.nodes {
			if other != node && c.groupOf(other).pool == g.pool && simcluster.NodeReady(other) {
				rooms = append(rooms, nodeSize-total(c.sizesOn(other)))
			}
		}
		if mostMachines(pods, total(pods), rooms) == 0 {
			return broken(keepsNoSpare, "%s stays with pods of %v beside room of %v", node.Name, pods, rooms)
		}
	}
	return nil
}

func (c census) dearNode() *violation {
	if !c.variety.replacement || !c.canGrow(func(g *group) bool { return g.name == "cheap" }) {
		return nil
	}
	for _, node := range c.nodes {
		if c.groupOf(node).name == "dear" && !c.heldByBudget(node) {
			return broken(replacesDear, "%s stays, where a cheap node would do", node.Name)
		}
	}
	return nil
}

// policyMissed holds the policy's group between its marks. It gives up no node that it would then have to buy again.
func (c census) policyMissed() *violation {
	if !c.variety.policy {
		return nil
	}
	g, used := c.cloud.group("batch"), 0
	for _, node := range c.nodes {
		if c.groupOf(node) == g {
			used += total(c.sizesOn(node))
		}
	}
	capacity := int(g.target) * nodeSize
	short := 100*used > growAbove*capacity && c.canGrow(func(other *group) bool { return other == g })
	spare := g.target > g.min && 100*used < taintBelow*capacity && 100*used <= growAbove*(capacity-nodeSize)
	if short || spare {
		return broken(followsPolicy, "%s has %d nodes for pods of %d", g.name, g.target, used)
	}
	return nil
}
