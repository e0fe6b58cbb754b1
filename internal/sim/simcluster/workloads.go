package simcluster

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReplicaSet returns a set in the default namespace whose pods carry the label app=name.
func ReplicaSet(name string, replicas int32, requests corev1.ResourceList) *appsv1.ReplicaSet {
	app := map[string]string{"app": name}
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec: appsv1.ReplicaSetSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: app},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: app},
				Spec: corev1.PodSpec{
					Containers: []corev1.Container{{Name: name, Resources: corev1.ResourceRequirements{Requests: requests}}},
				},
			},
		},
	}
}

// Scale sets the size of a ReplicaSet in the default namespace, if there is one of that name.
func (s *Store) Scale(name string, replicas int32) {
	if set := Get[*appsv1.ReplicaSet](s, metav1.NamespaceDefault, name); set != nil {
		set = clone(set)
		set.Spec.Replicas = &replicas
		s.Put(set)
	}
}
