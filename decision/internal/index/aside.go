package index

import (
	"cmp"
	"maps"
	"slices"

	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	"github.com/plimsoll-dev/plimsoll/internal/kube/aside"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

type kindAndKey struct {
	kind pb.Kind
	Key
}

// SetAside returns the objects that are not held whole, by kind and then name.
func (ix *Index) SetAside() []*pb.SetAside {
	var all []*pb.SetAside
	for _, key := range slices.SortedFunc(maps.Keys(ix.setAside), func(a, b kindAndKey) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), a.Compare(b.Key))
	}) {
		all = append(all, ix.setAside[key])
	}
	return all
}

// IsSetAside reports whether an object is among them.
func (ix *Index) IsSetAside(kind pb.Kind, key Key) bool {
	return ix.setAside[kindAndKey{kind, key}] != nil
}

// WhySetAside is the detail of an object that is among them, and empty for any other.
func (ix *Index) WhySetAside(kind pb.Kind, key Key) string {
	return ix.setAside[kindAndKey{kind, key}].GetDetail()
}

// screen returns the object or its stand-in, and notes which.
func screen[T deltas.Object](ix *Index, kind pb.Kind, object T) T {
	object = aside.Screen(object)
	ix.note(kind, object, aside.Detail(object))
	return object
}

// screenPod returns the pod or its stand-in, with its replica group. Replicas are screened only for
// what sets them apart, since there can be very many.
func (ix *Index) screenPod(message *pb.Pod) (*pb.Pod, *ReplicaGroup) {
	var screened *pb.Pod
	key, specLength := ix.keys.ReplicaGroup(message)
	replicas := ix.ReplicaGroups[string(key)]
	if replicas != nil {
		screened = aside.ScreenReplica(message)
	} else {
		screened = aside.Screen(message)
	}
	if screened != message {
		key, specLength = ix.keys.ReplicaGroup(screened)
		replicas = ix.ReplicaGroups[string(key)]
	}
	if replicas == nil {
		replicas = ix.addReplicaGroup(screened, string(key), specLength)
	}
	ix.note(pb.Kind_KIND_POD, screened, screened.GetSetAside())
	return screened, replicas
}

// note records why an object is set aside or, given no detail, that it is not.
func (ix *Index) note(kind pb.Kind, object deltas.Object, detail string) {
	if detail == "" && len(ix.setAside) == 0 {
		return
	}
	key := kindAndKey{kind, Key{deltas.NamespaceOf(object), object.GetName()}}
	if detail == "" {
		delete(ix.setAside, key)
		return
	}
	noted := &pb.SetAside{Object: &pb.ObjectKey{Kind: kind, Namespace: key.Namespace, Name: key.Name}, Detail: detail}
	if identified, ok := object.(interface{ GetUid() string }); ok {
		noted.Uid = identified.GetUid()
	}
	ix.setAside[key] = noted
}

// Closed reports whether the host's room cannot be told, so that none may be counted on: a pod on it
// is set aside, and may keep others away, or its pods ask for so much that the sums may have wrapped round.
func (h *Host) Closed() bool {
	if h.unread > 0 {
		return true
	}
	const safe = 1 << 62
	if len(h.Pods) < safe/maxAmount {
		return false
	}
	var sum int64
	for _, pod := range h.Pods {
		requests := pod.Spec().GetRequests()
		most := max(requests.GetMilliCpu(), requests.GetMemory())
		for _, amount := range requests.GetOther() {
			most = max(most, amount)
		}
		if sum += Clamp(most); sum > safe {
			return true
		}
	}
	return false
}
