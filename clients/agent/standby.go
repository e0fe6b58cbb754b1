package agent

import (
	"bytes"
	"context"
	"time"

	"github.com/go-logr/logr"
	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
)

// One standby is warm: it holds a second Lease and watches the cluster, so that as the leader it
// need not list it. However many agents run, the API server thus serves two.

const (
	standbySuffix = "-standby"
	// No scaling waits on the standby's Lease, so it is renewed and read this many times as seldom.
	standbySlowness = 3
	// refusedPause is between attempts on a standby's Lease that the agent may not use.
	refusedPause = time.Minute
)

func (a *agent) standbyLease() *lease {
	return a.newLease(a.LeaseName+standbySuffix, standbySlowness*a.LeaseDuration)
}

// standBy keeps the cache warm whenever this agent is the one chosen to, until ctx ends.
func (a *agent) standBy(ctx context.Context, shared *sharedCache) {
	// The elector would speak of leading, and log every refusal.
	ctx = klog.NewContext(ctx, logr.Discard())
	// The first pause spares the Lease an agent that leads at once.
	for pause := retryPeriod(a.LeaseDuration); pace.Sleep(ctx, pause); {
		attempt, refuse := context.WithCancelCause(ctx)
		lease := a.standbyLease()
		lease.failed = func(err error) {
			if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
				refuse(err)
			}
		}
		err := lease.hold(attempt, func(ctx context.Context) error {
			a.keepWarm(ctx, shared)
			return nil
		})
		if err == nil {
			err = context.Cause(attempt)
		}
		refuse(nil)
		if pause = retryPeriod(lease.duration); err != nil && a.refusedAlone(ctx) {
			pause = refusedPause
			a.warnCold.Do(func() {
				a.Logger.Warn("cannot use the Lease "+lease.Describe()+", so this standby stays cold and would take over more slowly", zap.Error(err))
			})
		}
	}
}

// refusedAlone tells a missing right from an API server that is starting, which refuses everything.
func (a *agent) refusedAlone(ctx context.Context) bool {
	if ctx.Err() != nil {
		return false
	}
	_, _, err := a.leaderLease().Get(ctx)
	return err == nil
}

func (a *agent) keepWarm(ctx context.Context, shared *sharedCache) {
	cache, _ := shared.use()
	defer shared.leave()
	if cache.Wait(ctx) {
		a.Logger.Info("standing by with the cluster in memory")
		a.metrics.Warm(true)
		defer a.metrics.Warm(false)
		<-ctx.Done()
	}
}

// otherIsWarm reports whether another agent holds the standby's Lease. It compares two machines'
// clocks, which is good enough to choose who should go first.
func (a *agent) otherIsWarm(ctx context.Context) bool {
	if a.NoWarmStandby {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, retryPeriod(a.LeaseDuration))
	defer cancel()
	record, _, err := a.standbyLease().Get(ctx)
	return err == nil && record.HolderIdentity != "" && record.HolderIdentity != a.Identity &&
		time.Since(record.RenewTime.Time) < durationOf(record)
}

// yieldingLock leaves a Lease that has become free to a preferred agent for a while.
type yieldingLock struct {
	*lease
	// seen is the Lease as it was last read, and seenSince when it was first read so.
	seen      []byte
	seenSince time.Time
	yielded   bool
}

func (l *yieldingLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.lease.Get(ctx)
	if err != nil || record.HolderIdentity == l.Identity() {
		return record, raw, err
	}
	if !bytes.Equal(raw, l.seen) {
		l.seen, l.seenSince, l.yielded = raw, time.Now(), false
	}
	held := record.HolderIdentity != "" && time.Since(l.seenSince) < durationOf(record)
	if held || l.yielded || !l.otherIsPreferred(ctx) {
		return record, raw, nil
	}
	// An elector may be 2.2 retry periods late to see the last renewal, and as late to see it expire.
	l.yielded = true
	pace.Sleep(ctx, 5*retryPeriod(l.duration))
	return l.Get(ctx)
}

func durationOf(record *resourcelock.LeaderElectionRecord) time.Duration {
	return time.Duration(record.LeaseDurationSeconds) * time.Second
}
