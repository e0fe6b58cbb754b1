package agent

import (
	"context"
	"errors"
	"time"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/report"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/watchdog"
)

const (
	mindingGap = 10 * time.Second
	// A leader that completes no round lets the warm standby try, since the fault may be its own
	// node's or connection's. Where it is not, each try costs a list, so its patience doubles.
	firstPatience, mostDoublings = 10 * time.Minute, 4
)

var errHandedOver = errors.New("no round has completed for a long time, so the warm standby is to try")

// mind reports whether the leader has the whole cluster. It returns errHandedOver if another agent
// should lead, and nil when ctx ends.
func (l *leadership) mind(ctx context.Context) error {
	defer l.metrics.Waiting(report.ForCluster, false)
	// Summed, and not read from the clock, so that a time of suspension does not count.
	var fruitless time.Duration
	for pace.Sleep(ctx, mindingGap) {
		_, done := watchdog.Watch(ctx, watchdog.Cache, "holding its lock")
		l.metrics.Waiting(report.ForCluster, l.cache.Stale() != nil)
		done()
		if fruitless += mindingGap; l.completed.Swap(false) {
			fruitless, l.handovers = 0, 0
		}
		if !l.DryRun && fruitless >= firstPatience<<min(l.handovers, mostDoublings) && l.otherIsWarm(ctx) {
			l.handovers++
			return errHandedOver
		}
	}
	return nil
}
