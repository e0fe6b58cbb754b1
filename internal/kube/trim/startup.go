package trim

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// maxStartup is the longest that a pod is believed to have taken to start. One that turned Ready
// later than this had been Ready before.
const maxStartup = 30 * time.Minute

// startupSeconds is how long the pod took to turn Ready or, failing that, the least that it can take.
func startupSeconds(pod *corev1.Pod) (seconds int32) {
	for i := range pod.Spec.Containers {
		for _, probe := range [...]*corev1.Probe{pod.Spec.Containers[i].StartupProbe, pod.Spec.Containers[i].ReadinessProbe} {
			if probe != nil {
				seconds = max(seconds, probe.InitialDelaySeconds)
			}
		}
	}
	started := cmp.Or(pod.Status.StartTime, &pod.CreationTimestamp)
	restarted := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 })
	for i := range pod.Status.Conditions {
		condition := &pod.Status.Conditions[i]
		if condition.Type != corev1.PodReady || condition.Status != corev1.ConditionTrue || started.IsZero() || restarted {
			continue
		}
		if took := condition.LastTransitionTime.Sub(started.Time); 0 <= took && took <= maxStartup {
			seconds = max(seconds, int32(took/time.Second), 1)
		}
	}
	return seconds
}
