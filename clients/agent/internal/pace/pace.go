// Package pace holds the waits that the agent's loops share.
package pace

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/watchdog"
)

// CallTimeout bounds one call to the API server, so that a hung call cannot stop a loop.
const CallTimeout = 10 * time.Second

// Call bounds one call to the API server, and tells the watchdog that it is a wait.
func Call(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	waited := watchdog.Await(ctx)
	return ctx, func() {
		waited()
		cancel()
	}
}

// Sleep waits, and reports false if ctx ended first.
func Sleep(ctx context.Context, length time.Duration) bool {
	timer := time.NewTimer(length)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err() == nil
}

// Backoff gives pauses that double from First to Max.
type Backoff struct {
	First, Max time.Duration
	last       time.Duration
}

// Next returns the next pause, less up to a fifth so that agents do not retry in step.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Max)
	return b.last - rand.N(b.last/5)
}

// Reset starts again from First.
func (b *Backoff) Reset() { b.last = 0 }

// Signal wakes one waiter. Signals that nobody has taken yet count as one.
type Signal chan struct{}

// NewSignal returns a Signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
