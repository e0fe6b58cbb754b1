package clusterstate

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// Reached reports whether a time has come.
func (s *State) Reached(t time.Time) bool { return !s.Now.Before(t) }

// Within reports whether less than the length has passed since a time, which may be zero for never.
func (s *State) Within(length time.Duration, since time.Time) bool {
	return length > 0 && !s.Reached(since.Add(length))
}

// WakeAt asks for a round at each of the times that has not come yet. Whatever waits for a time
// must call it, or it waits for the next scan too.
func (s *State) WakeAt(times ...time.Time) {
	for _, t := range times {
		if !s.Reached(t) && (s.notes.Wake.IsZero() || t.Before(s.notes.Wake)) {
			s.notes.Wake = t
		}
	}
}

func (s *State) within(length time.Duration, since *timestamppb.Timestamp) bool {
	return s.Within(length, timeOf(since))
}

func (s *State) stamp() *timestamppb.Timestamp { return timestamppb.New(s.Now) }

// timeOf returns the zero time, which no length carries to the present, for an unset timestamp.
func timeOf(stamp *timestamppb.Timestamp) time.Time {
	if stamp == nil {
		return time.Time{}
	}
	return stamp.AsTime()
}

// wakeForRecord asks for a round when any timer in the group's record runs out.
func (s *State) wakeForRecord(g *Group) {
	config, record := s.Settings, g.record
	s.WakeAt(
		s.expiry(record, record.GetCall()),
		timeOf(record.GetBackoff().GetUntil()),
		timeOf(record.GetBackoff().GetFailed()).Add(config.NodeGroupBackoffResetTimeout),
		g.LastAdd().Add(config.ScaleDownDelayAfterAdd),
		g.LastDelete().Add(config.ScaleDownDelayAfterDelete),
		g.LastFailure().Add(config.ScaleDownDelayAfterFailure),
	)
	for _, growth := range record.GetRecentGrowths() {
		s.WakeAt(s.expiry(record, growth))
	}
	for _, slots := range record.GetSlots() {
		s.WakeAt(timeOf(slots.GetSince()).Add(g.ProvisionTime))
	}
	for _, arrival := range record.GetArrivals() {
		s.WakeAt(timeOf(arrival.GetSince()).Add(g.ProvisionTime))
	}
}
