package failover

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
)

// unrest returns what keeps the cluster from having been at rest since the given time, or nil.
func (a *auditor) unrest(s *simcluster.Store, since time.Time) *violation {
	unsettled := func(format string, args ...any) *violation {
		return &violation{converges, fmt.Sprintf(format, args...)}
	}
	nodes := simcluster.All[*corev1.Node](s)
	members, free := map[string]int32{}, map[string]int{}
	for _, node := range nodes {
		if hasTaint(node, keys.ToBeDeletedTaint) || hasTaint(node, keys.DeletionCandidateTaint) || hasTaint(node, keys.EscalatorTaint) {
			return &violation{leavesNoTaint, fmt.Sprintf("%s has %v", node.Name, node.Spec.Taints)}
		}
		members[node.Labels[keys.NodeGroup]]++
		if simcluster.NodeReady(node) {
			free[node.Labels[poolLabel]] += cpusFree(s, node.Name)
		}
	}
	if len(a.asked) > 0 || a.lastResize.After(since) {
		return unsettled("Plimsoll is still at work: %v", a.asked)
	}
	for _, pod := range simcluster.All[*corev1.Pod](s) {
		if poolOf(pod) != "" && pod.Status.Phase != corev1.PodRunning {
			return unsettled("%s does not run", pod.Name)
		}
	}
	for _, g := range a.world.cloud.groups {
		if (g.target != members[g.name] || int(g.target) != len(g.machines)) && g.target > g.min {
			return unsettled("%s has a target of %d, %d machines and %d nodes", g.name, g.target, len(g.machines), members[g.name])
		}
	}
	for _, node := range nodes {
		g, pods := a.world.cloud.group(node.Labels[keys.NodeGroup]), len(podsOn(s, node.Name))
		if a.world.has(policy, g.pool) {
			// The policy keeps slack, and taints no node that it would then have to buy again.
			cpus, used := int(g.target)*podsPerNode, a.pods[podKind{pool: g.pool}]
			if g.target > g.min && 100*used < taintBelow*cpus && 100*used <= growAbove*(cpus-podsPerNode) {
				return unsettled("%s keeps %d nodes for %d pods", g.name, g.target, used)
			}
			continue
		}
		// Its pods fit elsewhere if the pool has a whole node's room, its own included.
		if g.target > g.min && (pods == 0 || pods == 1 && free[g.pool] >= podsPerNode) {
			return unsettled("%s stays with %d pods", node.Name, pods)
		}
	}
	return nil
}
