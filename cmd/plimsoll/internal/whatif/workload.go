package whatif

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/input/manifest"
)

// workload is anything that makes equal pods.
type workload struct {
	kind, namespace, name string
	// ownerKind is the kind of the pods' controller. Empty for a bare pod.
	ownerKind     string
	replicas      int32
	replicasField string
	template      corev1.PodTemplateSpec
	// podLabels are those that the controller adds, which affinity and spread rules may name.
	podLabels      map[string]string
	claimTemplates []corev1.PersistentVolumeClaim
}

func (w workload) String() string { return w.kind + " " + w.namespace + "/" + w.name }

func workloadOf(object manifest.Object) (workload, bool) {
	w := workload{
		namespace:     cmp.Or(object.GetNamespace(), metav1.NamespaceDefault),
		name:          cmp.Or(object.GetName(), strings.TrimSuffix(object.GetGenerateName(), "-")),
		replicasField: "spec.replicas",
	}
	switch o := object.(type) {
	case *corev1.Pod:
		w.kind, w.replicas, w.template = "Pod", 1, corev1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec}
	case *appsv1.Deployment:
		w.kind, w.ownerKind, w.replicas, w.template = "Deployment", "ReplicaSet", orOne(o.Spec.Replicas), o.Spec.Template
		w.podLabels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "added"}
	case *appsv1.ReplicaSet:
		w.kind, w.ownerKind, w.replicas, w.template = "ReplicaSet", "ReplicaSet", orOne(o.Spec.Replicas), o.Spec.Template
	case *corev1.ReplicationController:
		w.kind, w.ownerKind, w.replicas = "ReplicationController", "ReplicationController", orOne(o.Spec.Replicas)
		w.template = *cmp.Or(o.Spec.Template, &w.template)
	case *appsv1.StatefulSet:
		w.kind, w.ownerKind, w.replicas, w.template = "StatefulSet", "StatefulSet", orOne(o.Spec.Replicas), o.Spec.Template
		w.podLabels = map[string]string{appsv1.ControllerRevisionHashLabelKey: "added"}
		w.claimTemplates = o.Spec.VolumeClaimTemplates
	case *batchv1.Job:
		w.setJob("Job", "spec", o.Spec)
	case *batchv1.CronJob:
		w.setJob("CronJob", "spec.jobTemplate.spec", o.Spec.JobTemplate.Spec)
	default:
		return w, false
	}
	return w, true
}

// setJob counts the pods that run at once. A suspended job counts as it will once it is resumed.
func (w *workload) setJob(kind, path string, spec batchv1.JobSpec) {
	w.kind, w.ownerKind, w.template = kind, "Job", spec.Template
	w.replicas, w.replicasField = orOne(spec.Parallelism), path+".parallelism"
	if spec.Completions != nil && *spec.Completions < w.replicas {
		w.replicas, w.replicasField = *spec.Completions, path+".completions"
	}
	w.podLabels = map[string]string{batchv1.JobNameLabel: w.name, "job-name": w.name}
}

func orOne(n *int32) int32 {
	if n == nil {
		return 1
	}
	return *n
}
