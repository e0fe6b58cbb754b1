package clusterstate

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	// clockSkew is how far a provider's clock may lag, so how long past not_after a call may land.
	clockSkew = 5 * time.Second
	// lapsesToBackOff allows one call to expire for an outage, but not one after another.
	lapsesToBackOff = 2
)

func (f *State) expired(call *pb.Call) bool {
	return f.Reached(call.GetNotAfter().AsTime().Add(clockSkew))
}

// settleCall closes the group's call once a listing shows its effect or it has expired, and
// returns how many nodes it added to the target.
func (f *State) settleCall(g *Group) (grown int) {
	record, call := g.Record, g.Record.GetCall()
	record.RecentGrowths = slices.DeleteFunc(record.RecentGrowths, f.expired)
	if backoff := record.GetBackoff(); backoff != nil && !f.BackedOff(g) && !f.Within(f.Settings.NodeGroupBackoffResetTimeout, backoff.GetFailed()) {
		record.Backoff = nil
	}
	if call == nil {
		return 0
	}
	growth, count := call.GetKind() == pb.CallKind_CALL_KIND_GROW, int(call.GetTo()-call.GetFrom())
	if g.shows(call) {
		record.Call, record.LapsedCalls = nil, 0
		if !growth {
			return 0
		}
		record.LastAdd, record.RecentGrowths = f.Stamp(), append(record.RecentGrowths, call)
		f.Events = append(f.Events, &pb.Event{
			Kind: pb.EventKind_EVENT_KIND_SCALED_UP, Group: g.Name, Count: int32(count),
			Message: fmt.Sprintf("group %s grew from %d to %d", g.Name, call.GetFrom(), call.GetTo()),
		})
		return count
	}
	if refusal := g.refusal; refusal != nil && refusal.GetCallId() == call.GetId() && !call.GetRefused() {
		call.Refused = true
		switch {
		case growth && refusal.GetStale():
			f.lapse(g, count)
		case growth:
			f.failGrowth(g, pb.EventKind_EVENT_KIND_SCALE_UP_FAILED, count, refusal.GetCode(), refusal.GetMessage())
		case !refusal.GetStale():
			f.Warn("the provider refused to shrink group %s: %.*s", g.Name, maxMessage, refusal.GetMessage())
			record.LastFailure = f.Stamp()
		}
	}
	if f.expired(call) {
		if record.Call = nil; call.GetRefused() {
			g.refusedDeletions = call.GetInstances()
		} else if growth {
			f.lapse(g, count)
		}
	}
	return 0
}

// lapse counts a growth that had no effect, though the provider reported no failure.
func (f *State) lapse(g *Group, count int) {
	if g.Record.LapsedCalls++; g.Record.GetLapsedCalls() >= lapsesToBackOff {
		f.failGrowth(g, pb.EventKind_EVENT_KIND_SCALE_UP_FAILED, count, "apiCallError", "its resizes keep having no effect")
	}
}

func (g *Group) shows(call *pb.Call) bool {
	switch call.GetKind() {
	case pb.CallKind_CALL_KIND_GROW:
		return g.Listing.GetTargetSize() >= call.GetTo()
	case pb.CallKind_CALL_KIND_CANCEL_GROWTH:
		return g.Listing.GetTargetSize() <= call.GetTo()
	default:
		return !slices.ContainsFunc(call.GetInstances(), func(i *pb.CallInstance) bool { return live(g.instances[i.GetName()]) })
	}
}

// CanCall reports whether a growth decided now would be sent now.
func (g *Group) CanCall() bool { return g.Record.GetCall() == nil && g.Unavailable == "" && !g.DryRun }

// Buy adds nodes to the growth that this round asks of a group that can be called.
func (f *State) Buy(g *Group, nodes int) {
	g.buying += nodes
	g.Record.LastAdd = f.Stamp()
}

// Finish puts the round's provider calls in the ledger, one a group at most, and returns it.
func (f *State) Finish() *pb.Ledger {
	for _, g := range f.Groups {
		if g.CanCall() {
			f.call(g)
		}
		if g.Record.Expected = nil; g.Record.GetLearned() == nil && g.Upcoming+g.LongUnregistered+g.buying > 0 {
			g.Record.Expected = g.Template
		}
	}
	if f.Ledger.DrainRules = nil; len(f.Ledger.GetRemovals()) > 0 {
		f.Ledger.DrainRules = f.DrainRules()
	}
	return f.Ledger
}

func (f *State) call(g *Group) {
	target := g.Listing.GetTargetSize()
	call := &pb.Call{Kind: pb.CallKind_CALL_KIND_GROW, From: target, To: target + int32(g.buying)}
	if g.buying == 0 {
		if call = f.deletion(g); call == nil {
			call = f.cancellation(g)
		}
	}
	if call == nil {
		return
	}
	identity := fmt.Sprint(f.Ledger.GetId(), f.Ledger.GetEpoch(), f.Ledger.GetRevision(), g.Name, f.Now.UnixNano())
	call.Id = fmt.Sprintf("%016x", ledger.Hash(identity))
	call.NotAfter = timestamppb.New(f.Now.Add(f.Settings.ProviderCallValidity))
	g.Record.Call = call
	f.expired(call) // for its wake-up
}

// spare is how far the target may be lowered now.
func (g *Group) spare() int {
	floor := g.Listing.GetMinSize()
	for _, growth := range g.Record.GetRecentGrowths() {
		floor = max(floor, growth.GetFrom()+1)
	}
	return max(int(g.Listing.GetTargetSize()-floor), 0)
}

func (f *State) deletion(g *Group) *pb.Call {
	var instances []*pb.CallInstance
	spare := g.spare()
	for _, removal := range f.Ledger.GetRemovals() {
		drained := removal.GetPhase() == pb.RemovalPhase_REMOVAL_PHASE_DRAINED || removal.GetPhase() == pb.RemovalPhase_REMOVAL_PHASE_DELETING
		if drained && removal.GetGroup() == g.Name && live(g.instances[removal.GetInstance()]) && len(instances) < spare {
			removal.Phase, g.Record.LastDelete = pb.RemovalPhase_REMOVAL_PHASE_DELETING, f.Stamp()
			instances = append(instances, &pb.CallInstance{Name: removal.GetInstance(), ProviderId: removal.GetProviderId()})
		}
	}
	if doomed := g.toDelete[:min(len(g.toDelete), max(spare-g.leaving, 0), maxDeletions)]; len(doomed) > 0 && !f.justRefused(g) {
		for _, instance := range doomed {
			instances = append(instances, &pb.CallInstance{Name: instance.GetName(), ProviderId: instance.GetProviderId()})
		}
		f.Events = append(f.Events, &pb.Event{
			Kind: pb.EventKind_EVENT_KIND_UNREGISTERED_DELETED, Group: g.Name, Count: int32(len(doomed)),
			Message: fmt.Sprintf("deleting %d instances of group %s that never registered", len(doomed), g.Name),
		})
	}
	if len(instances) == 0 {
		return nil
	}
	return &pb.Call{Kind: pb.CallKind_CALL_KIND_DELETE_INSTANCES, Instances: instances}
}

// maxDeletions bounds the unregistered instances in one call, and so the ledger's size.
const maxDeletions = 200

// justRefused spaces out the attempts to clean up after a growth that the provider will not undo.
func (f *State) justRefused(g *Group) bool {
	return f.Within(f.Settings.ScaleDownDelayAfterFailure, g.Record.GetLastFailure())
}

func (f *State) cancellation(g *Group) *pb.Call {
	failed := 0
	for _, slots := range g.Record.GetSlots() {
		if slots.GetFailed() {
			failed += int(slots.GetCount())
		}
	}
	if failed = min(failed, g.spare()-g.leaving); failed <= 0 || !g.Provider.GetCapabilities().GetCancelGrowth() || f.justRefused(g) {
		return nil
	}
	target := g.Listing.GetTargetSize()
	return &pb.Call{Kind: pb.CallKind_CALL_KIND_CANCEL_GROWTH, From: target, To: target - int32(failed)}
}
