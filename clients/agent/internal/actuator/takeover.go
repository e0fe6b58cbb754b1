package actuator

import (
	"time"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/guard"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// takeoverAfter is how long another install's taints may stay on a node that this one scales. One
// that runs lifts them as soon as the node leaves its selector, unless it is deleting the machine.
// One that was uninstalled never does.
const takeoverAfter = 10 * time.Minute

// foreignMark is another install's mark on one node.
type foreignMark struct{ uid, install string }

func markOf(node *pb.Node) foreignMark {
	return foreignMark{node.GetUid(), node.GetAnnotations()[keys.Tainted]}
}

// trackForeignMarks notes since when each has stood on a node that this install scales.
func (a *Actuator) trackForeignMarks(desired *desiredTaints, nodes map[string]*pb.Node) {
	seen := map[foreignMark]time.Time{}
	for _, node := range nodes {
		if desired.owner(node) != guard.OtherInstall || !desired.scales(node) {
			continue
		}
		mark := markOf(node)
		since, known := a.foreignSince[mark]
		if !known {
			since = time.Now()
			time.AfterFunc(takeoverAfter, a.wake.Raise)
		}
		seen[mark], desired.abandoned[mark] = since, time.Since(since) >= takeoverAfter
	}
	a.foreignSince = seen
}
