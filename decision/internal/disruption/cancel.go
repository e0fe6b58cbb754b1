package disruption

import (
	"sync"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/scaleup"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// NeededAgain returns the draining nodes that a pod with no other place is on or could use, and
// whose drains may be cancelled.
func NeededAgain(s *clusterstate.State, packed *scaleup.Packer) (nodes []*clusterstate.Node) {
	// An atomic request may yet be withdrawn, and a drain that is cancelled stays so.
	model, unplaced := packed.Model, sync.OnceValue(packed.UnplacedAlone)
	served := map[*index.Pod]bool{}
	for _, node := range s.Nodes {
		if !undoable(node) {
			continue
		}
		room, before := model.Vector(node.Node.GetAllocatable()), len(served)
		for _, pod := range node.Pods {
			if pod.Deleted == 0 {
				room.Add(model.Needs(pod).Request, -1)
			}
		}
		template := model.Templates[node.Group.ID]
		open := template != nil && !node.Node.GetUnschedulable()
		for _, pod := range unplaced() {
			switch needs := model.Needs(pod); {
			case served[pod]:
			case pod.Host == node.Host:
				served[pod] = true
			case open && room.Holds(needs.Request) && model.CheckNew(needs, template) == fit.Fits:
				served[pod] = true
				room.Add(needs.Request, -1)
			}
		}
		if len(served) > before {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// undoable leaves out a node with one of Escalator's taints, which would keep pods off it anyway.
func undoable(node *clusterstate.Node) bool {
	return node.RemovalPhase() == pb.RemovalPhase_REMOVAL_PHASE_DRAINING && node.RemovalReason().Traits().Undoable && node.Group != nil &&
		node.Taint(keys.EscalatorTaint) == nil && node.Taint(keys.EscalatorForceTaint) == nil
}
