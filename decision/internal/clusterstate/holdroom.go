package clusterstate

import (
	"sort"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// New holds are made while those that there are take less than holdsFew, up to holdsShare. They may then
// grow to holdsMost before the newest are dropped. The gaps keep a ledger from going to and fro, and
// with holdsBelow, the fullest ledger that takes any, they stay under shedAbove.
const holdsFew, holdsShare, holdsMost, holdsBelow ledger.Share = 0.15, 0.2, 0.24, 0.5

func roomToHold(last *pb.Ledger) bool {
	return last.GetShedSteps() == 0 && ledger.Within(last, holdsBelow) && ledger.Within(&pb.Ledger{Steering: last.GetSteering()}, holdsFew)
}

// holdsThatFit counts how many of the holds, from the first on, the ledger has room for.
func holdsThatFit(holds []*Hold, anyNew bool) int {
	records := make([]*pb.Hold, len(holds))
	for i, h := range holds {
		records[i] = h.record
	}
	if recordsWithin(records, holdsShare) || !anyNew && recordsWithin(records, holdsMost) {
		return len(holds)
	}
	return sort.Search(len(holds), func(last int) bool { return !recordsWithin(records[:last+1], holdsShare) })
}

// RoomForHolds reports whether the ledger could take these new holds beside those that it has.
func (s *State) RoomForHolds(plans []HoldPlan) bool {
	var records []*pb.Hold
	for _, h := range s.Holds {
		records = append(records, h.record)
	}
	for number, plan := range plans {
		records = append(records, &pb.Hold{Number: uint32(number), Group: plan.Group.Name, Zone: plan.Zone, Places: plan.Places})
	}
	return recordsWithin(records, holdsShare)
}

func recordsWithin(records []*pb.Hold, share ledger.Share) bool {
	return ledger.Within(&pb.Ledger{Steering: &pb.Steering{Sets: []*pb.HoldSet{{Holds: records}}}}, share)
}
