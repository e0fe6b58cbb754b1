package fit

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
)

// Sought returns the replica groups whose pods would meet the pod's required affinity. Its own is
// left out once any such pod has a node, since the place of the rest is then given.
func (s *Sim) Sought(needs *Needs) []*index.ReplicaGroup {
	own, terms := needs.replicas.source, needs.replicas.spec.constraints.GetAffinity()
	if len(terms) == 0 {
		return nil
	}
	anchored := len(s.neighboursOf(needs.replicas).affinity[0].counts) > 0
	return slices.DeleteFunc(s.matching(own.Namespace, terms...), func(other *index.ReplicaGroup) bool { return other == own && anchored })
}
