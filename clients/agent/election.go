package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/ledgerstore"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
)

const releaseTimeout = 2 * time.Second

// campaign leads whenever it is elected. In between, the agent watches nothing.
func (a *agent) campaign(ctx context.Context) error {
	for ctx.Err() == nil {
		err := a.elected(ctx, a.lead)
		if err != nil && !errors.Is(err, ledgerstore.ErrLost) {
			return err
		}
		if ctx.Err() == nil {
			a.Logger.Warn("no longer leading", zap.Error(err))
		}
		pace.Sleep(ctx, a.retryPeriod())
	}
	return nil
}

func (a *agent) retryPeriod() time.Duration { return a.LeaseDuration / 10 }

// elected waits for the Lease, and runs work for as long as it holds it.
func (a *agent) elected(ctx context.Context, work func(context.Context) error) error {
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: a.Namespace, Name: a.LeaseName},
		Client:     a.Client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: a.Identity},
	}
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          boundedLock{lock, a.LeaseDuration / 2},
		LeaseDuration: a.LeaseDuration,
		RenewDeadline: a.LeaseDuration * 7 / 10,
		RetryPeriod:   a.retryPeriod(),
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) { won <- leading },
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
	case leading := <-won:
		err = work(leading)
	case <-over:
	}
	withdraw()
	<-over
	if elector.IsLeader() {
		a.release(ctx, lock)
	}
	return err
}

// release spares a successor the wait. The elector's own release would come before the work stops.
func (a *agent) release(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	record, _, err := lock.Get(ctx)
	if err == nil && record.HolderIdentity == a.Identity {
		record.HolderIdentity = ""
		err = lock.Update(ctx, *record)
	}
	if err != nil {
		a.Logger.Debug("leaving the Lease to expire", zap.Error(err))
	}
}

// boundedLock gives up on a hung call. The elector would wait on one for ever while it stands by.
type boundedLock struct {
	resourcelock.Interface
	timeout time.Duration
}

func (l boundedLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	return l.Interface.Get(ctx)
}

func (l boundedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	return l.Interface.Create(ctx, record)
}

func (l boundedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	return l.Interface.Update(ctx, record)
}

// lead claims the ledger, which is what really ends the last leadership, and then serves.
func (a *agent) lead(ctx context.Context) error {
	retry := pace.Backoff{First: 250 * time.Millisecond, Max: 3 * time.Second}
	for {
		store, err := ledgerstore.Claim(ctx, a.Client.CoreV1().ConfigMaps(a.Namespace), a.LedgerName)
		switch {
		case err == nil:
			return a.serve(ctx, store)
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ledger.ErrNewer), errors.Is(err, ledger.ErrDamaged):
			return a.standDown(ctx, fmt.Errorf("ConfigMap %s/%s: %w; it is left as it is: delete it to start afresh",
				a.Namespace, a.LedgerName, err))
		}
		a.metrics.APIError()
		a.Logger.Warn("cannot claim the ledger", zap.Error(err))
		pace.Sleep(ctx, retry.Next())
	}
}
