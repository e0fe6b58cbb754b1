package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/ledgerstore"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/report"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/watchdog"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
)

func (a *agent) leaderLease() *lease {
	lease := a.newLease(a.LeaseName, a.LeaseDuration)
	lease.otherIsPreferred = a.otherIsWarm
	return lease
}

// campaign leads whenever it is elected, and stands by in between.
func (a *agent) campaign(ctx context.Context) error {
	for ctx.Err() == nil {
		err := a.term(ctx)
		if err != nil && !errors.Is(err, ledgerstore.ErrLost) && !errors.Is(err, errHandedOver) {
			return err
		}
		if ctx.Err() == nil {
			a.Logger.Warn("no longer leading", zap.Error(err))
		}
		pace.Sleep(ctx, retryPeriod(a.LeaseDuration))
	}
	return nil
}

// term stands by until the agent is elected, and then leads until that ends.
func (a *agent) term(ctx context.Context) error {
	shared := a.newSharedCache(ctx)
	standing, stopStanding := context.WithCancel(ctx)
	var standby sync.WaitGroup
	defer standby.Wait()
	defer stopStanding()
	if !a.NoWarmStandby {
		standby.Go(func() { a.standBy(standing, shared) })
	}
	return a.leaderLease().hold(ctx, func(ctx context.Context) error {
		return a.lead(ctx, func(store *ledgerstore.Store) error {
			cache, warm := shared.use()
			defer shared.leave()
			stopStanding()
			return a.serve(ctx, store, cache, warm)
		})
	})
}

// lead claims the ledger, which is what really ends the last leadership, and then serves.
func (a *agent) lead(ctx context.Context, serve func(*ledgerstore.Store) error) error {
	defer a.metrics.Waiting(report.ForLedger, false)
	retry := pace.Backoff{First: 250 * time.Millisecond, Max: 3 * time.Second}
	for {
		_, done := watchdog.Watch(ctx, watchdog.Commit, "claiming the ledger")
		store, err := ledgerstore.Claim(ctx, a.Client.CoreV1().ConfigMaps(a.Namespace), a.LedgerName)
		done()
		a.metrics.Waiting(report.ForLedger, err != nil)
		switch {
		case err == nil:
			return serve(store)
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
