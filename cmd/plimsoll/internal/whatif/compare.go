package whatif

import (
	"maps"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Compare says how the plan with some added pods differs from the plan without them.
func Compare(without, with *pb.Plan, addedPods int) *pb.WhatIf {
	nodes := map[string]int32{}
	for plan, sign := range map[*pb.Plan]int32{with: 1, without: -1} {
		for _, up := range plan.GetScaleUps() {
			nodes[up.GetGroup()] += sign * (up.GetTo() - up.GetFrom())
		}
		for _, down := range plan.GetScaleDowns() {
			nodes[down.GetGroup()] -= sign
		}
	}
	maps.DeleteFunc(nodes, func(_ string, n int32) bool { return n == 0 })
	difference := &pb.WhatIf{
		Pods:         int32(addedPods),
		UnhelpedPods: int32(len(with.GetUnhelpedPods()) - len(without.GetUnhelpedPods())),
		NodesByGroup: nodes,
	}
	for _, n := range nodes {
		difference.Nodes += n
	}
	price, priced := 0.0, 0
	for _, group := range with.GetStatus().GetGroups() {
		if n, changes := nodes[group.GetName()]; changes && group.PricePerHour != nil {
			price += float64(n) * group.GetPricePerHour()
			priced++
		}
	}
	if priced == len(nodes) {
		difference.PricePerHour = &price
	}
	return difference
}
