package oracle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// blindfold hides one field from Plimsoll. Each must cause a disagreement, which shows that the
// field itself decides some verdict, and not just the plugin that reads it.
type blindfold func(runtime.Object)

func blindfolded(objects []runtime.Object, hide blindfold) (copies []runtime.Object) {
	for _, object := range objects {
		object = object.DeepCopyObject()
		hide(object)
		copies = append(copies, object)
	}
	return copies
}

func on[T runtime.Object](hide func(T)) blindfold {
	return func(object runtime.Object) {
		if typed, ok := object.(T); ok {
			hide(typed)
		}
	}
}

func onSpreads(hide func(*corev1.TopologySpreadConstraint)) blindfold {
	return on(func(pod *corev1.Pod) {
		for i := range pod.Spec.TopologySpreadConstraints {
			hide(&pod.Spec.TopologySpreadConstraints[i])
		}
	})
}

func affinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if near := affinityOf(pod).PodAffinity; near != nil {
		return near.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func antiAffinityTerms(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if away := affinityOf(pod).PodAntiAffinity; away != nil {
		return away.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func dropInitContainers(sidecars bool) blindfold {
	return on(func(pod *corev1.Pod) {
		pod.Spec.InitContainers = slices.DeleteFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return (c.RestartPolicy != nil) == sidecars })
	})
}

func dropAntiAffinity(resident bool) blindfold {
	return on(func(pod *corev1.Pod) {
		if (pod.Spec.NodeName != "") == resident {
			affinityOf(pod).PodAntiAffinity = nil
		}
	})
}

func blindfolds() map[string]blindfold {
	all := map[string]blindfold{
		"init containers":     dropInitContainers(false),
		"sidecars":            dropInitContainers(true),
		"overhead":            on(func(pod *corev1.Pod) { pod.Spec.Overhead = nil }),
		"pod-level resources": on(func(pod *corev1.Pod) { pod.Spec.Resources = nil }),
		"in-place resize":     on(func(pod *corev1.Pod) { pod.Status.ContainerStatuses = nil }),

		"node selectors": on(func(pod *corev1.Pod) { pod.Spec.NodeSelector = nil }),
		"node affinity":  on(func(pod *corev1.Pod) { affinityOf(pod).NodeAffinity = nil }),
		"taints":         on(func(node *corev1.Node) { node.Spec.Taints = nil }),
		"tolerations":    on(func(pod *corev1.Pod) { pod.Spec.Tolerations = nil }),
		"cordons":        on(func(node *corev1.Node) { node.Spec.Unschedulable = false }),
		"host ports":     on(func(pod *corev1.Pod) { pod.Spec.Containers[0].Ports = nil }),
		"host network":   on(func(pod *corev1.Pod) { pod.Spec.HostNetwork = false }),

		"affinity":                 on(func(pod *corev1.Pod) { affinityOf(pod).PodAffinity = nil }),
		"anti-affinity":            dropAntiAffinity(false),
		"residents' anti-affinity": dropAntiAffinity(true),

		"spread":                    on(func(pod *corev1.Pod) { pod.Spec.TopologySpreadConstraints = nil }),
		"spread minDomains":         onSpreads(func(s *corev1.TopologySpreadConstraint) { s.MinDomains = nil }),
		"spread matchLabelKeys":     onSpreads(func(s *corev1.TopologySpreadConstraint) { s.MatchLabelKeys = nil }),
		"spread nodeAffinityPolicy": onSpreads(func(s *corev1.TopologySpreadConstraint) { s.NodeAffinityPolicy = nil }),
		"spread nodeTaintsPolicy":   onSpreads(func(s *corev1.TopologySpreadConstraint) { s.NodeTaintsPolicy = nil }),

		"bound volumes' node affinity": on(func(volume *corev1.PersistentVolume) {
			if volume.Status.Phase == corev1.VolumeBound {
				volume.Spec.NodeAffinity = nil
			}
		}),
		"allowed topologies": on(func(class *storagev1.StorageClass) { class.AllowedTopologies = nil }),
		"ReadWriteOncePod": on(func(claim *corev1.PersistentVolumeClaim) {
			if claim.Spec.AccessModes[0] == corev1.ReadWriteOncePod {
				claim.Spec.AccessModes[0] = corev1.ReadWriteOnce
			}
		}),
		"attach limits": on(func(node *storagev1.CSINode) { node.Spec.Drivers = nil }),

		"storage capacity":     on(func(driver *storagev1.CSIDriver) { driver.Spec.StorageCapacity = nil }),
		"drivers that opt out": on(func(driver *storagev1.CSIDriver) { driver.Spec.StorageCapacity = new(true) }),
		"maximum volume size":  on(func(storage *storagev1.CSIStorageCapacity) { storage.MaximumVolumeSize = nil }),
		"storage capacity's reach": on(func(storage *storagev1.CSIStorageCapacity) {
			storage.NodeTopology = &metav1.LabelSelector{}
		}),
		"ephemeral volumes' templates": on(func(pod *corev1.Pod) {
			for _, volume := range pod.Spec.Volumes {
				if volume.Ephemeral != nil {
					volume.Ephemeral.VolumeClaimTemplate = nil
				}
			}
		}),
	}
	for rule, termsOf := range map[string]func(*corev1.Pod) []corev1.PodAffinityTerm{"affinity": affinityTerms, "anti-affinity": antiAffinityTerms} {
		for field, hide := range map[string]func(*corev1.PodAffinityTerm){
			"namespaces":          func(term *corev1.PodAffinityTerm) { term.Namespaces = nil },
			"namespace selectors": func(term *corev1.PodAffinityTerm) { term.NamespaceSelector = nil },
			"label keys":          func(term *corev1.PodAffinityTerm) { term.MatchLabelKeys, term.MismatchLabelKeys = nil, nil },
		} {
			all[rule+" "+field] = on(func(pod *corev1.Pod) {
				terms := termsOf(pod)
				for i := range terms {
					hide(&terms[i])
				}
			})
		}
	}
	return all
}
