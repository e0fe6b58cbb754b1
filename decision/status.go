package decision

import (
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// report completes the plan with the state that the round found.
func (r *round) report() {
	f, status := r.fleet, r.plan.Status
	status.Halted, status.Nodes = f.Halted, countNodes(f.Nodes, f.Groups)
	status.UnneededNodes = int32(len(f.Ledger.GetUnneeded()))
	status.KeptNodes, status.UnhelpedPods = map[string]int32{}, map[string]int32{}
	for _, kept := range r.plan.GetKeptNodes() {
		status.KeptNodes[kept.GetReason()]++
	}
	for _, unhelped := range r.plan.GetUnhelpedPods() {
		status.UnhelpedPods[unhelped.GetReason()]++
	}
	for _, pod := range f.Index.Unbound.Pods {
		if pod.Unschedulable {
			status.UnschedulablePods++
		}
	}
	for _, g := range f.Groups {
		status.Groups = append(status.Groups, groupStatus(f, g))
		status.Groups[g.ID].Policy = r.policy.Status(g)
		status.PricePerHour += g.Listing.GetPricePerHour() * float64(g.Target)
	}
	for _, clock := range f.Ledger.GetUnneeded() {
		status.Groups[f.Node(clock.GetNode()).Group.ID].UnneededNodes++
	}
	status.ScaleDownInCooldown = slices.ContainsFunc(f.Groups, func(g *clusterstate.Group) bool { return !g.Policy && r.planner.Cooldown(g, true) != "" })
	if !f.Wake.IsZero() {
		status.Wake = timestamppb.New(f.Wake)
	}
	r.plan.Events, r.plan.Warnings = f.Events, f.Warnings
	r.plan.Stats = &pb.Stats{Nodes: int32(len(f.Nodes)), Pods: int32(len(f.Index.Pods))}
}

func groupStatus(f *clusterstate.State, g *clusterstate.Group) *pb.GroupStatus {
	status := &pb.GroupStatus{
		Name: g.Name, MinSize: int32(g.Min), MaxSize: int32(g.Max), TargetSize: int32(g.Target),
		Nodes: countNodes(g.Nodes, []*clusterstate.Group{g}), PricePerHour: g.Price(1), Unavailable: g.Unavailable,
		GpuResource: g.GPUResource, GpuType: g.GPUType, DryRun: g.DryRun,
	}
	if status.Unavailable == "" {
		status.Unavailable = g.Unhealthy
	}
	if backoff := g.Record.GetBackoff(); f.BackedOff(g) {
		status.BackoffUntil, status.BackoffCode, status.BackoffMessage = backoff.GetUntil(), backoff.GetCode(), backoff.GetMessage()
	}
	return status
}

func countNodes(nodes []*clusterstate.Node, groups []*clusterstate.Group) *pb.NodeCounts {
	var by [clusterstate.Removing + 1]int32
	for _, node := range nodes {
		by[node.State]++
	}
	counts := &pb.NodeCounts{
		Ready: by[clusterstate.Ready], Unready: by[clusterstate.Unready], Starting: by[clusterstate.Starting], Suspended: by[clusterstate.Suspended], Removing: by[clusterstate.Removing],
	}
	for _, g := range groups {
		counts.Unregistered += int32(g.Upcoming)
		counts.LongUnregistered += int32(g.LongUnregistered)
	}
	return counts
}
