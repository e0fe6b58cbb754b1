// Package templatenode makes the Kubernetes Node that a provider's template describes.
package templatenode

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// New returns a Ready node. The template must have passed listing.Check.
func New(name string, template *providerv1.Template) *corev1.Node {
	now := metav1.Now()
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}},
		Status: corev1.NodeStatus{
			Phase:       corev1.NodeRunning,
			Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
				LastHeartbeatTime: now, LastTransitionTime: now,
			}},
		},
	}
	maps.Copy(node.Labels, template.GetLabels())
	node.Labels[keys.Hostname] = name
	for _, taint := range template.GetTaints() {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: taint.GetKey(), Value: taint.GetValue(), Effect: corev1.TaintEffect(taint.GetEffect())})
	}
	for name, amount := range template.GetAllocatable() {
		node.Status.Allocatable[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	node.Status.Capacity = node.Status.Allocatable.DeepCopy()
	for name, amount := range template.GetCapacity() {
		node.Status.Capacity[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return node
}
