package server

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/contract/statusrows"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	// responseBytes is what a gRPC client accepts by default.
	responseBytes = 4 << 20
	// rowBytes is the room of the status's groups, and listBytes the most that any other list has.
	rowBytes, listBytes = 384 << 10, 256 << 10
	// otherBytes is more than a response takes beside its ledger and those lists.
	otherBytes = 36 << 10
	// entryBytes is the most that a list spends on an entry's tag and length.
	entryBytes = 4
	// heldBackRows is how many unused groups are listed for being held back, as all of a provider's may be.
	heldBackRows = 20
)

// shorten cuts every list of a streamed plan, so that it fits in one response with the round's ledger.
// Its status has the full sums.
func shorten(plan *pb.Plan, next *pb.Ledger) {
	shortenStatus(plan, next)
	var lists []protoreflect.FieldDescriptor
	message := plan.ProtoReflect()
	message.Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		if field.IsList() {
			lists = append(lists, field)
		}
		return true
	})
	// A ledger that is over the limit is never sent.
	left := responseBytes - min(proto.Size(next), ledger.Proposable.Bytes().Encoded) - rowBytes - otherBytes
	for _, field := range lists {
		room := min(listBytes, left/len(lists))
		if fitting(message.Get(field).List(), room) == message.Get(field).List().Len() {
			continue
		}
		if field.Name() == "placements" {
			plan.Placements = boughtFirst(plan.GetPlacements())
		}
		list := message.Mutable(field).List()
		kept := fitting(list, room)
		if plan.Omitted == nil {
			plan.Omitted = map[string]int32{}
		}
		plan.Omitted[string(field.Name())] = int32(list.Len() - kept)
		list.Truncate(kept)
	}
}

// boughtFirst puts first the pods that cause a purchase, since the agent tells them so in an event.
func boughtFirst(placements []*pb.Placement) []*pb.Placement {
	var bought, others []*pb.Placement
	for _, placement := range placements {
		if placement.GetNewInGroup() != "" {
			bought = append(bought, placement)
		} else {
			others = append(others, placement)
		}
	}
	return append(bought, others...)
}

// fitting counts the first entries of a list of messages or strings that the room holds.
func fitting(list protoreflect.List, room int) int {
	for i := range list.Len() {
		if message, is := list.Get(i).Interface().(protoreflect.Message); is {
			room -= proto.Size(message.Interface())
		} else {
			room -= len(list.Get(i).String())
		}
		if room -= entryBytes; room < 0 {
			return i
		}
	}
	return list.Len()
}

// shortenStatus leaves out the unused groups, and then those for which there is no room.
func shortenStatus(plan *pb.Plan, next *pb.Ledger) {
	named, recorded := map[string]bool{}, map[string]bool{}
	for _, up := range plan.GetScaleUps() {
		named[up.GetGroup()] = true
	}
	for _, event := range plan.GetEvents() {
		named[event.GetGroup()] = true
	}
	for _, record := range next.GetGroups() {
		recorded[record.GetName()] = true
	}
	status, heldBack := plan.GetStatus(), 0
	status.Groups = slices.DeleteFunc(status.Groups, func(g *pb.GroupStatus) bool {
		switch {
		case named[g.GetName()] || recorded[g.GetName()] || !statusrows.Empty(g):
			return false
		case g.GetUnavailable() != "" && heldBack < heldBackRows:
			heldBack++
			return false
		}
		status.UnusedGroups++
		return true
	})
	plan.Status = statusrows.Fit(status, named, rowBytes, func(g *pb.GroupStatus) int { return proto.Size(g) + entryBytes })
}
