package trim

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// preferences returns nil for a pod with none that could tell one node group from another.
func preferences(pod *corev1.Pod) *pb.Preferences {
	var nodes []*pb.PreferredNodes
	var pods []*pb.PreferredPods
	addPods := func(terms []corev1.WeightedPodAffinityTerm, sign int32) {
		for _, weighted := range terms {
			if weighted.PodAffinityTerm.TopologyKey != keys.Hostname {
				term := affinityTerms(pod, []corev1.PodAffinityTerm{weighted.PodAffinityTerm})[0]
				pods = append(pods, &pb.PreferredPods{Weight: sign * weighted.Weight, Term: term})
			}
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil {
		if affinity.NodeAffinity != nil {
			for _, term := range affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
				selector := nodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term.Preference}})
				nodes = append(nodes, &pb.PreferredNodes{Weight: term.Weight, Selector: selector})
			}
		}
		if affinity.PodAffinity != nil {
			addPods(affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution, 1)
		}
		if affinity.PodAntiAffinity != nil {
			addPods(affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution, -1)
		}
	}
	spread := slices.DeleteFunc(spreads(pod, false), func(s *pb.Spread) bool { return s.GetTopologyKey() == keys.Hostname })
	if len(nodes)+len(pods)+len(spread) == 0 {
		return nil
	}
	return &pb.Preferences{Nodes: nodes, Pods: pods, Spreads: spread}
}
