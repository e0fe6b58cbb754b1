package index

import (
	"cmp"
	"hash/fnv"
	"sync"

	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// maxAmount keeps sums of absurd requests from overflowing. No machine comes near it.
const maxAmount = 1 << 52

// Clamp bounds an amount of a resource.
func Clamp(amount int64) int64 { return min(amount, maxAmount) }

// SchedulingSpec is what pods need of a node, whatever their names and labels.
type SchedulingSpec struct {
	Spec *pb.PodSpec
	// Hash is the same in every process, so the ledger can hold it.
	Hash uint64
	// Bound counts the pods of this shape that have a node.
	Bound int

	key           string
	replicaGroups int
}

// ReplicaGroup is what the replicas of one workload have in common.
type ReplicaGroup struct {
	Namespace            string
	Labels, Annotations  map[string]string
	OwnerKind, OwnerName string
	LocalVolumes         []string
	Mirror, Daemon       bool
	Scheduling           *SchedulingSpec
	Pods                 []*Pod

	key string
}

// ComesWithNode reports whether the pods are a node's own, which are never moved to another.
func (c *ReplicaGroup) ComesWithNode() bool { return c.Daemon || c.Mirror }

// Pod is what sets one pod apart from its class.
type Pod struct {
	Name                      string
	Replicas                  *ReplicaGroup
	Host                      *Host
	Nominated                 string
	PVCs                      []string
	Created, Started, Deleted int64
	Phase                     pb.PodPhase
	Unschedulable, Ready      bool

	replicaSlot, hostSlot int32
}

// Key names the pod.
func (p *Pod) Key() Key { return Key{p.Replicas.Namespace, p.Name} }

// Spec is what the pod needs of a node.
func (p *Pod) Spec() *pb.PodSpec { return p.Replicas.Scheduling.Spec }

// Bound reports whether the pod has a node.
func (p *Pod) Bound() bool { return p.Host.Name != "" }

// Describe fills a reusable message with what the drain rules look at.
func (p *Pod) Describe(into *pb.Pod) {
	class := p.Replicas
	into.Namespace, into.Name, into.Annotations, into.Spec = class.Namespace, p.Name, class.Annotations, class.Scheduling.Spec
	into.OwnerKind, into.LocalVolumes, into.Mirror = class.OwnerKind, class.LocalVolumes, class.Mirror
	into.Phase, into.StartedUnix, into.DeletedUnix = p.Phase, p.Started, p.Deleted
}

// OldestFirst orders pods by creation, then by name.
func OldestFirst(a, b *Pod) int {
	if a.Created != b.Created {
		return cmp.Compare(a.Created, b.Created)
	}
	if a.Replicas == b.Replicas {
		return cmp.Compare(a.Name, b.Name)
	}
	return a.Key().Compare(b.Key())
}

// Detached returns a pod that the index does not hold, such as a DaemonSet's future one.
func Detached(message *pb.Pod) *Pod {
	var keys keyWriter
	class := newReplicaGroup(message)
	class.Scheduling = newSchedulingSpec(message.GetSpec(), string(keys.schedulingSpec(message.GetSpec())))
	return &Pod{Name: message.GetName(), Replicas: class, Host: &Host{}, Created: message.GetCreatedUnix()}
}

// putPods waits on memory more than it computes, so it classifies the pods and files them by name
// side by side: the two share no table.
func (ix *Index) putPods(messages []*pb.Pod) {
	classes := make([]*ReplicaGroup, len(messages))
	var classifying sync.WaitGroup
	classifying.Go(func() {
		for i, message := range messages {
			if message.GetPhase() != pb.PodPhase_POD_PHASE_FINISHED {
				classes[i] = ix.replicaGroupOf(message)
			}
		}
	})
	pods, replaced := ix.filePods(messages)
	classifying.Wait()
	// The new pods go in before the old ones leave, so that a shared class and host survive.
	for i, pod := range pods {
		if pod != nil {
			pod.Replicas = classes[i]
			ix.link(pod)
		}
	}
	for _, pod := range replaced {
		ix.unlink(pod)
	}
}

// filePods returns a pod with no class for each message, or nil for a finished one, and the pods
// whose names they took.
func (ix *Index) filePods(messages []*pb.Pod) (pods, replaced []*Pod) {
	if len(ix.Pods) == 0 && len(messages) > 0 {
		ix.Pods = make(map[Key]*Pod, len(messages))
	}
	pods = make([]*Pod, len(messages))
	for i, message := range messages {
		key := Key{message.GetNamespace(), message.GetName()}
		if old := ix.Pods[key]; old != nil {
			replaced = append(replaced, old)
		}
		if message.GetPhase() == pb.PodPhase_POD_PHASE_FINISHED {
			delete(ix.Pods, key)
			continue
		}
		pods[i] = &Pod{
			Name:          message.GetName(),
			Host:          ix.hostNamed(message.GetNodeName()),
			Nominated:     message.GetNominatedNodeName(),
			PVCs:          message.GetClaims(),
			Created:       message.GetCreatedUnix(),
			Started:       message.GetStartedUnix(),
			Deleted:       message.GetDeletedUnix(),
			Phase:         message.GetPhase(),
			Unschedulable: message.GetUnschedulable(),
			Ready:         message.GetReady(),
		}
		ix.Pods[key] = pods[i]
	}
	return pods, replaced
}

func (ix *Index) removePod(key Key) {
	if pod := ix.Pods[key]; pod != nil {
		ix.unlink(pod)
		delete(ix.Pods, key)
	}
}

func (ix *Index) link(pod *Pod) {
	pod.replicaSlot, pod.hostSlot = int32(len(pod.Replicas.Pods)), int32(len(pod.Host.Pods))
	pod.Replicas.Pods = append(pod.Replicas.Pods, pod)
	pod.Host.Pods = append(pod.Host.Pods, pod)
	ix.account(pod, 1)
}

func (ix *Index) unlink(pod *Pod) {
	ix.account(pod, -1)
	class, host := pod.Replicas, pod.Host
	class.Pods[len(class.Pods)-1].replicaSlot = pod.replicaSlot
	class.Pods = swapOut(class.Pods, pod.replicaSlot)
	host.Pods[len(host.Pods)-1].hostSlot = pod.hostSlot
	host.Pods = swapOut(host.Pods, pod.hostSlot)
	ix.forgetIfUnused(host)
	if len(class.Pods) == 0 {
		delete(ix.ReplicaGroups, class.key)
		if class.Scheduling.replicaGroups--; class.Scheduling.replicaGroups == 0 {
			delete(ix.SchedulingSpecs, class.Scheduling.key)
		}
	}
}

func swapOut(pods []*Pod, slot int32) []*Pod {
	last := len(pods) - 1
	pods[slot], pods[last] = pods[last], nil
	return pods[:last]
}

func (ix *Index) account(pod *Pod, sign int) {
	if !pod.Bound() {
		return
	}
	host, requests := pod.Host, pod.Spec().GetRequests()
	pod.Replicas.Scheduling.Bound += sign
	host.MilliCPU += int64(sign) * Clamp(requests.GetMilliCpu())
	host.Memory += int64(sign) * Clamp(requests.GetMemory())
	if other := requests.GetOther(); len(other) > 0 {
		if host.Other == nil {
			host.Other = map[string]int64{}
		}
		for name, amount := range other {
			host.Other[name] += int64(sign) * Clamp(amount)
		}
	}
	if pod.Deleted != 0 {
		host.Terminating += sign
	}
	for _, claim := range pod.PVCs {
		key := Key{pod.Replicas.Namespace, claim}
		if ix.PVCUsers[key] += sign; ix.PVCUsers[key] == 0 {
			delete(ix.PVCUsers, key)
		}
	}
}

func (ix *Index) replicaGroupOf(message *pb.Pod) *ReplicaGroup {
	key, shapeLength := ix.keys.replicaGroup(message)
	if class := ix.ReplicaGroups[string(key)]; class != nil {
		return class
	}
	class := newReplicaGroup(message)
	class.key = string(key)
	class.Scheduling = ix.SchedulingSpecs[class.key[:shapeLength]]
	if class.Scheduling == nil {
		class.Scheduling = newSchedulingSpec(message.GetSpec(), class.key[:shapeLength])
		ix.SchedulingSpecs[class.Scheduling.key] = class.Scheduling
	}
	class.Scheduling.replicaGroups++
	ix.ReplicaGroups[class.key] = class
	return class
}

func newReplicaGroup(message *pb.Pod) *ReplicaGroup {
	return &ReplicaGroup{
		Namespace:    message.GetNamespace(),
		Labels:       message.GetLabels(),
		Annotations:  message.GetAnnotations(),
		OwnerKind:    message.GetOwnerKind(),
		OwnerName:    message.GetOwnerName(),
		LocalVolumes: message.GetLocalVolumes(),
		Mirror:       message.GetMirror(),
		Daemon:       drainrules.IsDaemon(message),
	}
}

func newSchedulingSpec(spec *pb.PodSpec, key string) *SchedulingSpec {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(key))
	return &SchedulingSpec{Spec: spec, Hash: hash.Sum64(), key: key}
}
