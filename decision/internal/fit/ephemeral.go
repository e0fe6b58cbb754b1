package fit

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/kube/admission"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// pvcOf returns a claim of the pod. That of a generic ephemeral volume is made from its template
// if the pod is to be replaced, or if the controller has yet to make it.
func (s *storage) pvcOf(pod *index.Pod, name string, replaced bool) *pvc {
	key := index.Key{Namespace: pod.Replicas.Namespace, Name: name}
	present := s.ix.PVCs[key]
	at := slices.IndexFunc(pod.Ephemeral, func(template *pb.Claim) bool { return template.GetName() == name })
	if at >= 0 && (replaced || !pod.Bound() && (present == nil || present.GetUnusable())) {
		if s.future[key] == nil {
			s.future[key] = s.futurePVC(key, pod.Ephemeral[at], replaced)
		}
		return s.future[key]
	}
	if s.pvcs[key] == nil {
		s.pvcs[key] = s.resolvePVC(key, present)
		s.pvcs[key].users[0] = int32(s.ix.PVCUsers[key])
	}
	return s.pvcs[key]
}

func (s *storage) futurePVC(key index.Key, template *pb.Claim, replaced bool) *pvc {
	present := s.ix.PVCs[key]
	if template.GetDefaultClass() {
		template = proto.CloneOf(template)
		class := admission.DefaultStorageClass(maps.Values(s.ix.StorageClasses))
		template.StorageClass = cmp.Or(class, present.GetStorageClass())
	}
	if replaced && !s.ix.StorageClasses[template.GetStorageClass()].GetWaitForFirstConsumer() {
		// The volume will be made before the pod has a node. Where the last one was is the best guess.
		return s.resolvePVC(key, present)
	}
	return s.resolvePVC(key, template)
}
