package simcluster

import (
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// evict is the Eviction API.
func (s *Store) evict(r *request, pod *corev1.Pod) error {
	var eviction policyv1.Eviction
	if err := r.decode(&eviction); err != nil {
		return err
	}
	options := eviction.DeleteOptions
	if options == nil {
		options = &metav1.DeleteOptions{}
	}
	if err := checkPreconditions(r, pod, options.Preconditions); err != nil {
		return err
	}
	if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
		if err := s.checkBudgets(pod); err != nil {
			return err
		}
	}
	s.terminate(pod, options.GracePeriodSeconds)
	return nil
}

func (s *Store) checkBudgets(pod *corev1.Pod) error {
	var budget *policyv1.PodDisruptionBudget
	for _, candidate := range All[*policyv1.PodDisruptionBudget](s) {
		if !covering(candidate)(pod) {
			continue
		}
		if budget != nil {
			return apierrors.NewInternalError(errors.New("the pod has more than one disruption budget"))
		}
		budget = candidate
	}
	if budget == nil {
		return nil
	}
	status := s.budgetStatus(budget)
	if status.DisruptionsAllowed > 0 {
		return nil
	}
	if !podReady(pod) {
		policy := budget.Spec.UnhealthyPodEvictionPolicy
		if policy != nil && *policy == policyv1.AlwaysAllow || status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy {
			return nil
		}
	}
	refusal := apierrors.NewTooManyRequests("the eviction would break the disruption budget "+budget.Name, 0)
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: budget.Name}}
	return refusal
}

func (p *controlPlane) updateBudgets() {
	for _, budget := range All[*policyv1.PodDisruptionBudget](p.Store) {
		old, status := budget.Status, p.budgetStatus(budget)
		if old.CurrentHealthy != status.CurrentHealthy || old.DesiredHealthy != status.DesiredHealthy ||
			old.ExpectedPods != status.ExpectedPods || old.DisruptionsAllowed != status.DisruptionsAllowed {
			budget = clone(budget)
			budget.Status = status
			p.Put(budget)
		}
	}
}

func (s *Store) budgetStatus(budget *policyv1.PodDisruptionBudget) policyv1.PodDisruptionBudgetStatus {
	var healthy, expected int32
	covers, counted := covering(budget), map[*appsv1.ReplicaSet]bool{}
	for _, pod := range All[*corev1.Pod](s) {
		if !covers(pod) {
			continue
		}
		if podReady(pod) && pod.DeletionTimestamp == nil {
			healthy++
		}
		if owner := Get[*appsv1.ReplicaSet](s, pod.Namespace, ownerName(pod, "ReplicaSet")); owner == nil {
			expected++
		} else if !counted[owner] {
			counted[owner] = true
			expected += replicas(owner)
		}
	}
	desired := share(budget.Spec.MinAvailable, expected)
	if budget.Spec.MaxUnavailable != nil {
		desired = max(0, expected-share(budget.Spec.MaxUnavailable, expected))
	}
	return policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation,
		CurrentHealthy:     healthy,
		DesiredHealthy:     desired,
		ExpectedPods:       expected,
		DisruptionsAllowed: max(0, healthy-desired),
	}
}

// share resolves a count or a percentage of total, rounding up. What cannot be read is zero.
func share(value *intstr.IntOrString, total int32) int32 {
	count, _ := intstr.GetScaledValueFromIntOrPercent(value, int(total), true)
	return int32(count)
}

func covering(budget *policyv1.PodDisruptionBudget) func(*corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	return func(pod *corev1.Pod) bool {
		return err == nil && pod.Namespace == budget.Namespace && selector.Matches(labels.Set(pod.Labels))
	}
}
