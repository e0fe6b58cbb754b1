package replay

import (
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

const (
	noSchedule       = "NoSchedule"
	preferNoSchedule = "PreferNoSchedule"
)

// playAgent makes the nodes match a ledger that has just been committed.
func (w *world) playAgent() {
	unneeded := map[string]bool{}
	for _, node := range w.ledger.GetUnneeded() {
		unneeded[node.GetNode()] = !node.GetDryRun()
	}
	phases := map[string]pb.RemovalPhase{}
	for _, removal := range w.ledger.GetRemovals() {
		phases[removal.GetNode()] = removal.GetPhase()
	}
	for _, change := range w.ledger.GetTaintChanges() {
		if m := w.byName[change.GetNode()]; m != nil {
			w.setTaint(m, keys.EscalatorTaint, change.GetEffect(), change.GetAdd())
		}
	}
	for _, m := range slices.Clone(w.nodes) {
		phase, removing := phases[m.name]
		w.setTaint(m, keys.DeletionCandidateTaint, preferNoSchedule, unneeded[m.name])
		w.setTaint(m, keys.ToBeDeletedTaint, noSchedule, removing && phase != pb.RemovalPhase_REMOVAL_PHASE_FAILED)
		switch {
		case phase == pb.RemovalPhase_REMOVAL_PHASE_DRAINING && !m.draining:
			m.draining = true
			w.at(w.now+w.ledger.GetDrainRules().GetNodeDeleteDelayAfterTaint().AsDuration(), func() { w.drain(m) })
		case phase == pb.RemovalPhase_REMOVAL_PHASE_GONE:
			delete(w.byName, m.name)
			w.nodes = slices.DeleteFunc(w.nodes, func(other *machine) bool { return other == m })
			w.nodeChanged(m)
		}
	}
}

func (w *world) setTaint(m *machine, key, effect string, wanted bool) {
	switch i := slices.IndexFunc(m.taints, func(t *providerv1.Taint) bool { return t.GetKey() == key }); {
	case wanted && i < 0:
		m.taints = append(m.taints, &providerv1.Taint{Key: key, Effect: effect, Value: strconv.FormatInt(w.clock().Unix(), 10)})
		w.nodeChanged(m)
	case !wanted && i >= 0:
		m.taints = slices.Delete(m.taints, i, i+1)
		w.nodeChanged(m)
	}
}

// drain evicts a node's pods, unless the removal has been called off.
func (w *world) drain(m *machine) {
	m.draining = false
	i := slices.IndexFunc(w.ledger.GetRemovals(), func(r *pb.Removal) bool {
		return r.GetNode() == m.name && r.GetPhase() == pb.RemovalPhase_REMOVAL_PHASE_DRAINING
	})
	if i < 0 {
		return
	}
	next := proto.CloneOf(w.ledger)
	removal := next.GetRemovals()[i]
	if slices.ContainsFunc(m.pods, func(p *pod) bool { return p.job.Pinned || removal.GetEmpty() }) {
		removal.Phase, removal.Failure = pb.RemovalPhase_REMOVAL_PHASE_FAILED, "the node has a pod that may not be evicted"
	} else {
		removal.Phase = pb.RemovalPhase_REMOVAL_PHASE_DRAINED
		for _, p := range slices.Clone(m.pods) {
			w.evict(p)
		}
	}
	w.commit(next)
	w.playAgent()
	w.decideAt(w.now)
}
