package simcluster

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (p *controlPlane) runReplicaSets() {
	pods := All[*corev1.Pod](p.Store)
	for _, set := range All[*appsv1.ReplicaSet](p.Store) {
		var active []*corev1.Pod
		for _, pod := range pods {
			if metav1.IsControlledBy(pod, set) && pod.DeletionTimestamp == nil && !finished(pod) {
				active = append(active, pod)
			}
		}
		want := int(replicas(set))
		for range want - len(active) {
			p.Put(podFrom(set, &set.Spec.Template))
		}
		if len(active) > want {
			// Like the real controller, it gives up first the pods that share a node.
			onNode, place := map[string]int{}, map[*corev1.Pod]int{}
			for _, pod := range active {
				place[pod] = onNode[pod.Spec.NodeName]
				onNode[pod.Spec.NodeName]++
			}
			slices.SortStableFunc(active, func(a, b *corev1.Pod) int {
				return cmp.Or(cmp.Compare(progress(b), progress(a)), cmp.Compare(place[a], place[b]))
			})
			for _, pod := range active[want:] {
				p.terminate(pod, nil)
			}
		}
	}
}

// progress ranks pods for a shrinking ReplicaSet, which gives up the least advanced first.
func progress(pod *corev1.Pod) int {
	switch {
	case podReady(pod):
		return 2
	case pod.Spec.NodeName != "":
		return 1
	default:
		return 0
	}
}

// runDaemonSets binds its pods itself, so that they are on a node before any other.
func (p *controlPlane) runDaemonSets() {
	for _, set := range All[*appsv1.DaemonSet](p.Store) {
		served := map[string]bool{}
		for _, pod := range All[*corev1.Pod](p.Store) {
			if metav1.IsControlledBy(pod, set) {
				served[pod.Spec.NodeName] = true
			}
		}
		for _, node := range All[*corev1.Node](p.Store) {
			if served[node.Name] {
				continue
			}
			if pod := podFrom(set, &set.Spec.Template); suits(pod, node) {
				pod.Spec.NodeName = node.Name
				p.Put(pod)
			}
		}
	}
}

func podFrom(owner Object, template *corev1.PodTemplateSpec) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.GenerateName = owner.GetNamespace(), owner.GetName()+"-"
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
	return pod
}

func replicas(set *appsv1.ReplicaSet) int32 {
	if set.Spec.Replicas == nil {
		return 1
	}
	return *set.Spec.Replicas
}

// ownerName returns the name of the pod's controller if that is of the given kind.
func ownerName(pod *corev1.Pod, kind string) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == kind {
		return owner.Name
	}
	return ""
}
