package act

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/internal/kube/trim"
)

// budgetFinder reads each namespace's disruption budgets live, once.
type budgetFinder struct {
	client      kubernetes.Interface
	byNamespace map[string][]policyv1.PodDisruptionBudget
}

func (f *budgetFinder) covering(ctx context.Context, pod *corev1.Pod) ([]*policyv1.PodDisruptionBudget, error) {
	all, known := f.byNamespace[pod.Namespace]
	if !known {
		ctx, cancel := context.WithTimeout(ctx, pace.CallTimeout)
		defer cancel()
		list, err := f.client.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing the disruption budgets of namespace %s: %w", pod.Namespace, err)
		}
		if f.byNamespace == nil {
			f.byNamespace = map[string][]policyv1.PodDisruptionBudget{}
		}
		all, f.byNamespace[pod.Namespace] = list.Items, list.Items
	}
	var covering []*policyv1.PodDisruptionBudget
	for i := range all {
		// The Eviction API too passes over a budget whose selector is not valid.
		if selector, err := metav1.LabelSelectorAsSelector(all[i].Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			covering = append(covering, &all[i])
		}
	}
	return covering, nil
}

// refusedByBudget returns a verdict if the Eviction API would refuse the pod as things stand. A
// budget whose status is out of date is given the eviction time to catch up.
func (b budgeted) refusedByBudget() error {
	if len(b.budgets) == 0 || b.pod.Status.Phase == corev1.PodPending {
		return nil
	}
	if len(b.budgets) > 1 {
		return verdictf("pod %s cannot be evicted, as the disruption budgets %s and %s both cover it",
			nameOf(b.pod), b.budgets[0].Name, b.budgets[1].Name)
	}
	budget := trim.Budget(b.budgets[0])
	undisrupted := budget.GetDesiredHealthy() > 0 && budget.GetCurrentHealthy() >= budget.GetDesiredHealthy()
	costsNothing := !b.trimmed.GetReady() && (budget.GetAlwaysAllowUnhealthy() || undisrupted)
	if costsNothing || budget.GetStale() || budget.GetDisruptionsAllowed() > 0 {
		return nil
	}
	return verdictf("the disruption budget %s allows no eviction of pod %s", budget.GetName(), nameOf(b.pod))
}
