package disruption

import (
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
)

// vanishedAfter is how long a node must have been unready before a listing without its instance
// is believed.
const vanishedAfter = 2 * time.Minute

// Vanished proposes the dead nodes whose instance is gone, by a listing that adds up without it.
func Vanished(s *clusterstate.State) (proposals []Proposal) {
	for _, node := range s.Nodes {
		if node.Group != nil || node.Node.GetReady() || node.Node.GetDeleting() || node.RemovalReason() != "" {
			continue
		}
		if g := s.Owner(node); g == nil || !g.Accounted() {
			continue
		}
		due := time.Unix(node.Node.GetReadyChangedUnix(), 0).Add(vanishedAfter)
		s.WakeAt(due)
		if s.Reached(due) {
			proposals = append(proposals, Proposal{Node: node, Reason: reasons.Vanished})
		}
	}
	return proposals
}
