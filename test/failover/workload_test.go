package failover

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
)

// longestBind is within the wait that follows a hard taint, as a scheduler's is meant to be.
const longestBind = 2 * time.Second

func pools() []string { return []string{"web", "batch"} }

func (w *world) replicaSet(name, pool string, cpus int64) *appsv1.ReplicaSet {
	set := simcluster.ReplicaSet(name, 0, corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(cpus, resource.DecimalSI)})
	set.Spec.Template.Spec.NodeSelector = map[string]string{poolLabel: pool}
	if w.has(quota, pool) {
		set.Spec.Template.Spec.SchedulerName = keys.YuniKornScheduler
	}
	return set
}

func (w *world) populate(s *simcluster.Store) {
	for _, pool := range pools() {
		s.Put(w.replicaSet(pool, pool, 1))
		s.Scale(pool, int32(w.below(16)))
	}
	if w.variety == waves {
		s.Put(w.replicaSet("bulky", "batch", bulkyCPUs))
		s.Scale("bulky", int32(21+w.below(4)))
	}
	web, unavailable := w.replicaSet("web", "web", 1).Spec.Selector, 2+w.below(2)
	if w.variety == replacement {
		unavailable = podsPerNode
	}
	s.Put(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "web"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: web, MaxUnavailable: new(intstr.FromInt(unavailable))},
	})
	if w.below(3) == 0 {
		daemon := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "logging", Name: "logs"}}
		daemon.Spec.Template.Spec.Containers = []corev1.Container{{Name: "logs"}}
		s.Put(daemon)
	}
	for _, g := range w.cloud.groups {
		g.target = g.min
		if w.variety == replacement && g.name == "dear" {
			g.target = int32(2 + w.below(2))
			s.Scale("web", podsPerNode*g.target-int32(w.below(3)))
		}
		w.cloud.fill(g)
	}
}

// stir changes the workload.
func (w *world) stir(s *simcluster.Store) {
	pool := pools()[w.below(2)]
	replicas := w.below([]int{3, 10, 30}[w.below(3)])
	w.note("WORKLOAD %s has %d replicas", pool, replicas)
	s.Scale(pool, int32(replicas))
	if w.below(4) == 0 {
		w.runProtectedPod(s, pool, "")
	}
	if nodes := simcluster.All[*corev1.Node](s); len(nodes) > 0 {
		if node := nodes[w.below(len(nodes))]; w.strikes(crashMachine, node.Name) {
			w.crash(s, node)
		}
	}
}

// crash kills a machine's kubelet. Its pods are later cleared away, as an operator would.
func (w *world) crash(s *simcluster.Store, node *corev1.Node) {
	s.StopKubelet(node.Name)
	w.audit.spoil(node.Name, node.Labels[poolLabel])
	w.later(w.between(longestBind+time.Second, time.Minute), func(s *simcluster.Store) {
		for _, pod := range podsOn(s, node.Name) {
			s.Remove(pod)
		}
	})
}

// runProtectedPod adds a pod that may not be evicted, for up to a minute and a half.
func (w *world) runProtectedPod(s *simcluster.Store, pool, node string) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "protected-"},
		Spec:       w.replicaSet(pool, pool, 1).Spec.Template.Spec,
	}
	pod.Spec.NodeName = node
	// One kind asks to stay, and the other has no controller.
	if w.below(2) == 0 {
		pod.Annotations = map[string]string{keys.SafeToEvict: "false"}
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "job", Controller: new(true)}}
	}
	s.Put(pod)
	w.note("WORKLOAD %s arrives for %s %s", pod.Name, pool, node)
	w.later(w.between(10*time.Second, 90*time.Second), func(s *simcluster.Store) { s.Remove(pod) })
}

func protected(pod *corev1.Pod) bool {
	return pod.GenerateName == "protected-"
}

// raceTheTaint may bind a protected pod to a node just after its hard taint, as a scheduler does
// that chose the node just before.
func (w *world) raceTheTaint(change simcluster.Change) {
	before, _ := change.Old.(*corev1.Node)
	node, _ := change.New.(*corev1.Node)
	if before == nil || node == nil || hasTaint(before, keys.ToBeDeletedTaint) || !hasTaint(node, keys.ToBeDeletedTaint) ||
		!simcluster.NodeReady(node) || !w.strikes(landOnTaint, node.Name) {
		return
	}
	w.later(w.between(0, longestBind), func(s *simcluster.Store) {
		if cpusFree(s, node.Name) > 0 {
			w.runProtectedPod(s, node.Labels[poolLabel], node.Name)
		}
	})
}

// calm leaves a workload that the limits have room for.
func (w *world) calm(s *simcluster.Store) {
	s.Scale("bulky", 0)
	for _, pool := range pools() {
		replicas := w.below(2*podsPerNode + 1)
		w.note("WORKLOAD %s has %d replicas", pool, replicas)
		s.Scale(pool, int32(replicas))
	}
}

// podsOn returns the node's pods, less those of DaemonSets.
func podsOn(s *simcluster.Store, node string) []*corev1.Pod {
	return slices.DeleteFunc(simcluster.All[*corev1.Pod](s), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != node || poolOf(pod) == ""
	})
}

func cpusOf(pod *corev1.Pod) int {
	return int(pod.Spec.Containers[0].Resources.Requests.Cpu().Value())
}

func cpusFree(s *simcluster.Store, node string) int {
	free := podsPerNode
	for _, pod := range podsOn(s, node) {
		free -= cpusOf(pod)
	}
	return free
}

func poolOf(pod *corev1.Pod) string {
	return pod.Spec.NodeSelector[poolLabel]
}

func hasTaint(node *corev1.Node, key string) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}
