// Package decision decides how a cluster scales. It is pure: it has no clock, network or disk, and
// the same inputs give the same plan. All that it remembers is in the ledger that it is given
// and returns.
package decision

import (
	"errors"
	"fmt"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/internal/demand/yunikorn"
	"github.com/plimsoll-dev/plimsoll/decision/internal/escalator"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// ErrNewerLedger is returned for a ledger of a format that this release does not know.
var ErrNewerLedger = errors.New("the ledger is of a newer format than this release knows")

// Cluster is an indexed copy of a cluster, kept between rounds. It is not safe for concurrent
// use, and that includes deciding on it.
type Cluster struct {
	index     *index.Index
	escalator parsed[escalator.Config]
	// queues are from the settings, and watchedQueues from a ConfigMap.
	queues, watchedQueues parsed[yunikorn.Config]
}

// NewCluster returns a cluster with nothing in it.
func NewCluster() *Cluster { return &Cluster{index: index.New()} }

// Apply changes the cluster by the whole delta or, if it is malformed, not at all. The cluster
// keeps parts of the delta, so the caller must not change it afterwards.
func (c *Cluster) Apply(delta *pb.Delta) error { return c.index.Apply(delta) }

// Objects counts the objects that the cluster holds. It holds no finished pods.
func (c *Cluster) Objects() int { return c.index.Objects() }

// Decide plans one round and returns the ledger that would carry the plan out. That ledger has the
// id, epoch and revision of the given one, which may be nil and is not changed, and equals it when
// there is nothing new to remember.
//
// now must be no later than the start of the listing that gave the groups, so that a call which
// has expired by then and does not show in it is known to have had no effect.
func Decide(c *Cluster, groups *pb.Groups, s settings.Settings, last *pb.Ledger, now time.Time) (*pb.Plan, *pb.Ledger, error) {
	r, err := newRound(c, groups, s, last, now)
	if err != nil {
		return nil, nil, err
	}
	next := r.run()
	return r.plan, next, nil
}

func checkFormat(last *pb.Ledger) error {
	if last.GetFormat() > ledger.Format {
		return fmt.Errorf("format %d: %w", last.GetFormat(), ErrNewerLedger)
	}
	return nil
}
