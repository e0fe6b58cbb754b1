package main

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// fitsSome reports whether the pod could run on one of the machines, were that empty. It uses
// none of Plimsoll's rules, so that a fault in them cannot excuse a pod that was left pending.
func fitsSome(pod *corev1.Pod, machines []*corev1.Node) bool {
	requests := resource.PodRequests(pod, resource.PodResourcesOptions{})
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	bars := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	return slices.ContainsFunc(machines, func(node *corev1.Node) bool {
		for name, amount := range requests {
			if amount.Cmp(node.Status.Allocatable[name]) > 0 {
				return false
			}
		}
		_, barred := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, pod.Spec.Tolerations, bars, false)
		matches, _ := affinity.Match(node) // the API server refuses a selector that cannot be read
		return matches && !barred
	})
}
