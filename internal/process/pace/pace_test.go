package pace

import (
	"testing"
	"time"
)

var start = time.Unix(1_000_000, 0)

func TestNothingIsDueUnasked(t *testing.T) {
	var p Pace
	p.Ask(start)
	p.Ran(start, time.Second)
	if due := p.Due(); !due.IsZero() {
		t.Errorf("a round is due at %v", due)
	}
}

func TestRoundsAreSpacedAfterABurst(t *testing.T) {
	var p Pace
	now := start
	for round := 1; round < 3*roundBurst; round++ {
		p.Ran(now, 0)
		p.Ask(now)
		gap := p.Due().Sub(now)
		if round < roundBurst && gap != shortestRest || round > roundBurst && gap != RoundSpacing {
			t.Errorf("round %d is followed after %v", round, gap)
		}
		now = p.Due()
	}
}
