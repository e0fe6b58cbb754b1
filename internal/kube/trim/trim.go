// Package trim reduces Kubernetes objects to what scheduling needs. It is the only way from a
// cluster to the wire, so what it does not copy never leaves the cluster.
//
// Objects that people wrote are defaulted as admission would default them. Inputs are never
// changed, but results share label maps and strings with them.
package trim

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Add appends the trimmed object to the delta. It reports false, and adds nothing, for an object
// that has no bearing on scaling.
func Add(delta *pb.Delta, obj runtime.Object) bool {
	switch obj := obj.(type) {
	case *corev1.Pod:
		delta.Pods = append(delta.Pods, Pod(obj))
	case *corev1.Node:
		delta.Nodes = append(delta.Nodes, Node(obj))
	case *appsv1.DaemonSet:
		delta.DaemonSets = append(delta.DaemonSets, DaemonSet(obj))
	case *policyv1.PodDisruptionBudget:
		delta.Budgets = append(delta.Budgets, Budget(obj))
	case *corev1.Namespace:
		delta.Namespaces = append(delta.Namespaces, Namespace(obj))
	case *corev1.PersistentVolume:
		delta.Volumes = append(delta.Volumes, Volume(obj))
	case *corev1.PersistentVolumeClaim:
		delta.Claims = append(delta.Claims, Claim(obj))
	case *storagev1.StorageClass:
		delta.StorageClasses = append(delta.StorageClasses, StorageClass(obj))
	case *storagev1.CSINode:
		delta.CsiNodes = append(delta.CsiNodes, CSINode(obj))
	case *corev1.ConfigMap:
		trimmed := ConfigMap(obj)
		if trimmed == nil {
			return false
		}
		delta.ConfigMaps = append(delta.ConfigMaps, trimmed)
	default:
		return false
	}
	return true
}

func namespaceOf(meta *metav1.ObjectMeta) string {
	return cmp.Or(meta.Namespace, metav1.NamespaceDefault)
}

func unix(t *metav1.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}

// pick returns the entries of from that have one of the keys, or nil if there are none.
func pick(from map[string]string, keys ...string) map[string]string {
	if len(from) == 0 {
		return nil
	}
	var picked map[string]string
	for _, key := range keys {
		if value, ok := from[key]; ok {
			picked = with(picked, key, value)
		}
	}
	return picked
}

// with sets an entry in a map that may be nil.
func with[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}

func is[T comparable](optional *T, value T) bool {
	return optional != nil && *optional == value
}
