package clusterstate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll-dev/plimsoll/internal/contract/simulated"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// holdBackAbsurdTargets comes before the listings are believed, so that the ledger keeps what it
// knew of such a group.
func (s *State) holdBackAbsurdTargets() {
	limit := simulated.Unbought(simulated.Nodes(len(s.Index.DaemonSets)))
	over, _ := s.beyond(limit, (*Group).unbought)
	for _, g := range over {
		g.holdBack(fmt.Sprintf("it lacks too many nodes for its target of %d: a cluster may await %d that Plimsoll did not buy", g.Target, limit))
	}
}

// boundUpcoming disbelieves the records that await more nodes than Plimsoll would have bought, and
// works out how many more it may buy.
func (s *State) boundUpcoming() {
	s.MaxUpcoming = simulated.Nodes(len(s.Index.DaemonSets))
	over, left := s.beyond(s.MaxUpcoming, func(g *Group) int { return g.Upcoming + g.LongUnregistered })
	for _, g := range over {
		g.Upcoming, g.LongUnregistered, g.upcoming = 0, 0, nil
		g.holdBack(fmt.Sprintf("the ledger awaits too many nodes of it: a cluster may await %d", s.MaxUpcoming))
	}
	s.MayBuy = left
}

func (g *Group) holdBack(why string) { g.Unavailable = cmp.Or(g.Unavailable, why) }

// beyond gives the groups their claims on a limit, the smallest first. It returns those for which
// that is not enough, and what is left.
func (s *State) beyond(limit int, claim func(*Group) int) (over []*Group, left int) {
	claims := make([]int, len(s.Groups))
	var claimants []*Group
	for _, g := range s.Groups {
		if claims[g.ID] = claim(g); claims[g.ID] > 0 {
			claimants = append(claimants, g)
		}
	}
	slices.SortStableFunc(claimants, func(a, b *Group) int { return cmp.Compare(claims[a.ID], claims[b.ID]) })
	for i, g := range claimants {
		if claims[g.ID] > limit {
			return claimants[i:], limit
		}
		limit -= claims[g.ID]
	}
	return nil, limit
}

// unbought counts the machines with no node that the listing claims, and no growth in the ledger explains.
func (g *Group) unbought() int {
	if g.Unavailable != "" {
		return 0
	}
	count := max(g.Target-len(g.Nodes), len(g.unregistered))
	for _, slots := range g.record.GetSlots() {
		if slots.GetBought() {
			count -= max(int(slots.GetCount()), 0)
		}
	}
	for _, arrival := range g.record.GetArrivals() {
		if arrival.GetBought() {
			count--
		}
	}
	if call := g.record.GetCall(); call.GetKind() == pb.CallKind_CALL_KIND_GROW {
		count -= max(int(call.GetTo())-int(call.GetFrom()), 0)
	}
	return count
}
