package clusterstate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

const (
	defaultPodSlots = 110
	// teachAfter gives a new node time to gain the labels and static pods that its siblings have.
	teachAfter = time.Minute
	// witnesses is how many nodes must agree on a taint, so that one that an operator put on a
	// single node does not stop the whole group from growing.
	witnesses = 3
)

func (s *State) describedTemplate(from *providerv1.Template) (*pb.NodeTemplate, error) {
	if len(from.GetAllocatable()) == 0 {
		return nil, errors.New("its provider gives no template")
	}
	t := &pb.NodeTemplate{
		Allocatable: &pb.Resources{Pods: defaultPodSlots}, Labels: map[string]string{},
		Taints: s.lastingTaints(from.GetTaints()), VolumeLimits: from.GetVolumeLimits(),
	}
	maps.Copy(t.Labels, from.GetLabels())
	delete(t.Labels, keys.Hostname)
	if err := parseInto(t.Allocatable, from.GetAllocatable()); err != nil {
		return nil, err
	}
	t.Capacity = proto.CloneOf(t.Allocatable)
	if err := parseInto(t.Capacity, from.GetCapacity()); err != nil {
		return nil, err
	}
	return t, nil
}

func parseInto(into *pb.Resources, quantities map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(quantities)) {
		quantity, err := resource.ParseQuantity(quantities[name])
		if err != nil || quantity.Sign() < 0 || quantity.AsApproximateFloat64() > 1e15 {
			return fmt.Errorf("its template's %s is %.40q, which is no amount that a node can have", name, quantities[name])
		}
		switch name {
		case "cpu":
			into.MilliCpu = quantity.MilliValue()
		case "memory":
			into.Memory = quantity.Value()
		case "pods":
			into.Pods = quantity.Value()
		default:
			if into.Other == nil {
				into.Other = map[string]int64{}
			}
			into.Other[name] = quantity.Value()
		}
	}
	return nil
}

func (g *Group) setTemplate(t *pb.NodeTemplate) { g.Template, g.Accelerators = t, g.acceleratorsOf(t) }

// learnTemplate takes the group's newest healthy node as the pattern for its next one.
func (s *State) learnTemplate(g *Group) {
	if g.Unavailable != "" {
		return
	}
	record := g.record
	if hash := ledger.Hash(index.MessageKey(g.Listing.GetTemplate())); hash != record.GetDescriptionHash() {
		if record.GetDescriptionHash() != 0 {
			record.DescriptionChanged = s.stamp()
		}
		record.DescriptionHash, record.Learned = hash, nil
	}
	if newest := s.newestHealthy(g); len(newest) > 0 {
		record.Learned = s.templateFrom(newest)
	}
	g.setTemplate(cmp.Or(record.GetLearned(), g.Described))
}

func (s *State) newestHealthy(g *Group) []*Node {
	settled, changed := s.Now.Add(-teachAfter).Unix(), g.record.GetDescriptionChanged().GetSeconds()
	var newest []*Node
	for _, node := range g.Nodes {
		created := node.Node.GetCreatedUnix()
		if node.State != Ready || node.Node.GetUnschedulable() || node.Node.GetReadyChangedUnix() > settled || created < changed ||
			node.Node.GetAllocatable().GetPods() == 0 {
			continue
		}
		at := len(newest)
		for at > 0 && newest[at-1].Node.GetCreatedUnix() < created {
			at--
		}
		if at < witnesses {
			newest = slices.Insert(newest, at, node)[:min(len(newest)+1, witnesses)]
		}
	}
	return newest
}

func (s *State) templateFrom(nodes []*Node) *pb.NodeTemplate {
	node := nodes[0]
	t := &pb.NodeTemplate{
		Allocatable: node.Node.GetAllocatable(), Capacity: node.Node.GetCapacity(), Labels: maps.Clone(node.Node.GetLabels()),
		VolumeLimits: s.Index.CSINodes[node.Name].GetVolumeLimits(), StaticPods: s.staticPods(node),
	}
	if len(t.VolumeLimits) == 0 {
		t.VolumeLimits = node.Group.Described.GetVolumeLimits()
	}
	delete(t.Labels, keys.Hostname)
	t.Taints = without(node.Taints, func(key string) bool {
		return s.passingTaint(key) || slices.ContainsFunc(nodes, func(other *Node) bool { return other.Taint(key) == nil })
	})
	return t
}

// staticPods sums the pods that come with the node and that no known DaemonSet accounts for.
func (s *State) staticPods(node *Node) *pb.Resources {
	sum := &pb.Resources{Other: map[string]int64{}}
	for _, pod := range node.Pods {
		replicas := pod.Replicas
		known := replicas.OwnerKind == "DaemonSet" && s.Index.DaemonSets[index.Key{Namespace: replicas.Namespace, Name: replicas.OwnerName}] != nil
		if pod.Deleted == 0 && (replicas.Mirror || replicas.Daemon && !known) {
			requests := pod.Spec().GetRequests()
			sum.MilliCpu += index.Clamp(requests.GetMilliCpu())
			sum.Memory += index.Clamp(requests.GetMemory())
			sum.Pods++
			for name, amount := range requests.GetOther() {
				sum.Other[name] += index.Clamp(amount)
			}
		}
	}
	return sum
}

// daemons returns a future pod of each DaemonSet, as large as its newest admitted one.
func (s *State) daemons() []*index.Pod {
	if len(s.Index.DaemonSets) == 0 {
		return nil
	}
	admitted := map[index.Key]*index.Pod{}
	for _, replicas := range s.Index.ReplicaGroups {
		if key := (index.Key{Namespace: replicas.Namespace, Name: replicas.OwnerName}); replicas.OwnerKind == "DaemonSet" {
			if pod := slices.MaxFunc(replicas.Pods, index.OldestFirst); admitted[key] == nil || index.OldestFirst(admitted[key], pod) < 0 {
				admitted[key] = pod
			}
		}
	}
	var pods []*index.Pod
	for _, key := range slices.SortedFunc(maps.Keys(s.Index.DaemonSets), index.Key.Compare) {
		set := s.Index.DaemonSets[key]
		spec := &pb.PodSpec{Requests: set.GetSpec().GetRequests(), Constraints: set.GetSpec().GetConstraints()}
		if pod := admitted[key]; pod != nil {
			spec.Requests = pod.Spec().GetRequests()
		}
		if len(spec.GetConstraints().GetUnmodelled()) > 0 {
			// It takes its room whatever else it uses.
			spec.Constraints = proto.CloneOf(spec.GetConstraints())
			spec.Constraints.Unmodelled = nil
		}
		pods = append(pods, s.Index.Virtual(&pb.Pod{
			Namespace: key.Namespace, Name: key.Name, Labels: set.GetPodLabels(), Spec: spec, OwnerKind: "DaemonSet", OwnerName: key.Name,
		}, 1)...)
	}
	return pods
}
