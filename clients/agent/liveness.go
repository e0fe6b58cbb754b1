package agent

import (
	"context"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/watchdog"
)

// stallPause is the least time for which an agent that was stuck fails its probe and stays out of
// elections. It outlasts the chart's probe, so the kubelet restarts it.
const stallPause = 2 * time.Minute

// Liveness tells a probe whether an agent is stuck. The zero value is ready to use.
type Liveness struct {
	stall atomic.Pointer[watchdog.Stall]
}

// Check returns an error while the agent is stuck and should be restarted. An API server or a
// decision server that is away is no such case, as a restart would not bring it back.
func (l *Liveness) Check() error {
	if stall := l.stall.Load(); stall != nil {
		return stall
	}
	return nil
}

// supervise runs work under a watchdog. If the work gets stuck, it gives up the agent's Leases
// without waiting for it, and returns nil when the work has stopped after all, or ctx has ended.
func (a *agent) supervise(ctx context.Context, work func(context.Context) error) error {
	var err error
	stall, wait := watchdog.Run(ctx, func(ctx context.Context) { err = work(ctx) })
	if stall == nil {
		return err
	}
	a.Liveness.stall.Store(stall)
	a.metrics.Stalled(stall.Part)
	a.Logger.Error("making no progress, so standing down; restart this agent", zap.Error(stall), zap.String("goroutines", goroutines()))

	recovered := make(chan struct{})
	go func() { // The client itself may be what is stuck.
		defer close(recovered)
		if !a.DryRun {
			// Should the work wake, its context has ended and the successor's epoch fences it.
			var releases sync.WaitGroup
			releases.Go(func() { a.leaderLease().release(ctx) })
			if !a.NoWarmStandby {
				releases.Go(func() { a.standbyLease().release(ctx) })
			}
			releases.Wait()
		}
		pace.Sleep(ctx, stallPause)
		wait()
	}()
	select {
	case <-ctx.Done():
	case <-recovered:
		if ctx.Err() == nil {
			a.Liveness.stall.Store(nil)
			a.Logger.Info("the work that was stuck has stopped, so starting again")
		}
	}
	return nil
}

func goroutines() string {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1) // A Builder takes every write.
	return stacks.String()
}
