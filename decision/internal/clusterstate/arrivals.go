package clusterstate

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// trackInstances follows each machine from a slot in the target, to an instance, to a node.
// grown is how many slots a growth of the ledger's has just added.
func (f *State) trackInstances(g *Group, grown int) {
	record := g.Record
	if grown > 0 {
		record.Slots = append(record.Slots, &pb.Slots{Count: int32(grown), Since: f.Stamp(), Bought: true})
	}
	known := map[uint64]*pb.Arrival{}
	for _, arrival := range record.GetArrivals() {
		known[arrival.GetInstance()] = arrival
	}
	members := make([]uint64, 0, len(g.Nodes))
	filled := len(g.unregistered)
	for _, node := range g.Nodes {
		members = append(members, node.ProviderIDHash)
		if live(node.Instance) {
			filled++
			if !g.wasMember(node.ProviderIDHash) && known[ledger.Hash(node.Instance.GetName())] == nil {
				g.fillSlot()
			}
		}
	}
	for _, node := range f.Nodes {
		if node.Group == nil && g.wasMember(node.ProviderIDHash) {
			members = append(members, node.ProviderIDHash)
		}
	}
	record.Arrivals = nil
	for _, instance := range g.unregistered {
		name, id := ledger.Hash(instance.GetName()), ledger.Hash(instance.GetProviderId())
		arrival := known[name]
		switch {
		case instance.GetProviderId() != "" && g.wasMember(id):
			// It was a node once, so it is not on its way, and it may still hold somebody's data.
			members = append(members, id)
			arrival = &pb.Arrival{Instance: name, Since: cmp.Or(arrival.GetSince(), f.Stamp()), Failed: true}
		case arrival == nil:
			slot := g.fillSlot()
			arrival = &pb.Arrival{Instance: name, Since: f.Stamp(), Bought: slot.GetBought()}
			if slot != nil && !slot.GetFailed() {
				arrival.Since = slot.GetSince()
			}
		}
		record.Arrivals = append(record.Arrivals, arrival)
	}
	slices.Sort(members)
	record.Members = members
	f.resizeSlots(g, max(g.Target-filled, 0))
	f.failSlots(g)
	f.failArrivals(g)
	slices.SortFunc(record.Arrivals, func(a, b *pb.Arrival) int { return cmp.Compare(a.GetInstance(), b.GetInstance()) })
}

// fillSlot takes one from the oldest slots that have not failed, or else from those that have.
func (g *Group) fillSlot() *pb.Slots {
	for _, failed := range []bool{false, true} {
		for _, slots := range g.Record.GetSlots() {
			if slots.GetCount() > 0 && slots.GetFailed() == failed {
				slots.Count--
				return slots
			}
		}
	}
	return nil
}

func (f *State) resizeSlots(g *Group, unfilled int) {
	record, excess := g.Record, int32(-unfilled)
	for _, slots := range record.GetSlots() {
		excess += slots.GetCount()
	}
	if excess < 0 {
		record.Slots = append(record.Slots, &pb.Slots{Count: -excess, Since: f.Stamp()})
	}
	for _, failed := range []bool{true, false} {
		for _, slots := range record.GetSlots() {
			if taken := min(excess, slots.GetCount()); taken > 0 && slots.GetFailed() == failed {
				slots.Count, excess = slots.GetCount()-taken, excess-taken
			}
		}
	}
	record.Slots = slices.DeleteFunc(record.Slots, func(slots *pb.Slots) bool { return slots.GetCount() <= 0 })
}

func (f *State) failSlots(g *Group) {
	failed := 0
	for _, slots := range g.Record.GetSlots() {
		if !slots.GetFailed() && (g.Listing.GetGrowthFailure() != nil || !f.Within(g.ProvisionTime, slots.GetSince())) {
			slots.Failed = true
			failed += int(slots.GetCount())
		}
	}
	f.failMachines(g, failed, g.Listing.GetGrowthFailure())
}

// failArrivals needs the record's arrivals in the order of g.nodeless.
func (f *State) failArrivals(g *Group) {
	var failure *providerv1.Failure
	var failed, kept int
	doubt := sync.OnceValue(func() string { return f.matchingDoubt(g) })
	for i, instance := range g.unregistered {
		arrival := g.Record.GetArrivals()[i]
		if !arrival.GetFailed() && (instance.GetFailure() != nil || !f.Within(g.ProvisionTime, arrival.GetSince())) {
			arrival.Failed, failure = true, cmp.Or(failure, instance.GetFailure())
			failed++
		}
		neverRan := instance.GetFailure() != nil && instance.GetState() == providerv1.InstanceState_INSTANCE_STATE_CREATING
		switch {
		case !arrival.GetFailed() || f.beingRemoved(g, instance):
		case !arrival.GetBought():
			kept++
		case neverRan || doubt() == "":
			g.toDelete = append(g.toDelete, instance)
		default:
			f.Warn("group %s has instances that never registered, and they are not deleted while %s", g.Name, doubt())
		}
	}
	f.failMachines(g, failed, failure)
	if kept > 0 {
		f.Warn("group %s has %d instances with no node, which are not deleted since they once had one or were not bought by Plimsoll", g.Name, kept)
	}
}

func (f *State) beingRemoved(g *Group, instance *providerv1.Instance) bool {
	return slices.ContainsFunc(f.Ledger.GetRemovals(), func(r *pb.Removal) bool {
		return r.GetGroup() == g.Name && r.GetInstance() == instance.GetName()
	})
}

// matchingDoubt says why an instance that seems to have no node might have one after all.
func (f *State) matchingDoubt(g *Group) string {
	for _, node := range f.Nodes {
		if node.Group == nil && node.Node.GetProviderId() == "" {
			return "node " + node.Name + " has no providerID"
		}
	}
	if len(g.Nodes) == 0 {
		return "none of its running instances matches a node"
	}
	return ""
}

func (f *State) failMachines(g *Group, count int, failure *providerv1.Failure) {
	switch {
	case count == 0:
	case failure != nil:
		f.failGrowth(g, pb.EventKind_EVENT_KIND_SCALE_UP_FAILED, count, cmp.Or(failure.GetCode(), "cloudProviderError"), cmp.Or(failure.GetMessage(), failure.GetCode()))
	default:
		f.failGrowth(g, pb.EventKind_EVENT_KIND_SCALE_UP_TIMED_OUT, count, "timeout", fmt.Sprintf("%d nodes did not register within %s", count, g.ProvisionTime))
	}
}

// countUpcoming works from the record alone, so it holds while the provider is away.
func (g *Group) countUpcoming(f *State) {
	count := func(machines int, expected bool) {
		if expected {
			g.Upcoming += machines
		} else {
			g.LongUnregistered += machines
		}
	}
	for _, slots := range g.Record.GetSlots() {
		count(max(int(slots.GetCount()), 0), !slots.GetFailed() && f.Within(g.ProvisionTime, slots.GetSince()))
	}
	for _, arrival := range g.Record.GetArrivals() {
		count(1, !arrival.GetFailed() && f.Within(g.ProvisionTime, arrival.GetSince()))
	}
	if call := g.Record.GetCall(); call.GetKind() == pb.CallKind_CALL_KIND_GROW {
		count(max(int(call.GetTo())-int(call.GetFrom()), 0), !call.GetRefused() && f.Within(g.ProvisionTime, call.GetNotAfter()))
		if !call.GetRefused() {
			g.Target = max(g.Target, int(call.GetTo()))
		}
	}
}
