package trim

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// maxAmount is where amounts saturate. The API server admits quantities that overflow an int64,
// and such a pod must stay too large for any node rather than wrap round to a small one.
const maxAmount = 1 << 60

// Resources converts a resource list to the scheduler's units. Amounts of zero are left out.
func Resources(list corev1.ResourceList) *pb.Resources {
	out := &pb.Resources{}
	for name, quantity := range list {
		switch name {
		case corev1.ResourceCPU:
			out.MilliCpu = amount(quantity, resource.Milli)
		case corev1.ResourceMemory:
			out.Memory = amount(quantity, 0)
		case corev1.ResourcePods:
			out.Pods = amount(quantity, 0)
		default:
			if !quantity.IsZero() {
				out.Other = with(out.Other, string(name), amount(quantity, 0))
			}
		}
	}
	return out
}

func amount(quantity resource.Quantity, scale resource.Scale) int64 {
	size := quantity.AsApproximateFloat64()
	if scale == resource.Milli {
		size *= 1000
	}
	if size >= maxAmount {
		return maxAmount
	}
	return quantity.ScaledValue(scale)
}

func requests(pod *corev1.Pod) *pb.Resources {
	out := Resources(requestList(pod))
	out.Pods = 0
	return out
}

func requestList(pod *corev1.Pod) corev1.ResourceList {
	spec := &pod.Spec
	// The scheduler looks at a resize only once the pod is on a node.
	useStatus := spec.NodeName != "" && reportsResources(pod)
	if !useStatus && len(spec.Containers) == 1 && len(spec.InitContainers) == 0 && spec.Overhead == nil && spec.Resources == nil {
		return admittedRequests(&spec.Containers[0].Resources) // Most pods, and nothing to add up.
	}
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
