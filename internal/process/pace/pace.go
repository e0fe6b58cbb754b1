// Package pace says when the next round is due, for the server and for the simulator that stands
// in for it.
package pace

import "time"

const (
	// A batch of changes starts a round once it has been quiet, or open, for this long.
	BatchQuiet   = time.Second
	batchLongest = 5 * time.Second

	// Whatever asks for rounds, after a burst of them they are this far apart.
	roundBurst   = 10
	RoundSpacing = 500 * time.Millisecond
	// The rest after a round lets in the changes that queued up during it.
	shortestRest = 10 * time.Millisecond
	longestRest  = time.Second
)

// Pace gathers what asks for the next round. It has no clock of its own.
type Pace struct {
	// asked is the earliest time that anything has asked for since the last round.
	asked                    time.Time
	batchOpened, batchJoined time.Time
	// notBefore overrules all of those.
	notBefore time.Time
	// spent runs ahead of the clock by RoundSpacing for each recent round.
	spent time.Time
}

// Ask brings the next round forward to at. The zero time asks for nothing.
func (p *Pace) Ask(at time.Time) { p.asked = Earliest(p.asked, at) }

// Wake asks for the round that a plan wants at, when that plan's round ran from began to now.
func (p *Pace) Wake(at, began, now time.Time) {
	if !at.After(began) {
		at = now.Add(time.Second) // That round was already at that time.
	}
	p.Ask(at)
}

// Batch notes a change that is worth a round once the changes like it have come too.
func (p *Pace) Batch(now time.Time) {
	p.batchOpened, p.batchJoined = Earliest(p.batchOpened, now), now
}

// FollowUp asks for a round at once, unless an open batch will soon bring one. Otherwise each
// growth's answer would start the next growth, and a burst of pods would be served node by node.
func (p *Pace) FollowUp(now time.Time) {
	if p.batchOpened.IsZero() {
		p.Ask(now)
	}
}

// Hold allows no round before until.
func (p *Pace) Hold(until time.Time) { p.notBefore = latest(p.notBefore, until) }

// Due returns the time of the next round, which is the zero time if nothing has asked for one.
func (p *Pace) Due() time.Time {
	due := p.asked
	if !p.batchOpened.IsZero() {
		due = Earliest(due, Earliest(p.batchJoined.Add(BatchQuiet), p.batchOpened.Add(batchLongest)))
	}
	if due.IsZero() {
		return due
	}
	return latest(due, p.notBefore)
}

// Ran forgets all that asked for the round which ended at now, after computing for so long.
func (p *Pace) Ran(now time.Time, computing time.Duration) {
	*p = Pace{spent: latest(p.spent, now).Add(RoundSpacing)}
	p.Hold(p.spent.Add(-(roundBurst - 1) * RoundSpacing))
	p.Hold(now.Add(min(max(computing, shortestRest), longestRest)))
}

// Earliest returns the earlier time, where the zero time is never.
func Earliest(a, b time.Time) time.Time {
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
