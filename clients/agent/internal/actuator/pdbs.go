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
	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	"github.com/plimsoll-dev/plimsoll/internal/kube/trim"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// pdbFinder reads each namespace's disruption budgets live, once.
type pdbFinder struct {
	client      kubernetes.Interface
	byNamespace map[string][]policyv1.PodDisruptionBudget
}

func (f *pdbFinder) covering(ctx context.Context, pod *corev1.Pod) ([]*pb.Budget, error) {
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
	var covering []*pb.Budget
	for i := range all {
		// The Eviction API too passes over a PDB whose selector is not valid.
		if selector, err := metav1.LabelSelectorAsSelector(all[i].Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			covering = append(covering, trim.Budget(&all[i]))
		}
	}
	return covering, nil
}

// refusedByPDB returns a terminalError if the Eviction API would refuse the pod as things stand. A
// PDB whose status is out of date is given the eviction time to catch up.
func (p evictablePod) refusedByPDB() error {
	switch charged := drainrules.Charged(p.pdbs, p.trimmed.GetPhase(), p.trimmed.GetReady()); {
	case len(charged) > 1:
		return terminalErrorf("pod %s cannot be evicted, as the disruption budgets %s and %s both cover it",
			nameOf(p.pod), charged[0].GetName(), charged[1].GetName())
	case len(charged) == 0, charged[0].GetStale(), charged[0].GetDisruptionsAllowed() > 0:
		return nil
	default:
		return terminalErrorf("the disruption budget %s allows no eviction of pod %s", charged[0].GetName(), nameOf(p.pod))
	}
}
