package simcluster

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// StopKubelet makes the named node unreachable for good, as when its machine dies. Its pods stay,
// unready, until they are removed by force or the Node is deleted.
func (s *Store) StopKubelet(name string) {
	node := Get[*corev1.Node](s, "", name)
	if node == nil || s.stopped[node.UID] {
		return
	}
	s.stopped[node.UID] = true
	node = withReadiness(node, corev1.ConditionUnknown)
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule})
	s.Put(node)
}

func (p *controlPlane) runKubelets() {
	for _, node := range All[*corev1.Node](p.Store) {
		if !NodeReady(node) && !p.stopped[node.UID] && p.elapsed(node.UID, "start", p.options.NodeStart) {
			p.Put(withReadiness(node, corev1.ConditionTrue))
		}
	}
	for _, pod := range All[*corev1.Pod](p.Store) {
		if pod.Spec.NodeName != "" {
			p.runPod(pod, Get[*corev1.Node](p.Store, "", pod.Spec.NodeName))
		}
	}
}

func (p *controlPlane) runPod(pod *corev1.Pod, node *corev1.Node) {
	switch {
	case node == nil:
		p.Remove(pod)
	case !NodeReady(node):
		if podReady(pod) {
			p.Put(withCondition(pod, corev1.PodReady, corev1.ConditionFalse, ""))
		}
	case pod.DeletionTimestamp != nil:
		if p.elapsed(pod.UID, "stop", min(p.options.PodStop, time.Until(pod.DeletionTimestamp.Time))) {
			p.Remove(pod)
		}
	case pod.Status.Phase == corev1.PodPending:
		if p.elapsed(pod.UID, "start", p.options.PodStart) {
			pod = withCondition(pod, corev1.PodReady, corev1.ConditionTrue, "")
			pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, new(wholeSeconds(time.Now()))
			p.Put(pod)
		}
	}
}

// NodeReady reports whether the node's Ready condition is True.
func NodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func withReadiness(node *corev1.Node, status corev1.ConditionStatus) *corev1.Node {
	node = clone(node)
	others := slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	node.Status.Conditions = slices.Insert(others, 0, corev1.NodeCondition{
		Type: corev1.NodeReady, Status: status, LastTransitionTime: wholeSeconds(time.Now()),
	})
	return node
}

func podReady(pod *corev1.Pod) bool {
	return !finished(pod) && hasCondition(pod, corev1.PodReady, corev1.ConditionTrue)
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func hasCondition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind && c.Status == status })
}

func withCondition(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus, reason string) *corev1.Pod {
	pod = clone(pod)
	others := slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	pod.Status.Conditions = slices.Insert(others, 0, corev1.PodCondition{
		Type: kind, Status: status, Reason: reason, LastTransitionTime: wholeSeconds(time.Now()),
	})
	return pod
}
