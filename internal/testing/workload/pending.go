package workload

import (
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// These workloads are hard to buy for. Each has 10,000 pending pods, all of different sizes, and unless it says
// otherwise 1,000 groups of which no two are alike.

// unlikePods adds those pods. shape is called for each, with its number.
func (b *builder) unlikePods(shape func(pod *corev1.Pod, n int)) {
	first := len(b.Objects)
	b.pendingOfAnySize(b.scaled(10_000))
	for n, object := range b.Objects[first:] {
		shape(object.(*corev1.Pod), n)
	}
}

func (b *builder) unlikeGroups() { b.machineTypes(b.scaled(1000)) }

func (b *builder) atMost(nodes int) {
	for i := range b.groups {
		b.groups[i].MaxSize = nodes
	}
}

func plain(*corev1.Pod, int) {}

// manyPools ties half the pods to one group each.
func manyPools(b *builder) {
	groups := b.pools(b.scaled(1000))
	b.unlikePods(func(pod *corev1.Pod, n int) {
		if n%2 == 0 {
			pod.Spec.NodeSelector = map[string]string{"pool": groups[n/2%len(groups)].Name}
		}
	})
}

// dedicated gives each group a taint. Every pod tolerates one of those, and one that no other pod does.
func dedicated(b *builder) {
	b.unlikeGroups()
	for i, g := range b.groups {
		b.groups[i].Template.Taints = []corev1.Taint{{Key: "team", Value: g.Name, Effect: corev1.TaintEffectNoSchedule}}
	}
	b.unlikePods(func(pod *corev1.Pod, n int) {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: "team", Value: b.groups[n%len(b.groups)].Name}, {Key: pod.Name, Operator: corev1.TolerationOpExists}}
	})
}

// scarce has one node to give in each group.
func scarce(b *builder) {
	b.unlikeGroups()
	b.atMost(1)
	b.unlikePods(plain)
}

// wasteful is the same under an expander that tries each group.
func wasteful(b *builder) {
	scarce(b)
	b.Args = append(b.Args, "--expander=least-waste")
}

// similar has 1,000 groups that are all balanced with each other.
func similar(b *builder) {
	for n := range b.scaled(1000) {
		b.group(fmt.Sprintf("zone-%d", n), machine{cores: 16, gib: 64, zone: strconv.Itoa(n)})
	}
	b.unlikePods(plain)
	b.Args = append(b.Args, "--balance-similar-node-groups")
}

// limited has cores for two thirds of the pods.
func limited(b *builder) {
	b.unlikeGroups()
	b.unlikePods(plain)
	b.Args = append(b.Args, fmt.Sprintf("--cores-total=0:%d", b.scaled(10_000)))
}

// priorities is the same, with a priority for each pod.
func priorities(b *builder) {
	limited(b)
	for n, object := range b.Objects {
		object.(*corev1.Pod).Spec.Priority = new(int32(n))
	}
}

// nowhere has pods that no group fits, each for a reason of its own.
func nowhere(b *builder) {
	b.unlikeGroups()
	b.unlikePods(func(pod *corev1.Pod, n int) {
		switch n % 3 {
		case 0:
			pod.Spec.NodeSelector = map[string]string{keys.Zone: pod.Name}
		case 1:
			pod.Spec.Containers[0].Resources.Requests = size{milli: 100_000 + int64(n), mib: 100}.resources()
		default:
			pod.Spec.Affinity = besides(keys.Zone, map[string]string{"absent": pod.Name})
		}
	})
}

func besides(topologyKey string, labels map[string]string) *corev1.Affinity {
	return &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selecting(labels), TopologyKey: topologyKey}},
	}}
}

// scattered spreads every five pods over the zones, and gives each a host without the other four.
func scattered(b *builder) {
	b.unlikeGroups()
	b.unlikePods(func(pod *corev1.Pod, n int) {
		pod.Labels = chartLabels(n / 5)
		pod.Spec.Affinity = apartFrom(selecting(pod.Labels))
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{spreadOver(keys.Zone, selecting(pod.Labels))}
	})
}

// preferences has every five pods prefer to be spread over the zones.
func preferences(b *builder) {
	b.unlikeGroups()
	b.unlikePods(func(pod *corev1.Pod, n int) {
		pod.Labels = chartLabels(n / 5)
		spread := spreadOver(keys.Zone, selecting(pod.Labels))
		spread.WhenUnsatisfiable = corev1.ScheduleAnyway
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{spread}
	})
}

// stateful has a claim for each pod, and as many free volumes in three zones.
func stateful(b *builder) {
	b.unlikeGroups()
	b.unlikePods(func(pod *corev1.Pod, n int) { b.claim(pod, keys.Zone, string(rune('a'+n%3))) })
}

// spanning has groups that each have a node, full, in three zones. Each pod needs one of the zones.
func spanning(b *builder) {
	b.unlikeGroups()
	for _, g := range b.groups {
		for _, zone := range []string{"a", "b", "c"} {
			node := b.node(g.Name+"-"+zone, g)
			node.Labels[keys.Zone] = zone
			b.podOn(node, node.Name, "tenant", size{milli: g.Template.Allocatable.Cpu().MilliValue(), mib: 100})
		}
		delete(g.Template.Labels, keys.Zone)
	}
	b.unlikePods(func(pod *corev1.Pod, n int) {
		pod.Spec.NodeSelector = map[string]string{keys.Zone: string(rune('a' + n%3))}
	})
}

// pairs has every other pod need the host of the one before it.
func pairs(b *builder) {
	b.unlikeGroups()
	b.unlikePods(func(pod *corev1.Pod, n int) {
		if n%2 == 1 {
			pod.Spec.Affinity = besides(keys.Hostname, map[string]string{"app": fmt.Sprintf("task-%d", n-1)})
		}
	})
}

// flock has all the pods need one zone, whichever it is.
func flock(b *builder) {
	b.unlikeGroups()
	b.unlikePods(func(pod *corev1.Pod, _ int) {
		pod.Labels["flock"] = "only"
		pod.Spec.Affinity = besides(keys.Zone, map[string]string{"flock": "only"})
	})
}

// lodgers has all the pods need the host of any of 1,000 replicas of a cache, which are pending too.
func lodgers(b *builder) {
	b.unlikeGroups()
	b.unlikePods(func(pod *corev1.Pod, _ int) {
		pod.Spec.Affinity = besides(keys.Hostname, map[string]string{"app": "cache"})
	})
	b.pending("cache", b.scaled(1000), size{milli: 500, mib: 1000}, func(spec *corev1.PodSpec) {
		spec.Affinity = apartFrom(selecting(map[string]string{"app": "cache"}))
	})
}

// submit makes the pod YuniKorn's, and as much younger than the first as its application's number.
func submit(pod *corev1.Pod, application int) {
	pod.Spec.SchedulerName, pod.Labels[keys.YuniKornAppID] = keys.YuniKornScheduler, fmt.Sprintf("job-%d", application)
	pod.CreationTimestamp = metav1.NewTime(Born.Add(time.Duration(application) * time.Second))
}

// gangs has gangs of five, and cores for two thirds of them.
func gangs(b *builder) {
	const members = 5
	limited(b)
	for n, object := range b.Objects {
		pod := object.(*corev1.Pod)
		submit(pod, n/members)
		pod.Annotations = map[string]string{
			keys.YuniKornTaskGroupName: "workers",
			keys.YuniKornTaskGroups:    fmt.Sprintf(`[{"name": "workers", "minMember": %d, "minResource": {"cpu": 1}}]`, members),
		}
	}
}

// queues has 200 queues, with room for a few pods each. Only the youngest fifth of the pods fit any group.
func queues(b *builder) {
	b.unlikeGroups()
	config := "partitions:\n- name: default\n  queues:\n  - name: root\n    queues:\n"
	for n := range b.scaled(200) {
		config += fmt.Sprintf("    - {name: team-%d, resources: {max: {vcore: 4}}}\n", n)
	}
	b.unlikePods(func(pod *corev1.Pod, n int) {
		submit(pod, n)
		pod.Labels[keys.YuniKornQueue] = fmt.Sprintf("root.team-%d", n%b.scaled(200))
		if n < b.scaled(8000) {
			pod.Spec.NodeSelector = map[string]string{"pool": "none"}
		}
	})
	b.Objects = append(b.Objects, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "yunikorn", Name: keys.YuniKornConfigMap}, Data: map[string]string{keys.YuniKornQueuesKey: config},
	})
}
