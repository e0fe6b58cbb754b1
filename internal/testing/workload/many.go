package workload

import (
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// Each of these workloads has very many of one thing. Unless it says otherwise, it is the cluster of
// [builder.releases].

// ordinal is the number in the name of a generated node.
func ordinal(node *corev1.Node) int {
	n, _ := strconv.Atoi(node.Name[strings.LastIndexByte(node.Name, '-')+1:])
	return n
}

// selectors has a namespace for each release, which its anti-affinity selects by label.
func selectors(b *builder) {
	b.releases(b.zones(), func(pod *corev1.Pod, _ *corev1.Node, release int) {
		team := map[string]string{"team": strconv.Itoa(release)}
		pod.Namespace, pod.Labels = "team-"+team["team"], map[string]string{"app": "web"}
		pod.Spec.Affinity = apartFrom(&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "app", Operator: metav1.LabelSelectorOpExists},
		}})
		pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].NamespaceSelector = selecting(team)
		b.once(pod.Namespace, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace, Labels: team}})
	})
}

// tenants has 600 tenants, none of which shares a node with another.
func tenants(b *builder) {
	b.releases(b.zones(), func(pod *corev1.Pod, node *corev1.Node, _ int) {
		pod.Labels["tenant"] = strconv.Itoa(ordinal(node) / 5)
		pod.Spec.Affinity = apartFrom(&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "tenant", Operator: metav1.LabelSelectorOpExists},
			{Key: "tenant", Operator: metav1.LabelSelectorOpNotIn, Values: []string{pod.Labels["tenant"]}},
		}})
	})
}

// spreads spreads each release over zones and over hosts.
func spreads(b *builder) {
	b.releases(b.zones(), func(pod *corev1.Pod, _ *corev1.Node, release int) {
		pod.Labels = chartLabels(release)
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			spreadOver(keys.Zone, selecting(pod.Labels)), spreadOver(keys.Hostname, selecting(pod.Labels)),
		}
	})
}

// manyZones has 100 zones, and each release wants its replicas in one of them.
func manyZones(b *builder) {
	for n := range b.scaled(100) {
		b.group(fmt.Sprintf("zone-%d", n), machine{cores: 16, gib: 64, zone: strconv.Itoa(n)})
	}
	b.releases(b.groups, func(pod *corev1.Pod, node *corev1.Node, release int) {
		pod.Labels = map[string]string{"app": fmt.Sprintf("%d-in-%s", release/100, node.Labels[keys.Zone])}
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selecting(pod.Labels), TopologyKey: keys.Zone}},
		}}
	})
}

// taints has 600 sets of nodes with a taint each. Every pod tolerates its own, and one that no other does.
func taints(b *builder) {
	b.releases(b.zones(), func(pod *corev1.Pod, node *corev1.Node, release int) {
		team := strconv.Itoa(ordinal(node) / 5)
		node.Spec.Taints = []corev1.Taint{{Key: "team", Value: team, Effect: corev1.TaintEffectNoSchedule}}
		pod.Spec.Tolerations = []corev1.Toleration{{Key: "team", Value: team}, {Key: fmt.Sprintf("release-%d", release), Operator: corev1.TolerationOpExists}}
	})
}

// labels gives each node a label of its own, and each pod one of 600 sets of nodes to spread over.
func labels(b *builder) {
	b.releases(b.zones(), func(pod *corev1.Pod, node *corev1.Node, _ int) {
		node.Labels["serial"], node.Labels["team"] = node.Name, strconv.Itoa(ordinal(node)/5)
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: nodesLabelled("team", node.Labels["team"])}}
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{spreadOver(keys.Zone, selecting(pod.Labels))}
	})
}

func nodesLabelled(key, value string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
	}}}
}

// budgets has a disruption budget for each release. Half of them share a namespace.
func budgets(b *builder) {
	b.releases(b.zones(), func(pod *corev1.Pod, _ *corev1.Node, release int) {
		name := fmt.Sprintf("release-%d", release)
		pod.Labels = chartLabels(release)
		if release%2 == 0 {
			pod.Namespace = name
		}
		b.once(name, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selecting(pod.Labels), MaxUnavailable: new(intstr.FromInt32(1))},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1, CurrentHealthy: 3, DesiredHealthy: 2, ExpectedPods: 3},
		})
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	})
}

// claim gives the pod a claim and a volume that is on the nodes with a label. They are bound if the pod is.
func (b *builder) claim(pod *corev1.Pod, key, value string) *corev1.PersistentVolume {
	const class = "disks"
	b.once(class, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: class}, Provisioner: "kubernetes.io/no-provisioner",
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	})
	storage, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: new(class), AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: storage}},
	}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: class, AccessModes: modes, Capacity: storage, NodeAffinity: &corev1.VolumeNodeAffinity{Required: nodesLabelled(key, value)},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
	}
	if pod.Spec.NodeName != "" {
		claim.Annotations = map[string]string{"pv.kubernetes.io/bind-completed": "yes"}
		claim.Spec.VolumeName, claim.Status.Phase = volume.Name, corev1.ClaimBound
		volume.Spec.ClaimRef, volume.Status.Phase = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name}, corev1.VolumeBound
	}
	pod.Spec.Volumes = []corev1.Volume{{
		Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}},
	}}
	b.Objects = append(b.Objects, claim, volume)
	return volume
}

// volumes has a volume for each pod: in its zone or, on every other node, local.
func volumes(b *builder) {
	b.releases(b.zones(), func(pod *corev1.Pod, node *corev1.Node, _ int) {
		key := []string{keys.Zone, keys.Hostname}[ordinal(node)%2]
		b.claim(pod, key, node.Labels[key])
	})
}

// claims is 3,000 empty nodes with 10,000 free local volumes, and as many pending pods that want one.
func claims(b *builder) {
	nodes := b.nodes(b.zones(), b.scaled(3000))
	b.pending("store", b.scaled(10_000), size{milli: 500, mib: 1000}, nil)
	for n, object := range b.Objects {
		if pod, isPod := object.(*corev1.Pod); isPod {
			b.claim(pod, keys.Hostname, nodes[n%len(nodes)].Name)
		}
	}
}

// ports has a host port for each release.
func ports(b *builder) {
	b.releases(b.zones(), func(pod *corev1.Pod, _ *corev1.Node, release int) {
		port := int32(1024 + release%60_000)
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: port, HostPort: port}}
	})
}

// devices has 300 extended resources, of which each node has one.
func devices(b *builder) {
	b.releases(b.zones(), func(pod *corev1.Pod, node *corev1.Node, _ int) {
		name := corev1.ResourceName(fmt.Sprintf("example.com/device-%d", ordinal(node)/10))
		node.Status.Allocatable = node.Status.Allocatable.DeepCopy()
		node.Status.Allocatable[name], pod.Spec.Containers[0].Resources.Requests[name] = resource.MustParse("100"), resource.MustParse("1")
	})
}

// pools adds so many groups, and returns them. The label "pool" has each one's name.
func (b *builder) pools(count int) []group {
	for n := range count {
		name := fmt.Sprintf("pool-%d", n)
		b.group(name, machine{cores: 16, gib: 64}).Template.Labels["pool"] = name
	}
	return b.groups
}

// agents has 600 groups, each with a DaemonSet of its own.
func agents(b *builder) {
	b.releases(b.pools(b.scaled(600)), func(pod *corev1.Pod, node *corev1.Node, _ int) {
		pool := node.Labels["pool"]
		pod.Spec.NodeSelector = map[string]string{"pool": pool}
		if b.first(node.Name) {
			pod.OwnerReferences[0].Kind, pod.OwnerReferences[0].Name, pod.Labels = "DaemonSet", pool, map[string]string{"agent": pool}
			spec := pod.Spec
			spec.NodeName = ""
			b.once(pool, &appsv1.DaemonSet{
				ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pool},
				Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: spec}},
			})
		}
	})
}

// policies has 600 groups under the utilisation policy, with 10,000 pods pending. Half the nodes have
// been tainted for long enough to be drained.
func policies(b *builder) {
	groups := b.pools(b.scaled(600))
	b.releases(groups, func(pod *corev1.Pod, node *corev1.Node, _ int) {
		pod.Spec.NodeSelector = map[string]string{"pool": node.Labels["pool"]}
		if ordinal(node)/len(groups)%2 == 1 {
			node.Spec.Taints = []corev1.Taint{{Key: keys.EscalatorTaint, Value: strconv.FormatInt(Born.Unix(), 10), Effect: corev1.TaintEffectNoSchedule}}
		}
	})
	for n := range b.scaled(10_000) {
		b.pending(fmt.Sprintf("task-%d", n), 1, size{milli: 10, mib: 1 + int64(n%100)}, func(spec *corev1.PodSpec) {
			spec.NodeSelector = map[string]string{"pool": groups[n%len(groups)].Name}
		})
	}
	b.Policy = "node_groups:\n"
	for _, g := range groups {
		b.Policy += fmt.Sprintf("- {name: %[1]s, label_key: pool, label_value: %[1]s, cloud_provider_group_name: %[1]s, min_nodes: 1, max_nodes: 100, "+
			"taint_lower_capacity_threshold_percent: 10, taint_upper_capacity_threshold_percent: 40, scale_up_threshold_percent: 90, "+
			"slow_node_removal_rate: 1, fast_node_removal_rate: 2, soft_delete_grace_period: 1m, hard_delete_grace_period: 10m, "+
			"scale_up_cool_down_period: 2m}\n", g.Name)
	}
}

// draining has half its nodes being drained by something else.
func draining(b *builder) {
	b.releases(b.zones(), func(pod *corev1.Pod, node *corev1.Node, release int) {
		pod.Labels = chartLabels(release)
		pod.Spec.Affinity = apartFrom(selecting(pod.Labels))
		if ordinal(node)%2 == 0 {
			node.Spec.Taints = []corev1.Taint{{Key: keys.ToBeDeletedTaint, Effect: corev1.TaintEffectNoSchedule}}
		}
	})
}

// replacements is 3,000 busy nodes, and 1,000 machine types of which one might replace some.
func replacements(b *builder) {
	b.running(b.zones(), b.scaled(3000), 10, size{milli: 900, mib: 1000})
	b.machineTypes(b.scaled(1000))
	b.Args = append(b.Args, "--replace-nodes")
}

// sizes is 3,000 nodes with a pod each that cannot move, since they all want a host and a port to
// themselves. No two ask for the same.
func sizes(b *builder) {
	for n, node := range b.nodes(b.zones(), b.scaled(3000)) {
		pod := b.podOn(node, "edge-"+node.Name, "edge", size{milli: 1000 + int64(n), mib: 2000})
		pod.Spec.Affinity = apartFrom(selecting(pod.Labels))
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 443, HostPort: 443}}
	}
	b.removeAtOnce()
}

// topologies has 300 topology keys. Each is on ten nodes, over which their pods are spread.
func topologies(b *builder) {
	b.releases(b.zones(), func(pod *corev1.Pod, node *corev1.Node, _ int) {
		key := fmt.Sprintf("example.com/rack-in-row-%d", ordinal(node)/10)
		node.Labels[key] = strconv.Itoa(ordinal(node) % 2)
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{spreadOver(key, selecting(pod.Labels))}
	})
}

// attachments has a volume for each pod, and nodes that can attach only twelve.
func attachments(b *builder) {
	const driver = "disks.example.com"
	b.releases(b.zones(), func(pod *corev1.Pod, node *corev1.Node, _ int) {
		b.claim(pod, keys.Zone, node.Labels[keys.Zone]).Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: pod.Name}
		b.once(node.Name, &storagev1.CSINode{
			ObjectMeta: metav1.ObjectMeta{Name: node.Name},
			Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{
				{Name: driver, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(12))}},
			}},
		})
	})
}

// fragments has pods that all differ in size. Some nodes are short of CPU and others of memory.
func fragments(b *builder) {
	b.releases(b.zones(), func(pod *corev1.Pod, node *corev1.Node, _ int) {
		each := size{milli: 200 + b.random.Int64N(800), mib: 800 + b.random.Int64N(3200)}
		switch ordinal(node) % 3 {
		case 0:
			each.milli = 1590 + b.random.Int64N(10)
		case 1:
			each.mib = 6500 + b.random.Int64N(50)
		}
		pod.Spec.Containers[0].Resources.Requests = each.resources()
	})
}

// rollout is 10,000 pending releases with anti-affinity and a spread over zones, and no nodes.
func rollout(b *builder) {
	b.zones()
	for release := range b.scaled(10_000) {
		app := fmt.Sprintf("release-%d", release)
		peers := selecting(map[string]string{"app": app})
		b.pending(app, replicasEach, size{milli: 640, mib: 1000}, func(spec *corev1.PodSpec) {
			spec.Affinity, spec.TopologySpreadConstraints = apartFrom(peers), []corev1.TopologySpreadConstraint{spreadOver(keys.Zone, peers)}
		})
	}
}
