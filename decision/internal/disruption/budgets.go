package disruption

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/selector"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// pdbs foresees what the Eviction API would answer, with the disruptions shared by the round.
type pdbs struct {
	byNamespace map[string]*selector.Set[*pdb]
	byClass     map[*index.ReplicaGroup][]*pdb
}

type pdb struct {
	*pb.Budget
	spent int32
}

func (b *pdb) String() string { return b.GetNamespace() + "/" + b.GetName() }

func newPDBs(f *clusterstate.State) *pdbs {
	b := &pdbs{byNamespace: map[string]*selector.Set[*pdb]{}, byClass: map[*index.ReplicaGroup][]*pdb{}}
	for key, message := range f.Index.PDBs {
		if b.byNamespace[key.Namespace] == nil {
			b.byNamespace[key.Namespace] = new(selector.Set[*pdb])
		}
		b.byNamespace[key.Namespace].Add(message.GetSelector(), &pdb{Budget: message})
	}
	for _, node := range f.Nodes {
		if node.Removal.GetPhase() == pb.RemovalPhase_REMOVAL_PHASE_DRAINING || node.Removal == nil && node.State == clusterstate.Removing {
			b.spend(slices.DeleteFunc(slices.Clone(node.Pods), func(pod *index.Pod) bool { return pod.Replicas.ComesWithNode() }), 1)
		}
	}
	return b
}

func (b *pdbs) covering(pod *index.Pod) []*pdb {
	set := b.byNamespace[pod.Replicas.Namespace]
	if set == nil {
		return nil
	}
	found, known := b.byClass[pod.Replicas]
	if !known {
		found = set.Matching(pod.Replicas.Labels)
		slices.SortFunc(found, func(x, y *pdb) int { return cmp.Compare(x.GetName(), y.GetName()) })
		b.byClass[pod.Replicas] = found
	}
	return found
}

// charged returns the budgets that the pod's eviction is checked against.
func (b *pdbs) charged(pod *index.Pod) []*pdb {
	if pod.Phase == pb.PodPhase_POD_PHASE_PENDING || pod.Deleted != 0 {
		return nil
	}
	covering := b.covering(pod)
	if len(covering) == 1 && !pod.Ready {
		only := covering[0]
		if only.GetAlwaysAllowUnhealthy() || only.GetDesiredHealthy() > 0 && only.GetCurrentHealthy() >= only.GetDesiredHealthy() {
			return nil
		}
	}
	return covering
}

// refusal says why the pods could not all be evicted now, or nothing.
func (b *pdbs) refusal(pods []*index.Pod) string {
	if len(b.byNamespace) == 0 {
		return ""
	}
	wanted := map[*pdb]int32{}
	for _, pod := range slices.SortedFunc(slices.Values(pods), index.OldestFirst) {
		charged := b.charged(pod)
		if len(charged) == 0 {
			continue
		}
		one := charged[0]
		wanted[one]++
		switch left := one.GetDisruptionsAllowed() - one.spent; {
		case len(charged) > 1:
			return fmt.Sprintf("pod %s is under both %s and %s, and the Eviction API refuses a pod with two budgets", pod.Key(), one, charged[1])
		case one.GetStale():
			return fmt.Sprintf("budget %s, which covers pod %s, has not been worked out since it changed", one, pod.Key())
		case wanted[one] > left:
			return fmt.Sprintf("budget %s allows %d more disruptions, and pod %s would be number %d", one, max(left, 0), pod.Key(), wanted[one])
		}
	}
	return ""
}

// spend charges the pods' evictions or, with -1, takes that back.
func (b *pdbs) spend(pods []*index.Pod, sign int32) {
	if len(b.byNamespace) == 0 {
		return
	}
	for _, pod := range pods {
		for _, one := range b.charged(pod) {
			one.spent += sign
		}
	}
}
