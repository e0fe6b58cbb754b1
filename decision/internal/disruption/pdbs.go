package disruption

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/selector"
	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// pdbs foresees what the Eviction API would answer, with the disruptions shared by the round.
type pdbs struct {
	byNamespace map[string]*selector.Set[*pb.Budget]
	byReplicas  map[*index.ReplicaGroup][]*pb.Budget
	spent       map[*pb.Budget]int32
}

func nameOf(pdb *pb.Budget) string { return pdb.GetNamespace() + "/" + pdb.GetName() }

func newPDBs(s *clusterstate.State) *pdbs {
	b := &pdbs{
		byNamespace: map[string]*selector.Set[*pb.Budget]{}, byReplicas: map[*index.ReplicaGroup][]*pb.Budget{}, spent: map[*pb.Budget]int32{},
	}
	for key, pdb := range s.Index.PDBs {
		if b.byNamespace[key.Namespace] == nil {
			b.byNamespace[key.Namespace] = new(selector.Set[*pb.Budget])
		}
		b.byNamespace[key.Namespace].Add(pdb.GetSelector(), pdb)
	}
	for _, node := range s.Nodes {
		drainedByOthers := node.State == clusterstate.Removing && node.RemovalReason() == ""
		if drainedByOthers || node.RemovalPhase() == pb.RemovalPhase_REMOVAL_PHASE_DRAINING {
			b.spend(slices.DeleteFunc(slices.Clone(node.Pods), func(pod *index.Pod) bool { return pod.Replicas.ComesWithNode() }), 1)
		}
	}
	return b
}

func (b *pdbs) covering(pod *index.Pod) []*pb.Budget {
	set := b.byNamespace[pod.Replicas.Namespace]
	if set == nil {
		return nil
	}
	found, known := b.byReplicas[pod.Replicas]
	if !known {
		found = set.Matching(pod.Replicas.Labels)
		slices.SortFunc(found, func(x, y *pb.Budget) int { return cmp.Compare(x.GetName(), y.GetName()) })
		b.byReplicas[pod.Replicas] = found
	}
	return found
}

// charged returns the PDBs that the pod's eviction is checked against.
func (b *pdbs) charged(pod *index.Pod) []*pb.Budget {
	if pod.Deleted != 0 {
		return nil
	}
	return drainrules.Charged(b.covering(pod), pod.Phase, pod.Ready)
}

// refusal says why the pods could not all be evicted now, if they could not.
func (b *pdbs) refusal(pods []*index.Pod) reasons.Why {
	if len(b.byNamespace) == 0 {
		return reasons.Why{}
	}
	refuse := func(format string, args ...any) reasons.Why {
		return reasons.Because(reasons.BlockedByBudget, fmt.Sprintf(format, args...))
	}
	wanted := map[*pb.Budget]int32{}
	for _, pod := range slices.SortedFunc(slices.Values(pods), index.OldestFirst) {
		charged := b.charged(pod)
		if len(charged) == 0 {
			continue
		}
		one := charged[0]
		wanted[one]++
		switch left := one.GetDisruptionsAllowed() - b.spent[one]; {
		case len(charged) > 1:
			return refuse("pod %s is under both %s and %s, and the Eviction API refuses a pod with two budgets",
				pod.Key(), nameOf(one), nameOf(charged[1]))
		case one.GetStale():
			return refuse("budget %s, which covers pod %s, has not been worked out since it changed", nameOf(one), pod.Key())
		case wanted[one] > left:
			return refuse("budget %s allows %d more disruptions, and pod %s would be number %d", nameOf(one), max(left, 0), pod.Key(), wanted[one])
		}
	}
	return reasons.Why{}
}

// spend charges the pods' evictions or, with -1, takes that back.
func (b *pdbs) spend(pods []*index.Pod, sign int32) {
	if len(b.byNamespace) == 0 {
		return
	}
	for _, pod := range pods {
		for _, one := range b.charged(pod) {
			b.spent[one] += sign
		}
	}
}
