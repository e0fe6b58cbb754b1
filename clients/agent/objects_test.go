package agent_test

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	draining = pb.RemovalPhase_REMOVAL_PHASE_DRAINING
	drained  = pb.RemovalPhase_REMOVAL_PHASE_DRAINED
	deleting = pb.RemovalPhase_REMOVAL_PHASE_DELETING
	gone     = pb.RemovalPhase_REMOVAL_PHASE_GONE
	failed   = pb.RemovalPhase_REMOVAL_PHASE_FAILED
)

func with[T any](object T, edits []func(T)) T {
	for _, edit := range edits {
		edit(object)
	}
	return object
}

func newNode(name string, edits ...func(*corev1.Node)) *corev1.Node {
	return with(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name), Labels: map[string]string{}, Annotations: map[string]string{}},
		Spec:       corev1.NodeSpec{ProviderID: "test://" + name},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}, edits)
}

func unready(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionUnknown }

func labelled(key string) func(*corev1.Node) {
	return func(node *corev1.Node) { node.Labels[key] = "true" }
}

func tainted(key string) func(*corev1.Node) {
	return func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: "1", Effect: corev1.TaintEffectNoSchedule})
	}
}

// newPod is a ready pod of a ReplicaSet, with the label app=web.
func newPod(name, node string, edits ...func(*corev1.Pod)) *corev1.Pod {
	return with(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: name, UID: types.UID("uid-" + name),
			Labels: map[string]string{"app": "web"}, Annotations: map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main"}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}, edits)
}

func daemon(pod *corev1.Pod) { pod.OwnerReferences[0].Kind, pod.Labels = "DaemonSet", nil }

func annotated(key, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Annotations[key] = value }
}

func requesting(cpu string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
	}
}

// newBudget covers app=web.
func newBudget(name string, minAvailable, healthy int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(minAvailable)),
			Selector:     &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
		},
		Status: policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: 1, CurrentHealthy: healthy, DesiredHealthy: minAvailable, DisruptionsAllowed: max(healthy-minAvailable, 0),
		},
	}
}

// manage makes the nodes members of the group "general".
func manage(l *pb.Ledger, nodes ...string) {
	if len(l.GetGroups()) == 0 {
		l.Groups = []*pb.GroupRecord{{Name: "general"}}
	}
	for _, node := range nodes {
		l.Groups[0].Members = append(l.Groups[0].Members, ledger.Hash("test://"+node))
	}
	slices.Sort(l.Groups[0].Members)
}

// removing is a proposal to drain a managed node by the default rules.
func removing(node string, edits ...func(*pb.Removal)) func(*pb.Ledger) {
	return func(l *pb.Ledger) {
		manage(l, node)
		l.Removals = append(l.Removals, with(&pb.Removal{
			Node: node, NodeUid: "uid-" + node, Group: "general", Instance: node, ProviderId: "test://" + node,
			Phase: draining, Reason: "underutilized", Started: timestamppb.Now(),
		}, edits))
		l.DrainRules = &pb.DrainRules{
			NodeDeleteDelayAfterTaint: durationpb.New(5 * time.Second),
			MaxGracefulTermination:    durationpb.New(10 * time.Minute),
			MaxPodEvictionTime:        durationpb.New(2 * time.Minute),
			SkipNodesWithSystemPods:   true, SkipNodesWithLocalStorage: true, ExpendablePodsPriorityCutoff: -10,
		}
	}
}

func empty(removal *pb.Removal)    { removal.Empty, removal.Reason = true, "empty" }
func vanished(removal *pb.Removal) { removal.Phase, removal.Reason = gone, "vanished" }

func callDeleting(l *pb.Ledger, node string) {
	manage(l)
	l.Groups[0].Call = &pb.Call{
		Id: "call", Kind: pb.CallKind_CALL_KIND_DELETE_INSTANCES, Instances: []*pb.CallInstance{{Name: node, ProviderId: "test://" + node}},
	}
}

// deletingMachine is a proposal to delete the machine of a node that is being removed.
func deletingMachine(node string) func(*pb.Ledger) {
	return func(l *pb.Ledger) {
		removalOf(l, node).Phase = deleting
		callDeleting(l, node)
	}
}

func removalOf(l *pb.Ledger, node string) *pb.Removal {
	for _, removal := range l.GetRemovals() {
		if removal.GetNode() == node {
			return removal
		}
	}
	return nil
}

func anyChange(l *pb.Ledger) { l.Priorities += "x" }
