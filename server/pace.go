package server

import (
	"time"
)

const (
	// A batch of changes starts a round once it has been quiet, or open, for this long.
	batchQuiet   = time.Second
	batchLongest = 5 * time.Second

	// Whatever asks for rounds, after a burst of them they are this far apart.
	roundBurst   = 10
	roundSpacing = 500 * time.Millisecond
	// The rest after a round lets in the changes that queued up during it.
	shortestRest = 10 * time.Millisecond
	longestRest  = time.Second

	// firstRetry is the wait after a round that a provider or the agent could not do its part in.
	firstRetry = 500 * time.Millisecond
)

// pace says when a stream's next round is due. It has no clock of its own.
type pace struct {
	// asked is the earliest time that anything has asked for since the last round.
	asked                    time.Time
	batchOpened, batchJoined time.Time
	// notBefore overrules all of those.
	notBefore time.Time
	// spent runs ahead of the clock by roundSpacing for each recent round.
	spent time.Time
}

// ask brings the next round forward to at. The zero time asks for nothing.
func (p *pace) ask(at time.Time) { p.asked = earliest(p.asked, at) }

// batch notes a change that is worth a round once the changes like it have come too.
func (p *pace) batch(now time.Time) {
	p.batchOpened, p.batchJoined = earliest(p.batchOpened, now), now
}

// followUp asks for a round at once, unless an open batch will soon bring one. Otherwise each
// growth's answer would start the next growth, and a burst of pods would be served node by node.
func (p *pace) followUp(now time.Time) {
	if p.batchOpened.IsZero() {
		p.ask(now)
	}
}

// hold allows no round before until.
func (p *pace) hold(until time.Time) { p.notBefore = latest(p.notBefore, until) }

// due returns the time of the next round.
func (p *pace) due() time.Time {
	due := p.asked
	if !p.batchOpened.IsZero() {
		due = earliest(due, earliest(p.batchJoined.Add(batchQuiet), p.batchOpened.Add(batchLongest)))
	}
	return latest(due, p.notBefore)
}

// ran forgets all that asked for the round which ended at now, after computing for so long.
func (p *pace) ran(now time.Time, computing time.Duration) {
	*p = pace{spent: latest(p.spent, now).Add(roundSpacing)}
	p.hold(p.spent.Add(-(roundBurst - 1) * roundSpacing))
	p.hold(now.Add(min(max(computing, shortestRest), longestRest)))
}

// earliest returns the earlier time, where the zero time is never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 20), limit)
}
