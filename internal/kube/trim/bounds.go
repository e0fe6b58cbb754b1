package trim

import (
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/internal/contract/quantity"
	"github.com/plimsoll-dev/plimsoll/internal/kube/aside"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// maxContainers bounds the scheduler's sum of a pod's requests, whose work grows with the square
// of the containers, and with the containers times the resources.
const maxContainers = 256

// resourceLists yields every list that the sum reads.
func resourceLists(pod *corev1.Pod) iter.Seq[corev1.ResourceList] {
	return func(yield func(corev1.ResourceList) bool) {
		one := func(list corev1.ResourceList) bool { return len(list) == 0 || yield(list) }
		both := func(r *corev1.ResourceRequirements) bool { return r == nil || one(r.Requests) && one(r.Limits) }
		more := one(pod.Spec.Overhead) && both(pod.Spec.Resources) && one(pod.Status.AllocatedResources) && both(pod.Status.Resources)
		for _, containers := range [...][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
			for i := range containers {
				more = more && both(&containers[i].Resources)
			}
		}
		for _, statuses := range [...][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
			for i := range statuses {
				more = more && one(statuses[i].AllocatedResources) && both(statuses[i].Resources)
			}
		}
	}
}

// summable returns the pod, or a copy with its quantities bounded, or why its requests are not added up.
func summable(pod *corev1.Pod) (_ *corev1.Pod, fault string) {
	spec, status := &pod.Spec, &pod.Status
	if max(len(spec.Containers)+len(spec.InitContainers), len(status.ContainerStatuses)+len(status.InitContainerStatuses)) > maxContainers {
		return nil, fmt.Sprintf("it has more than %d containers", maxContainers)
	}
	var others []corev1.ResourceName
	var unbounded bool
	for list := range resourceLists(pod) {
		for name, amount := range list {
			_, changed := quantity.Bounded(amount)
			unbounded = unbounded || changed
			if name != corev1.ResourceCPU && name != corev1.ResourceMemory && !slices.Contains(others, name) {
				if others = append(others, name); len(others) > aside.MaxResources {
					return nil, fmt.Sprintf("it has more than %d resources beside CPU and memory", aside.MaxResources)
				}
			}
		}
	}
	if unbounded {
		pod = pod.DeepCopy()
		for list := range resourceLists(pod) {
			for name, amount := range list {
				list[name], _ = quantity.Bounded(amount)
			}
		}
	}
	return pod, ""
}

// roughRequests is for a pod that is not summable. It is what the pod would ask for if its init
// containers ran beside the others, which is no less than it does.
func roughRequests(pod *corev1.Pod) *pb.Resources {
	sum := corev1.ResourceList{}
	add := func(list corev1.ResourceList) {
		for name, amount := range list {
			amount, _ = quantity.Bounded(amount)
			total := sum[name]
			total.Add(amount)
			sum[name] = total
		}
	}
	add(pod.Spec.Overhead)
	if pod.Spec.Resources != nil {
		add(admittedRequests(pod.Spec.Resources))
	}
	for _, containers := range [...][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			add(admittedRequests(&containers[i].Resources))
		}
	}
	return Resources(sum)
}
