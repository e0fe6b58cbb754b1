package render

import (
	"fmt"
	"maps"
	"slices"
	"time"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Steering adds how well pods reach the nodes that were bought for them. The status is nil when steering is off.
func (p *Page) Steering(s *pb.SteeringStatus, now time.Time) {
	if s == nil {
		p.linef("", "Steering is off: the agent does not run with --steering, or there is no ledger to tell by.")
		return
	}
	steering := table{title: "Steering", style: bold}
	steering.add("Landed as planned", landed(s.GetPodsAsPlanned(), s.GetPlannedPods()))
	if s.GetLastPlannedPods() > 0 {
		steering.add("In the last purchase", landed(s.GetLastPodsAsPlanned(), s.GetLastPlannedPods()))
	}
	steering.add("Under way", "holds for "+counted(s.GetHolds(), "machine")+", with the taint on "+counted(s.GetHeldNodes(), "node")+" so far")
	for _, why := range slices.Sorted(maps.Keys(s.GetUnheld())) {
		steering.add("Not held", counted(s.GetUnheld()[why], "machine")+": "+why)
	}
	if s.GetFailure() != "" {
		steering.style = red
		steering.add("Keeps failing", s.GetFailure()+". Large purchases are made in waves")
	} else if s.GetLastFailure() != "" {
		steering.style = yellow
		steering.add("Last failed", s.GetLastFailure())
	}
	if until := s.GetPausedUntil(); until != nil {
		steering.add("Tried again in", elapsed(until.AsTime().Sub(now)))
	}
	p.table(steering)
}

// landed rounds down, so that 100% means all.
func landed(asPlanned, planned int64) string {
	if planned <= 0 {
		return "no pod has been steered yet"
	}
	return fmt.Sprintf("%.1f%%: %d of %d pods", float64(asPlanned*1000/planned)/10, asPlanned, planned)
}
