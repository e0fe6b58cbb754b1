package workload

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// Each of these workloads has very many of two things, and invites a look at every pair of them.

// clones has 10,000 groups that are all alike, and 20,000 pending pods that are not.
func clones(b *builder) {
	b.pools(b.scaled(10_000))
	b.pendingOfAnySize(b.scaled(20_000))
}

// unused has 10,000 empty groups and a few pending pods.
func unused(b *builder) {
	b.machineTypes(b.scaled(10_000))
	b.pendingOfAnySize(10)
}

// pinned has 20,000 pending pods that each select a host that is gone, and 25,000 upcoming nodes.
func pinned(b *builder) {
	b.pools(b.scaled(200))
	for i := range b.groups {
		b.groups[i].TargetSize = 125
	}
	for n := range b.scaled(20_000) {
		b.pending(fmt.Sprintf("task-%d", n), 1, size{milli: 500, mib: 1000}, func(spec *corev1.PodSpec) {
			spec.NodeSelector = map[string]string{keys.Hostname: strconv.Itoa(n)}
		})
	}
}

// strays has 5,000 groups with a busy node each, and 10,000 nodes of no group.
func strays(b *builder) {
	b.running(b.pools(b.scaled(5000)), b.scaled(5000), 1, size{milli: 15_000, mib: 1000})
	for n := range b.scaled(10_000) {
		delete(b.node(fmt.Sprintf("stray-%d", n), b.groups[0]).Labels, keys.NodeGroup)
	}
}

// overlapping has 3,000 pending pods, each with a selector of its own that matches them all.
func overlapping(b *builder) {
	b.zones()
	for n := range b.scaled(3000) {
		app := fmt.Sprintf("task-%d", n)
		peers := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "without-" + app, Operator: metav1.LabelSelectorOpDoesNotExist},
		}}
		b.pending(app, 1, size{milli: 500, mib: 1000}, func(spec *corev1.PodSpec) { spec.Affinity = apartFrom(peers) })
	}
}

// paced has 3,000 nodes that 1,000 machine types might replace. The pods of each share a disruption budget and
// need one host, so they would go one at a time and the first would have no place.
func paced(b *builder) {
	const podsEach = 10
	for _, node := range b.nodes(b.zones(), b.scaled(3000)) {
		for n := range podsEach {
			pod := b.podOn(node, fmt.Sprintf("%s-%d", node.Name, n), node.Name, size{milli: 1500, mib: 1000 + int64(ordinal(node))})
			pod.Spec.Affinity = besides(keys.Hostname, pod.Labels)
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
		b.Objects = append(b.Objects, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: node.Name},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selecting(map[string]string{"app": node.Name}), MaxUnavailable: new(intstr.FromInt32(1))},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1, CurrentHealthy: podsEach, DesiredHealthy: podsEach - 1, ExpectedPods: podsEach},
		})
	}
	b.machineTypes(b.scaled(1000))
	b.Args = append(b.Args, "--replace-nodes")
}
