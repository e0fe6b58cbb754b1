package trim

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// RuntimeClass trims a RuntimeClass.
func RuntimeClass(class *nodev1.RuntimeClass) *pb.RuntimeClass {
	out := &pb.RuntimeClass{Name: class.Name}
	if class.Scheduling != nil {
		out.NodeSelector, out.Tolerations = class.Scheduling.NodeSelector, tolerations(class.Scheduling.Tolerations)
	}
	if class.Overhead != nil {
		out.Overhead = Resources(class.Overhead.PodFixed)
	}
	return out
}

// PriorityClass trims a PriorityClass.
func PriorityClass(class *schedulingv1.PriorityClass) *pb.PriorityClass {
	return &pb.PriorityClass{
		Name: class.Name, Value: class.Value, GlobalDefault: class.GlobalDefault,
		NeverPreempts: is(class.PreemptionPolicy, corev1.PreemptNever),
	}
}

// unadmitted returns nil if the pod shows all that its classes give it. A stored pod has a UID, and
// keeps what its RuntimeClass was then. It also has a priority and a preemption policy.
func unadmitted(pod *corev1.Pod) *pb.Unadmitted {
	var runtimeClass, priorityClass string
	spec := &pod.Spec
	if pod.UID == "" && spec.RuntimeClassName != nil {
		runtimeClass = *spec.RuntimeClassName
	}
	if !strings.HasPrefix(spec.PriorityClassName, "system-") && (spec.Priority == nil || spec.PreemptionPolicy == nil) {
		priorityClass = spec.PriorityClassName
	}
	if runtimeClass == "" && priorityClass == "" {
		return nil
	}
	return &pb.Unadmitted{
		RuntimeClass: runtimeClass, HasOverhead: len(spec.Overhead) > 0,
		PriorityClass: priorityClass, HasPriority: spec.Priority != nil,
	}
}
