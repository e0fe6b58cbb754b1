package trim

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"

	"github.com/plimsoll-dev/plimsoll/internal/contract/quantity"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Resources converts a resource list to the scheduler's units. Amounts of zero are left out.
func Resources(list corev1.ResourceList) *pb.Resources {
	out := &pb.Resources{}
	for name, amount := range list {
		switch name {
		case corev1.ResourceCPU:
			out.MilliCpu = quantity.Amount(amount, resource.Milli)
		case corev1.ResourceMemory:
			out.Memory = quantity.Amount(amount, 0)
		case corev1.ResourcePods:
			out.Pods = quantity.Amount(amount, 0)
		default:
			if !amount.IsZero() {
				out.Other = with(out.Other, string(name), quantity.Amount(amount, 0))
			}
		}
	}
	return out
}

// requests returns a fault with a pod's requests if they could only be added up roughly.
func requests(pod *corev1.Pod) (out *pb.Resources, fault string) {
	spec := &pod.Spec
	// The scheduler looks at a resize only once the pod is on a node.
	useStatus := spec.NodeName != "" && reportsResources(pod)
	if !useStatus && len(spec.Containers) == 1 && len(spec.InitContainers) == 0 && spec.Overhead == nil && spec.Resources == nil {
		out = Resources(admittedRequests(&spec.Containers[0].Resources)) // Most pods, and nothing to add up.
	} else if bounded, why := summable(pod); why == "" {
		out = Resources(sumRequests(bounded, useStatus))
	} else {
		out, fault = roughRequests(pod), why
	}
	out.Pods = 0
	return out, fault
}

func sumRequests(pod *corev1.Pod, useStatus bool) corev1.ResourceList {
	spec := &pod.Spec
	admitted := corev1.Pod{Spec: *spec, Status: pod.Status}
	admitted.Spec.Containers = admittedContainers(spec.Containers)
	admitted.Spec.InitContainers = admittedContainers(spec.InitContainers)
	admitted.Spec.Resources = admittedPodResources(&admitted)
	return helpers.PodRequests(&admitted, helpers.PodResourcesOptions{
		UseStatusResources: useStatus,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
	})
}

func reportsResources(pod *corev1.Pod) bool {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		for i := range statuses {
			if statuses[i].Resources != nil || statuses[i].AllocatedResources != nil {
				return true
			}
		}
	}
	return pod.Status.Resources != nil || helpers.IsPodResizeInfeasible(pod)
}

// admittedRequests lets limits stand in for missing requests.
func admittedRequests(resources *corev1.ResourceRequirements) corev1.ResourceList {
	for name := range resources.Limits {
		if _, requested := resources.Requests[name]; !requested {
			merged := maps.Clone(resources.Limits)
			maps.Copy(merged, resources.Requests)
			return merged
		}
	}
	return resources.Requests
}

// admittedContainers copies the containers only if one of them lacks a request.
func admittedContainers(containers []corev1.Container) []corev1.Container {
	copied := false
	for i := range containers {
		admitted := admittedRequests(&containers[i].Resources)
		if len(admitted) == len(containers[i].Resources.Requests) {
			continue
		}
		if !copied {
			containers, copied = slices.Clone(containers), true
		}
		containers[i].Resources.Requests = admitted
	}
	return containers
}

// admittedPodResources lets a pod-level limit stand in for a missing pod-level request, unless the
// containers ask for that resource themselves and it can be overcommitted.
func admittedPodResources(pod *corev1.Pod) *corev1.ResourceRequirements {
	given := pod.Spec.Resources
	if given == nil {
		return nil
	}
	admitted := corev1.ResourceList{}
	ofContainers := helpers.AggregateContainerRequests(pod, helpers.PodResourcesOptions{})
	for name, limit := range given.Limits {
		admitted[name] = limit.DeepCopy()
		if sum, ok := ofContainers[name]; ok && !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			admitted[name] = sum
		}
	}
	// A copy, because the helper adds the overhead to these very quantities.
	maps.Copy(admitted, given.Requests.DeepCopy())
	return &corev1.ResourceRequirements{Requests: admitted}
}
