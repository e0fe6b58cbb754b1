package server

import (
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	// listBytes is the room of each list that grows with pods or nodes. Together with an ordinary
	// ledger, they stay well under the 4 MiB that a gRPC client accepts by default.
	listBytes = 256 << 10
	// entryBytes is the most that a list spends on an entry's tag and length.
	entryBytes = 4
)

// shorten cuts a streamed plan's long lists. Its status has the full counts.
func shorten(plan *pb.Plan) {
	if kept := cut(plan.GetPlacements(), messageSize); len(kept) < len(plan.GetPlacements()) {
		// The pods that cause a purchase matter most: the agent tells them so in an event.
		bought := slices.DeleteFunc(slices.Clone(plan.GetPlacements()), func(p *pb.Placement) bool { return p.GetNewInGroup() == "" })
		others := slices.DeleteFunc(slices.Clone(kept), func(p *pb.Placement) bool { return p.GetNewInGroup() != "" })
		plan.Placements = cut(append(bought, others...), messageSize)
	}
	plan.UnhelpedPods = cut(plan.GetUnhelpedPods(), messageSize)
	plan.KeptNodes = cut(plan.GetKeptNodes(), messageSize)
	plan.SetAside = cut(plan.GetSetAside(), messageSize)
	plan.Warnings = cut(plan.GetWarnings(), func(warning string) int { return len(warning) })
}

func messageSize[M proto.Message](m M) int { return proto.Size(m) }

func cut[T any](list []T, size func(T) int) []T {
	room := listBytes
	for i, entry := range list {
		room -= size(entry) + entryBytes
		if room < 0 {
			return list[:i]
		}
	}
	return list
}
