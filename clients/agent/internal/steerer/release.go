package steerer

import (
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/report"
	"github.com/plimsoll-dev/plimsoll/internal/kube/hold"
	"github.com/plimsoll-dev/plimsoll/internal/kube/holdclient"
)

// releaseTime bounds one try at lifting all holds.
const releaseTime = 5 * time.Second

// awaitCache reports false if ctx ended first. A leader that cannot see the cluster cannot tell when
// a node is up, so after one timeout it lifts every hold.
func (s *Steerer) awaitCache(ctx context.Context) bool {
	for released := false; ctx.Err() == nil; {
		patience, cancel := context.WithTimeout(ctx, s.Timeout)
		current := s.Cache.Wait(patience)
		if cancel(); current {
			return true
		}
		if !released && ctx.Err() == nil {
			err := s.Release(ctx)
			if released = err == nil; !released {
				s.failedOnNode(err)
			}
		}
	}
	return false
}

// Release lifts the holds that the ledger or the cache knows of. Run must not be under way beside it.
func (s *Steerer) Release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, releaseTime)
	defer cancel()
	var writers errgroup.Group
	writers.SetLimit(nodeWriters)
	begun := map[string]uint64{}
	lift := func(name string, id uint64) {
		if begun[name] != id {
			begun[name] = id
			writers.Go(func() error { return s.lift(ctx, name, id, report.LiftedDeadline) })
		}
	}
	for name, node := range s.Cache.Nodes() {
		if node.GetHold() != 0 && s.Limits.Touch(node) == nil {
			lift(name, node.GetHold())
		}
	}
	// The cache may have yet to show these.
	ledger, _ := s.Store.Current()
	for _, recorded := range ledger.GetSteering().GetSets() {
		for _, record := range recorded.GetHolds() {
			if record.GetNode() != "" && record.GetOpened() == nil {
				lift(record.GetNode(), hold.ID(recorded, record))
			}
		}
	}
	if len(begun) > 0 {
		s.Log.Info("lifts every hold, since it stops or cannot see the cluster", zap.Int("nodes", len(begun)))
	}
	return writers.Wait()
}

func (s *Steerer) lift(ctx context.Context, name string, id uint64, why report.Lift) error {
	lifted, err := holdclient.Lift(ctx, s.Client, name, id)
	if lifted {
		s.Metrics.Lifted(why)
		s.Log.Debug("lifted a hold", zap.String("node", name), zap.String("reason", string(why)))
	}
	return err
}
