package simcluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-dev/plimsoll/internal/sim/score"
)

// room is what a node has left, in thousandths of each resource.
type room map[corev1.ResourceName]int64

// schedule places pods oldest first, each on the emptiest node that suits it, as kube-scheduler's
// default profile does. It knows requests, node selectors, taints and cordons, and no other rule.
func (p *controlPlane) schedule() {
	pods := All[*corev1.Pod](p.Store)
	var waiting []*corev1.Pod
	chosen := map[types.UID]string{}
	for _, pod := range pods {
		if pod.Spec.NodeName == "" && !finished(pod) && len(pod.Spec.SchedulingGates) == 0 {
			waiting = append(waiting, pod)
			chosen[pod.UID] = p.chosen[pod.UID]
		}
	}
	p.chosen = chosen
	if waiting == nil {
		return
	}
	nodes := All[*corev1.Node](p.Store)
	free := p.freeRoom(nodes, pods)
	slices.SortStableFunc(waiting, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	placed := slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return cmp.Or(pod.Spec.NodeName, chosen[pod.UID]) == "" })
	for _, pod := range waiting {
		if chosen[pod.UID] == "" && (p.options.Admit == nil || p.options.Admit(pod, placed)) {
			if chosen[pod.UID] = choose(pod, nodes, free); chosen[pod.UID] != "" {
				placed = append(placed, pod)
			}
		}
		switch node := chosen[pod.UID]; {
		case node == "" && !hasCondition(pod, corev1.PodScheduled, corev1.ConditionFalse):
			p.Put(withCondition(pod, corev1.PodScheduled, corev1.ConditionFalse, corev1.PodReasonUnschedulable))
		case node != "" && p.elapsed(pod.UID, "bind", p.options.Bind):
			pod = withCondition(pod, corev1.PodScheduled, corev1.ConditionTrue, "")
			pod.Spec.NodeName = node
			p.Put(pod)
		}
	}
}

func (p *controlPlane) freeRoom(nodes []*corev1.Node, pods []*corev1.Pod) map[string]room {
	free := map[string]room{}
	for _, node := range nodes {
		free[node.Name] = room{}
		for name, amount := range node.Status.Allocatable {
			free[node.Name][name] = amount.MilliValue()
		}
	}
	for _, pod := range pods {
		if left := free[cmp.Or(pod.Spec.NodeName, p.chosen[pod.UID])]; left != nil && !finished(pod) {
			left.take(requests(pod))
		}
	}
	return free
}

// choose returns the name of the best node for the pod, if any, and reserves room there.
func choose(pod *corev1.Pod, nodes []*corev1.Node, free map[string]room) string {
	needs := requests(pod)
	var best string
	var bestScore float64
	for _, node := range nodes {
		left := free[node.Name]
		if !NodeReady(node) || node.Spec.Unschedulable || !left.holds(needs) || !suits(pod, node) {
			continue
		}
		size := score.Room{MilliCPU: node.Status.Allocatable.Cpu().MilliValue(), Memory: node.Status.Allocatable.Memory().Value()}
		points := score.Node(left.after(needs), size, repels(node, pod, corev1.TaintEffectPreferNoSchedule))
		if best == "" || points > bestScore {
			best, bestScore = node.Name, points
		}
	}
	if best != "" {
		free[best].take(needs)
	}
	return best
}

func requests(pod *corev1.Pod) room {
	total := room{corev1.ResourcePods: 1000}
	for i := range pod.Spec.Containers {
		for name, amount := range pod.Spec.Containers[i].Resources.Requests {
			total[name] += amount.MilliValue()
		}
	}
	return total
}

func (r room) holds(needs room) bool {
	for name, amount := range needs {
		if amount > 0 && amount > r[name] {
			return false
		}
	}
	return true
}

func (r room) after(needs room) score.Room {
	const cpu, memory = corev1.ResourceCPU, corev1.ResourceMemory
	return score.Room{MilliCPU: r[cpu] - needs[cpu], Memory: (r[memory] - needs[memory]) / 1000}
}

func (r room) take(needs room) {
	for name, amount := range needs {
		r[name] -= amount
	}
}

func suits(pod *corev1.Pod, node *corev1.Node) bool {
	for key, value := range pod.Spec.NodeSelector {
		if have, ok := node.Labels[key]; !ok || have != value {
			return false
		}
	}
	return !repels(node, pod, corev1.TaintEffectNoSchedule) && !repels(node, pod, corev1.TaintEffectNoExecute)
}

// repels reports whether the node has a taint of this effect that the pod does not tolerate.
func repels(node *corev1.Node, pod *corev1.Pod, effect corev1.TaintEffect) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Effect == effect && !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Effect == "" || t.Effect == effect) && (t.Key == "" || t.Key == taint.Key) &&
				(t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
		})
	})
}
