package agent

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/watchdog"
)

const releaseTimeout = 2 * time.Second

// lease is a Lease that agents compete for. It serves one goroutine.
type lease struct {
	resourcelock.Interface
	duration time.Duration
	log      *zap.Logger
	// failed, if set, is told of each call that fails.
	failed func(error)
	// otherIsPreferred, if set, reports whether another agent should have the first try.
	otherIsPreferred func(context.Context) bool
}

func (a *agent) newLease(name string, duration time.Duration) *lease {
	return &lease{duration: duration, log: a.Logger, Interface: &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: a.Namespace, Name: name},
		Client:     a.Client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: a.Identity},
	}}
}

func retryPeriod(leaseDuration time.Duration) time.Duration { return leaseDuration / 10 }

// hold waits for the Lease, and runs work for as long as it holds it.
func (l *lease) hold(ctx context.Context, work func(context.Context) error) error {
	var lock resourcelock.Interface = l
	if l.otherIsPreferred != nil {
		lock = &yieldingLock{lease: l}
	}
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          lock,
		LeaseDuration: l.duration,
		RenewDeadline: l.duration * 7 / 10,
		RetryPeriod:   retryPeriod(l.duration),
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(holding context.Context) { won <- holding },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("setting up leader election: %w", err)
	}
	electionCtx, withdraw := context.WithCancel(ctx)
	over := make(chan struct{})
	go func() {
		defer close(over)
		elector.Run(electionCtx)
	}()
	select {
	case holding := <-won:
		err = work(holding)
	case <-over:
	}
	withdraw()
	<-over
	if elector.IsLeader() {
		l.release(ctx)
	}
	return err
}

// release spares a successor the wait. The elector's own release would come before the work stops.
func (l *lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	record, _, err := l.Get(ctx)
	if err == nil && record.HolderIdentity == l.Identity() {
		record.HolderIdentity = ""
		err = l.Update(ctx, *record)
	}
	if err != nil {
		l.log.Debug("leaving the Lease to expire", zap.String("lease", l.Describe()), zap.Error(err))
	}
}

// call gives up on a hung call. The elector would wait on one for ever while it stands by.
func (l *lease) call(ctx context.Context, do func(context.Context) error) error {
	ctx, done := watchdog.Watch(ctx, watchdog.Election, "on the Lease "+l.Describe())
	defer done()
	ctx, cancel := context.WithTimeout(ctx, l.duration/2)
	defer cancel()
	defer watchdog.Await(ctx)()
	err := do(ctx)
	if err != nil && l.failed != nil {
		l.failed(err)
	}
	return err
}

func (l *lease) Get(ctx context.Context) (record *resourcelock.LeaderElectionRecord, raw []byte, err error) {
	err = l.call(ctx, func(ctx context.Context) error {
		record, raw, err = l.Interface.Get(ctx)
		return err
	})
	return record, raw, err
}

func (l *lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.call(ctx, func(ctx context.Context) error { return l.Interface.Create(ctx, record) })
}

func (l *lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.call(ctx, func(ctx context.Context) error { return l.Interface.Update(ctx, record) })
}
