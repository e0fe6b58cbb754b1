package clusterstate

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// A slot is a place in a group's target that no node fills yet. Each has a number, which passes
// from the growth that asked for it to the instance that fills it, so that plans can name a machine
// in the same way from round to round.

// slotRange is slots with consecutive numbers.
type slotRange struct {
	first uint64
	count int
}

// takeSlots gives out so many numbers, and returns the first.
func (g *Group) takeSlots(count int32) uint64 {
	first := g.record.GetLastSlot() + 1
	g.record.LastSlot += uint64(max(count, 0))
	return first
}

// numberSlots numbers the machines that no growth did: those that somebody else asked for.
func (g *Group) numberSlots() {
	for _, arrival := range g.record.GetArrivals() {
		if arrival.GetSlot() == 0 && !arrival.GetFailed() {
			arrival.Slot = g.takeSlots(1)
		}
	}
	for _, slots := range g.record.GetSlots() {
		if slots.GetFirstSlot() == 0 {
			slots.FirstSlot = g.takeSlots(slots.GetCount())
		}
	}
}

// countUpcoming works from the record alone, so it holds while the provider is away.
func (s *State) countUpcoming(g *Group) {
	g.nextSlot = g.record.GetLastSlot() + 1
	count := func(first uint64, machines int, expected bool) {
		if expected {
			g.Upcoming += machines
			g.upcoming = append(g.upcoming, slotRange{first, machines})
		} else {
			g.LongUnregistered += machines
		}
	}
	for _, slots := range g.record.GetSlots() {
		count(slots.GetFirstSlot(), max(int(slots.GetCount()), 0), !slots.GetFailed() && s.within(g.ProvisionTime, slots.GetSince()))
	}
	for _, arrival := range g.record.GetArrivals() {
		count(arrival.GetSlot(), 1, !arrival.GetFailed() && s.within(g.ProvisionTime, arrival.GetSince()))
	}
	if call := g.record.GetCall(); call.GetKind() == pb.CallKind_CALL_KIND_GROW {
		first, machines := call.GetFirstSlot(), max(int(call.GetTo())-int(call.GetFrom()), 0)
		if first == 0 {
			// An earlier release made the call, and a call never changes. These are the numbers it will get.
			first, g.nextSlot = g.nextSlot, g.nextSlot+uint64(machines)
		}
		count(first, machines, !call.GetRefused() && s.within(g.ProvisionTime, call.GetNotAfter()))
		if !call.GetRefused() {
			g.Target = max(g.Target, int(call.GetTo()))
		}
	}
	slices.SortFunc(g.upcoming, func(a, b slotRange) int { return cmp.Compare(a.first, b.first) })
}

// upcomingSlots yields the ids of the upcoming machines' slots, oldest first.
func (g *Group) upcomingSlots() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, slots := range g.upcoming {
			for n := range slots.count {
				if !yield(g.slotID(slots.first + uint64(n))) {
					return
				}
			}
		}
	}
}

// NewSlot returns the id that the nth node of this round's growth gets, counting from 0.
func (g *Group) NewSlot(n int) string { return g.slotID(g.nextSlot + uint64(n)) }

func (g *Group) slotID(number uint64) string { return g.Name + "#" + strconv.FormatUint(number, 10) }
