package drainrules

import (
	"cmp"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// OptOut returns the annotation by which a node asks never to be removed, or nothing.
func OptOut(node *pb.Node) string {
	for _, key := range []string{keys.ScaleDownDisabled, keys.DoNotDisrupt} {
		if node.GetAnnotations()[key] == "true" {
			return key
		}
	}
	return ""
}

// Charged returns those of the PodDisruptionBudgets that cover a pod against which the Eviction API
// checks its eviction. It refuses the pod outright if there is more than one.
func Charged(covering []*pb.Budget, phase pb.PodPhase, ready bool) []*pb.Budget {
	if phase == pb.PodPhase_POD_PHASE_PENDING {
		return nil
	}
	if len(covering) == 1 && !ready {
		only := covering[0]
		undisrupted := only.GetDesiredHealthy() > 0 && only.GetCurrentHealthy() >= only.GetDesiredHealthy()
		if only.GetAlwaysAllowUnhealthy() || undisrupted {
			return nil
		}
	}
	return covering
}

// EvictionOrder is the order in which the plan finds a node's pods new homes, and so that in which
// the agent evicts them: the scheduler meets their replacements in this order. The largest come
// first, lest small ones take the only large gaps, but those that must be near others come last.
func EvictionOrder(a, b *pb.PodSpec) int {
	first, second := a.GetRequests(), b.GetRequests()
	return cmp.Or(
		cmp.Compare(len(a.GetConstraints().GetAffinity()), len(b.GetConstraints().GetAffinity())),
		cmp.Compare(len(second.GetOther()), len(first.GetOther())),
		cmp.Compare(second.GetMilliCpu(), first.GetMilliCpu()),
		cmp.Compare(second.GetMemory(), first.GetMemory()),
	)
}
