package clusterstate

import (
	"slices"
	"strings"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

const karpenterDisrupted = "karpenter.sh/disrupted"

// startupTaint reports whether a node with this taint is not ready yet.
func (f *State) startupTaint(key string) bool {
	switch key {
	case "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable", "node.kubernetes.io/disk-pressure",
		"node.kubernetes.io/network-unavailable", "node.cloudprovider.kubernetes.io/uninitialized", "karpenter.sh/unregistered":
		return true
	}
	return strings.HasPrefix(key, "startup-taint.cluster-autoscaler.kubernetes.io/") ||
		strings.HasPrefix(key, "ignore-taint.cluster-autoscaler.kubernetes.io/") ||
		strings.HasPrefix(key, "readiness.k8s.io/") ||
		slices.Contains(f.Settings.StartupTaints, key)
}

// passingTaint reports whether the taint says something about one node's state, and nothing
// about what the next node of its group will be like.
func (f *State) passingTaint(key string) bool {
	switch key {
	case keys.ToBeDeletedTaint, keys.DeletionCandidateTaint, keys.EscalatorTaint, keys.EscalatorForceTaint, karpenterDisrupted,
		"node.kubernetes.io/unschedulable", "node.kubernetes.io/memory-pressure", "node.kubernetes.io/pid-pressure",
		"node.kubernetes.io/out-of-service", "node.cloudprovider.kubernetes.io/shutdown",
		"cloud.google.com/impending-node-termination", "NodeWithImpairedVolumes":
		return true
	}
	return f.startupTaint(key) || strings.HasPrefix(key, "status-taint.cluster-autoscaler.kubernetes.io/") ||
		slices.Contains(f.Settings.StatusTaints, key)
}

func (f *State) lastingTaints(taints []*providerv1.Taint) []*providerv1.Taint {
	return without(taints, f.passingTaint)
}
