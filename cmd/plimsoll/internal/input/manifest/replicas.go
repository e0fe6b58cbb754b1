package manifest

import (
	"sync"

	"google.golang.org/protobuf/proto"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// replicas keeps once what the replicas of a workload have in common, which is most of a dump's memory.
type replicas struct {
	// firsts holds a pod with only the common fields, by its encoding.
	firsts sync.Map
}

// share gives the pod the spec, labels and annotations of the first pod that had equal ones.
func (r *replicas) share(pod *pb.Pod) {
	pod.Spec = r.first(&pb.Pod{Spec: pod.GetSpec()}).GetSpec()
	metadata := r.first(&pb.Pod{Labels: pod.GetLabels(), Annotations: pod.GetAnnotations()})
	pod.Labels, pod.Annotations = metadata.GetLabels(), metadata.GetAnnotations()
}

func (r *replicas) first(part *pb.Pod) *pb.Pod {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(part)
	if err != nil {
		return part // Text that is not UTF-8 has no encoding.
	}
	first, _ := r.firsts.LoadOrStore(string(encoded), part)
	return first.(*pb.Pod)
}
