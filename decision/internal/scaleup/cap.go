package scaleup

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/order"
)

// capPatience is how long a pod may be left to later rounds for the sake of a cheaper mix.
const capPatience = time.Minute

// capped reports whether the group's new nodes count toward --max-nodes-per-scaleup. Those of a group in dry
// run beside live ones do not: they never come, and would take the cap in every round.
func (p *Packer) capped(s *stock) bool { return !s.DryRun || !p.state.Live || p.state.Settings.DryRun }

// seniority ranks the equivalence groups whose pods have waited long and need the nodes bought since the start.
// The oldest is alone in the highest rank, so no stream of newer pods can keep one waiting. Ranks then widen,
// since pods that are packed together pack better.
func (p *Packer) seniority(start checkpoint) map[*equivalenceGroup]int {
	if !p.state.Live {
		return nil
	}
	counted, since := make([]bool, len(p.Model.Nodes)), map[*equivalenceGroup]int64{}
	for _, node := range p.bought[start.bought:] {
		counted[node.ID] = p.capped(node.option.stock) && node.option.CanCall()
	}
	latest := p.state.Now.Add(-capPatience).Unix()
	for _, placed := range slices.Backward(p.placed[start.placed:]) {
		if counted[placed.node.ID] && placed.pod.Created <= latest {
			since[placed.podGroup] = placed.pod.Created
		}
	}
	times, ranks := slices.SortedFunc(maps.Values(since), cmp.Compare), map[*equivalenceGroup]int{}
	for eg, created := range since {
		older, _ := slices.BinarySearch(times, created)
		ranks[eg] = bits.UintSize - (bits.Len(uint(older))+2)/3
	}
	return ranks
}

// cutToCap leaves the nodes beyond --max-nodes-per-scaleup, and their pods, to the next round. The
// packing is made without that cap, so that it does not change what is cheapest.
func (p *Packer) cutToCap() {
	if p.cut = p.Totals.LeftInRound() < 0; !p.cut {
		return
	}
	cutNodes := make([]bool, len(p.Model.Nodes))
	for len(p.bought) > 0 && p.Totals.LeftInRound() < 0 {
		node := p.bought[len(p.bought)-1]
		cutNodes[node.ID], p.bought = true, p.bought[:len(p.bought)-1]
		p.count(node.option, -1)
	}
	p.unplace(func(placed placement) bool { return cutNodes[placed.node.ID] })
}

// unplace takes the chosen pods off their nodes.
func (p *Packer) unplace(chosen func(placement) bool) {
	off := map[*index.Pod]bool{}
	p.placed = slices.DeleteFunc(p.placed, func(placed placement) bool {
		if chosen(placed) {
			p.Model.RemovePod(p.Model.Needs(placed.pod), placed.node)
			off[placed.pod] = true
		}
		return off[placed.pod]
	})
	for _, eg := range p.podGroups {
		placed := eg.pods[:eg.next]
		slices.SortStableFunc(placed, func(a, b *index.Pod) int { return order.TrueFirst(!off[a], !off[b]) })
		if first := slices.IndexFunc(placed, func(pod *index.Pod) bool { return off[pod] }); first >= 0 {
			eg.next = first
		}
	}
}
