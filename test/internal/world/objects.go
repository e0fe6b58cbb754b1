package world

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// App builds the objects of one application, for Apply. They have its name, and its pods the label app=NAME.
type App struct {
	corev1.PodTemplateSpec
}

// NewApp returns an application in the default namespace whose pods have one container.
func NewApp(name string, requests corev1.ResourceList) *App {
	return &App{corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}, Annotations: map[string]string{}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: requests}}},
			Affinity:   &corev1.Affinity{PodAffinity: &corev1.PodAffinity{}, PodAntiAffinity: &corev1.PodAntiAffinity{}},
		},
	}}
}

// Apart allows one of its pods in each domain of the topology.
func (a *App) Apart(topologyKey string) {
	terms := &a.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*terms = append(*terms, corev1.PodAffinityTerm{TopologyKey: topologyKey, LabelSelector: ofApp(a.Name)})
}

// Near keeps its pods to the domains that have a pod of another application.
func (a *App) Near(other, topologyKey string) {
	terms := &a.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*terms = append(*terms, corev1.PodAffinityTerm{TopologyKey: topologyKey, LabelSelector: ofApp(other)})
}

// Spread keeps the domains within one of its pods of each other.
func (a *App) Spread(topologyKey string) {
	a.Spec.TopologySpreadConstraints = append(a.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
		MaxSkew: 1, TopologyKey: topologyKey, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: ofApp(a.Name),
	})
}

// Pod returns one pod with no controller.
func (a *App) Pod() *corev1.Pod { return &corev1.Pod{ObjectMeta: a.ObjectMeta, Spec: a.Spec} }

// Deployment returns a Deployment.
func (a *App) Deployment(replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: a.meta(), Spec: appsv1.DeploymentSpec{Replicas: &replicas, Template: a.PodTemplateSpec}}
}

// StatefulSet returns a StatefulSet.
func (a *App) StatefulSet(replicas int32) *appsv1.StatefulSet {
	spec := appsv1.StatefulSetSpec{Replicas: &replicas, Template: a.PodTemplateSpec}
	return &appsv1.StatefulSet{ObjectMeta: a.meta(), Spec: spec}
}

// Job returns a Job.
func (a *App) Job(parallelism, completions int32) *batchv1.Job {
	spec := batchv1.JobSpec{Parallelism: &parallelism, Completions: &completions, Template: a.PodTemplateSpec}
	return &batchv1.Job{ObjectMeta: a.meta(), Spec: spec}
}

// DaemonSet returns a DaemonSet.
func (a *App) DaemonSet() *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: a.meta(), Spec: appsv1.DaemonSetSpec{Template: a.PodTemplateSpec}}
}

// PDB returns a budget that selects its pods.
func (a *App) PDB(spec policyv1.PodDisruptionBudgetSpec) *policyv1.PodDisruptionBudget {
	spec.Selector = ofApp(a.Name)
	return &policyv1.PodDisruptionBudget{ObjectMeta: a.meta(), Spec: spec}
}

func (a *App) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: a.Namespace, Name: a.Name}
}

func ofApp(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}
