// Package score is how every simulated scheduler ranks the nodes that can take a pod, so that what
// is measured on one holds on the others.
package score

// Room is an amount of the two resources that a node is scored on.
type Room struct {
	MilliCPU, Memory int64
}

// Node scores as kube-scheduler's default profile mainly does: a node with no PreferNoSchedule taint
// against the pod first, then the one with the greatest share of its CPU and memory left once the pod
// is on it. The highest score wins.
func Node(left, allocatable Room, softTainted bool) float64 {
	score := share(left.MilliCPU, allocatable.MilliCPU) + share(left.Memory, allocatable.Memory)
	if softTainted {
		return score - 2
	}
	return score
}

func share(part, whole int64) float64 { return float64(part) / float64(max(whole, 1)) }
