package oracle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	zone = corev1.LabelTopologyZone
	host = corev1.LabelHostname
	gpu  = "example.com/gpu"
)

// cluster is drawn from few names and small numbers, so that rules collide and bounds are met exactly.
type cluster struct {
	*rand.Rand
	// objects is everything but the pods, which are as people write them.
	objects            []runtime.Object
	nodes              []*corev1.Node
	residents, pending []*corev1.Pod
	claims             []*corev1.PersistentVolumeClaim
	// toCome are claims that a controller is about to make. Only the scheduler is shown them.
	toCome []runtime.Object
	// rules names the rules that each pod and node was given.
	rules map[string][]string
	names int
}

func oneOf[T any](c *cluster, choices ...T) T { return choices[c.IntN(len(choices))] }

// someOf returns at least one choice.
func someOf[T any](c *cluster, choices ...T) []T {
	choices = slices.Clone(choices)
	c.Shuffle(len(choices), func(i, j int) { choices[i], choices[j] = choices[j], choices[i] })
	return choices[:1+c.IntN(max(len(choices)-1, 1))]
}

func (c *cluster) oneIn(n int) bool { return c.IntN(n) == 0 }

func (c *cluster) name(prefix string) string {
	c.names++
	return fmt.Sprint(prefix, "-", c.names)
}

func (c *cluster) note(object metav1.Object, rule string) {
	c.rules[object.GetName()] = append(c.rules[object.GetName()], rule)
}

func uidOf(object metav1.Object) types.UID { return types.UID("uid-" + object.GetName()) }

// labels gives each key one of its values. The empty value leaves the key out.
func (c *cluster) labels(choices ...[]string) map[string]string {
	labels := map[string]string{}
	for _, choice := range choices {
		if value := oneOf(c, choice[1:]...); value != "" {
			labels[choice[0]] = value
		}
	}
	return labels
}

func (c *cluster) quantity(choices ...string) resource.Quantity {
	return resource.MustParse(oneOf(c, choices...))
}

func newCluster(seed int) *cluster {
	c := &cluster{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), rules: map[string][]string{}}
	for _, name := range []string{"red", "green", "blue"} {
		labels := c.labels([]string{"team", "a", "b", ""}, []string{corev1.LabelMetadataName, name})
		c.objects = append(c.objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	}
	for range 3 + c.IntN(8) {
		c.addNode()
	}
	c.addStorage()
	for _, node := range c.nodes {
		for range c.IntN(5) {
			c.addResident(node)
		}
	}
	for range 60 {
		pod := c.newPod()
		for range oneOf(c, 1, 1, 1, 2, 2, 3) {
			c.apply(oneOf(c, podRules()...), pod)
		}
		pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
		}}
		c.pending = append(c.pending, pod)
	}
	return c
}

func (c *cluster) addNode() {
	name := c.name("node")
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: c.labels(
		[]string{host, name}, []string{zone, "a", "a", "b", "b", "c", "c", ""}, []string{"rack", "1", "2", "10", "x", ""}, []string{"disk", "ssd", "hdd", ""},
	)}}
	if c.oneIn(6) {
		node.Labels[corev1.LabelFailureDomainBetaZone] = oneOf(c, "a", "b")
	}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.Allocatable = corev1.ResourceList{
		corev1.ResourceCPU: c.quantity("2", "4", "8"), corev1.ResourceMemory: c.quantity("4Gi", "8Gi"), corev1.ResourcePods: c.quantity("110"),
		corev1.ResourceEphemeralStorage: c.quantity("0", "10Gi", "20Gi"), "hugepages-2Mi": c.quantity("0", "4Mi"),
	}
	if c.oneIn(2) {
		node.Status.Allocatable[gpu] = c.quantity("1", "2")
	}
	if c.oneIn(8) {
		node.Status.Allocatable[corev1.ResourcePods] = c.quantity("2", "3")
		c.note(node, "pod slots")
	}
	if node.Spec.Unschedulable = c.oneIn(12); node.Spec.Unschedulable {
		c.note(node, "cordons")
	}
	if c.oneIn(5) {
		for _, key := range someOf(c, "dedicated", "spot", "dedicated-too") {
			effect := oneOf(c, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule)
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: oneOf(c, "", "a", "b"), Effect: effect})
		}
		c.note(node, "taints")
	}
	c.nodes, c.objects = append(c.nodes, node), append(c.objects, node)
	if c.oneIn(2) {
		csiNode := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}
		for _, driver := range someOf(c, diskDriver, awsDriver, "other.example.com") {
			limit := &storagev1.VolumeNodeResources{Count: oneOf(c, nil, new(int32(0)), new(int32(1)), new(int32(1)), new(int32(2)))}
			csiNode.Spec.Drivers = append(csiNode.Spec.Drivers, storagev1.CSINodeDriver{Name: driver, Allocatable: limit})
		}
		c.objects = append(c.objects, csiNode)
	}
}

func (c *cluster) newPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: oneOf(c, "red", "red", "red", "green", "blue"), Name: c.name("pod"),
			Labels: c.labels([]string{"app", "web", "web", "db", "cache", ""}, []string{"version", "1", "2", ""}),
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{c.container()}},
	}
}

func (c *cluster) container() corev1.Container {
	return corev1.Container{Name: c.name("container"), Image: "image"}
}

func (c *cluster) apply(r rule, pod *corev1.Pod) {
	if !slices.Contains(c.rules[pod.Name], r.name) {
		c.note(pod, r.name)
		r.apply(c, pod)
	}
}

// addResident pays no heed to whether the pod fits: nodes and labels change under running pods.
func (c *cluster) addResident(node *corev1.Node) {
	pod := c.newPod()
	pod.Spec.NodeName, pod.Status.Phase = node.Name, corev1.PodRunning
	c.residents = append(c.residents, pod)
	switch c.IntN(12) {
	case 0, 1:
		c.resize(pod)
		c.note(node, "in-place resize")
	case 2:
		antiAffinity(c, pod, c.term())
		c.note(node, "residents' anti-affinity")
	case 3, 4:
		hostPorts(c, pod)
	case 5, 6:
		c.mountBound(pod)
	case 7:
		c.mountExclusive(pod)
	default:
		c.apply(oneOf(c, podRules()...), pod)
	}
	switch c.IntN(12) {
	case 0:
		pod.DeletionTimestamp = new(metav1.NewTime(now.Add(oneOf(c, time.Minute, -time.Hour))))
	case 1:
		pod.Status.Phase = corev1.PodSucceeded
	}
}

func (c *cluster) resize(pod *corev1.Pod) {
	cpu := func() corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: c.quantity("500m", "1", "2", "3")}
	}
	pod.Spec.Containers[0].Resources.Requests = cpu()
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name:               pod.Spec.Containers[0].Name,
		AllocatedResources: oneOf(c, nil, cpu()),
		Resources:          oneOf(c, nil, &corev1.ResourceRequirements{Requests: cpu()}),
	}}
	if c.oneIn(4) {
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: c.quantity("3")}}
		pod.Status.Resources, pod.Status.AllocatedResources = &corev1.ResourceRequirements{Requests: cpu()}, cpu()
	}
	if reason := oneOf(c, "", corev1.PodReasonDeferred, corev1.PodReasonInfeasible); reason != "" {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: reason}}
	}
}
