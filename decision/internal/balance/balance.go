// Package balance says which node groups are similar, and so are kept at the same size.
package balance

import (
	"math"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
)

// Sets finds each group's similar groups when first asked.
type Sets struct {
	state    *clusterstate.State
	model    *clusterstate.Model
	siblings map[*clusterstate.Group][]*clusterstate.Group
	// looks are by group ID, and families by what their groups must all have. Both are nil until asked for.
	looks    [][views]*look
	families [views]map[string][]*clusterstate.Group
}

// Of returns the similar sets of a cluster.
func Of(s *clusterstate.State, m *clusterstate.Model) *Sets {
	return &Sets{state: s, model: m, siblings: map[*clusterstate.Group][]*clusterstate.Group{}}
}

// Siblings returns the group and those that are balanced with it, in order of name.
func (s *Sets) Siblings(g *clusterstate.Group) []*clusterstate.Group {
	if s.siblings[g] != nil {
		return s.siblings[g]
	}
	siblings := []*clusterstate.Group{g}
	if s.state.Settings.BalanceSimilarNodeGroups {
		s.lookAtAll()
		for view, own := range s.looks[g.ID] {
			if own == nil {
				continue
			}
			for _, other := range s.families[view][own.family] {
				if other != g && s.viewOf(g, other) == view && s.compare(g, other, nil) {
					siblings = append(siblings, other)
				}
			}
		}
		slices.SortFunc(siblings, func(a, b *clusterstate.Group) int { return a.ID - b.ID })
	}
	s.siblings[g] = siblings
	return siblings
}

// Differences puts in words each way in which two groups are not similar.
func (s *Sets) Differences(a, b *clusterstate.Group) (found []string) {
	s.lookAtAll()
	s.compare(a, b, &found)
	return found
}

// AboutSamePrice reports whether two costs differ by no more than the allowed share of the larger.
func (s *Sets) AboutSamePrice(a, b float64) bool {
	const rounding = 1e-9
	return math.Abs(a-b) <= (s.state.Settings.MaxPriceDifferenceRatio+rounding)*max(a, b)
}
