package render

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func TestSteering(t *testing.T) {
	now := time.Unix(1_000_000, 0)
	for name, c := range map[string]struct {
		status *pb.SteeringStatus
		want   []string
		not    string
	}{
		"off":       {nil, []string{"Steering is off"}, "Landed"},
		"never yet": {&pb.SteeringStatus{}, []string{"no pod has been steered yet"}, "%"},
		"one miss in many": {
			&pb.SteeringStatus{PlannedPods: 100_000, PodsAsPlanned: 99_999}, []string{"99.9%: 99999 of 100000 pods"}, "fail",
		},
		"under way": {
			&pb.SteeringStatus{Holds: 3, HeldNodes: 1, Unheld: map[string]int32{"a cause": 2}},
			[]string{"holds for 3 machines, with the taint on 1 node so far", "Not held 2 machines: a cause"}, "fail",
		},
		"failed once": {&pb.SteeringStatus{LastFailure: "a cause"}, []string{"Last failed a cause"}, "waves"},
		"paused": {
			&pb.SteeringStatus{Failure: "a cause", LastFailure: "a cause", PausedUntil: timestamppb.New(now.Add(time.Hour))},
			[]string{"Keeps failing a cause", "Tried again in 1h"}, "Last failed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			text := drawn(t, false, func(p *Page) { p.Steering(c.status, now) })
			if wantAll(t, text, c.want...); strings.Contains(text, c.not) {
				t.Errorf("%q is in:\n%s", c.not, text)
			}
		})
	}
}
