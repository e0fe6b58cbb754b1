package actuator

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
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
	byNamespace map[string][]livePDB
}

// livePDB has its selector parsed once, however many pods it is tried on.
type livePDB struct {
	selector labels.Selector
	trimmed  *pb.Budget
}

func (f *pdbFinder) covering(ctx context.Context, pod *corev1.Pod) ([]*pb.Budget, error) {
	all, known := f.byNamespace[pod.Namespace]
	if !known {
		ctx, cancel := pace.Call(ctx)
		defer cancel()
		list, err := f.client.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing the disruption budgets of namespace %s: %w", pod.Namespace, err)
		}
		for i := range list.Items {
			// The Eviction API too passes over a PDB whose selector is not valid.
			if selector, err := metav1.LabelSelectorAsSelector(list.Items[i].Spec.Selector); err == nil {
				all = append(all, livePDB{selector, trim.Budget(&list.Items[i])})
			}
		}
		if f.byNamespace == nil {
			f.byNamespace = map[string][]livePDB{}
		}
		f.byNamespace[pod.Namespace] = all
	}
	var covering []*pb.Budget
	for _, pdb := range all {
		if pdb.selector.Matches(labels.Set(pod.Labels)) {
			covering = append(covering, pdb.trimmed)
		}
	}
	return covering, nil
}

// charged returns the PDBs that the pod's eviction is checked against.
func (p evictablePod) charged() []*pb.Budget {
	return drainrules.Charged(p.pdbs, p.trimmed.GetPhase(), p.trimmed.GetReady())
}

// mayBegin reports whether every PDB lets a first pod go. It is better to evict none than some of
// the pods of a node that will then stay. The error is a terminalError, if waiting will not help.
// A PDB whose status is out of date is given the eviction time to catch up.
func (live *liveNode) mayBegin(judge drainrules.Drain, removal *pb.Removal) (may bool, err error) {
	may = true
	for _, p := range live.evictable {
		switch charged := p.charged(); {
		case len(charged) > 1:
			return false, terminalErrorf("pod %s cannot be evicted, as the disruption budgets %s and %s both cover it",
				nameOf(p.pod), charged[0].GetName(), charged[1].GetName())
		case len(charged) == 0, charged[0].GetStale(), charged[0].GetDisruptionsAllowed() > 0:
		case judge.AwaitsRecovery(removal, charged[0]):
			may = false
		default:
			return false, terminalErrorf("the disruption budget %s allows no eviction of pod %s", charged[0].GetName(), nameOf(p.pod))
		}
	}
	return may, nil
}
