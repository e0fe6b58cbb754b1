package actuator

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

// pdbFinder reads each namespace's disruption budgets live, once.
type pdbFinder struct {
	client      kubernetes.Interface
	byNamespace map[string][]policyv1.PodDisruptionBudget
}

func (f *pdbFinder) covering(ctx context.Context, pod *corev1.Pod) ([]*policyv1.PodDisruptionBudget, error) {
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
		// The Eviction API too passes over a PDB whose selector is not valid.
		if selector, err := metav1.LabelSelectorAsSelector(all[i].Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			covering = append(covering, &all[i])
		}
	}
	return covering, nil
}

// refusedByPDB returns a terminalError if the Eviction API would refuse the pod as things stand. A
// PDB whose status is out of date is given the eviction time to catch up.
func (p evictablePod) refusedByPDB() error {
	if len(p.pdbs) == 0 || p.pod.Status.Phase == corev1.PodPending {
		return nil
	}
	if len(p.pdbs) > 1 {
		return terminalErrorf("pod %s cannot be evicted, as the disruption budgets %s and %s both cover it",
			nameOf(p.pod), p.pdbs[0].Name, p.pdbs[1].Name)
	}
	pdb := trim.Budget(p.pdbs[0])
	undisrupted := pdb.GetDesiredHealthy() > 0 && pdb.GetCurrentHealthy() >= pdb.GetDesiredHealthy()
	costsNothing := !p.trimmed.GetReady() && (pdb.GetAlwaysAllowUnhealthy() || undisrupted)
	if costsNothing || pdb.GetStale() || pdb.GetDisruptionsAllowed() > 0 {
		return nil
	}
	return terminalErrorf("the disruption budget %s allows no eviction of pod %s", pdb.GetName(), nameOf(p.pod))
}
