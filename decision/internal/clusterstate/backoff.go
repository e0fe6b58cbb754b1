package clusterstate

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// ScaleUpBlocked says why the group may not grow at all, if it may not.
func (s *State) ScaleUpBlocked(g *Group) reasons.Why {
	switch backoff := g.record.GetBackoff(); {
	case s.Halted != "":
		return reasons.Because(reasons.ClusterUnhealthy, s.Halted)
	case g.Unavailable != "" || g.Unhealthy != "":
		return reasons.Because(reasons.GroupUnavailable, cmp.Or(g.Unavailable, g.Unhealthy))
	case s.BackedOff(g):
		until := backoff.GetUntil().AsTime().Format(time.RFC3339)
		return reasons.Because(reasons.GroupBackedOff, fmt.Sprintf("backed off until %s: %s", until, backoff.GetMessage()))
	}
	return reasons.Why{}
}

// BackedOff reports whether a failure still bars the group from growing.
func (s *State) BackedOff(g *Group) bool {
	backoff := g.record.GetBackoff()
	return backoff != nil && !s.Reached(backoff.GetUntil().AsTime())
}

// Backoff returns a copy of the group's last backoff, or nil.
func (g *Group) Backoff() *pb.Backoff { return proto.CloneOf(g.record.GetBackoff()) }

// forgetOldBackoff lets the next backoff start from the initial length again.
func (s *State) forgetOldBackoff(g *Group) {
	if !s.BackedOff(g) && !s.within(s.Settings.NodeGroupBackoffResetTimeout, g.record.GetBackoff().GetFailed()) {
		g.record.Backoff = nil
	}
}

// maxMessage keeps a provider's words from swelling the ledger.
const maxMessage = 500

// failGrowth backs the group off, for twice as long as the last time. Failures during a backoff do
// not lengthen it.
func (s *State) failGrowth(g *Group, kind pb.EventKind, count int, code, message string) {
	code, message = fmt.Sprintf("%.64s", code), fmt.Sprintf("%.*s", maxMessage, message)
	s.announce(&pb.Event{Kind: kind, Group: g.Name, Count: int32(count), Reason: code, Message: message})
	previous := g.record.GetBackoff()
	next := &pb.Backoff{Until: previous.GetUntil(), Length: previous.GetLength(), Failed: s.stamp(), Code: code, Message: message}
	if !s.BackedOff(g) {
		length := max(2*previous.GetLength().AsDuration(), s.Settings.InitialNodeGroupBackoffDuration)
		length = min(length, s.Settings.MaxNodeGroupBackoffDuration)
		next.Length, next.Until = durationpb.New(length), timestamppb.New(s.Now.Add(length))
	}
	g.record.Backoff = next
}
