package steerer

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/guard"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/report"
	"github.com/plimsoll-dev/plimsoll/internal/kube/hold"
	"github.com/plimsoll-dev/plimsoll/internal/kube/holdclient"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// backlogTimeouts is how many timeouts a node stays held while the scheduler is working through a large purchase.
const backlogTimeouts = 12

// nodeState is a node that has a hold's taint, or is to have one.
type nodeState struct {
	*pb.Node
	// hold is nil unless the ledger has one for it.
	hold *held
	// Neither time is later than when this leader first saw it so, whatever the node's own say.
	registered, upSince time.Time
	// lifting says why its taint is going, once it is.
	lifting report.Lift
	// No write starts while one is in flight, or before notBefore.
	writing   bool
	notBefore time.Time
}

// up reports whether the hold's pods could land on the node. The hold may be nil.
func up(node *pb.Node, h *pb.Hold) bool {
	awaited := func(taint *providerv1.Taint) bool { return slices.Contains(h.GetAwaitedTaints(), taint.GetKey()) }
	missing := func(name string) bool { return node.GetAllocatable().GetOther()[name] <= 0 }
	return node.GetReady() && !slices.ContainsFunc(node.GetTaints(), awaited) && !slices.ContainsFunc(h.GetAwaitedResources(), missing)
}

// trackNodes starts the nodes' clocks, and ends the holds that it is too late to take.
func (s *Steerer) trackNodes(sets []*set, nodes map[string]*pb.Node, now time.Time) {
	tracked := map[string]*nodeState{}
	track := func(node *pb.Node, h *held) *nodeState {
		var record *pb.Hold
		if h != nil {
			record = h.Hold
		}
		n, seen := s.nodes[node.GetUid()]
		if !seen {
			n = &nodeState{registered: earlier(now, node.GetCreatedUnix())}
		}
		switch {
		case !n.upSince.IsZero() || !up(node, record):
		case seen:
			n.upSince = now
		default:
			n.upSince = earlier(now, node.GetReadyChangedUnix())
		}
		n.Node, n.hold, tracked[node.GetUid()] = node, h, n
		return n
	}
	for _, one := range sets {
		for _, h := range one.holds {
			switch node := nodes[h.GetNode()]; {
			case node == nil:
			case tracked[node.GetUid()] != nil, node.GetHold() != 0 && node.GetHold() != h.id:
				h.over = true
			default:
				h.node = track(node, h)
				h.over = h.over || node.GetHold() == 0 && !h.node.writing && now.After(h.node.notBefore) && !s.mayHold(h.node, now)
			}
		}
	}
	for _, node := range nodes {
		if node.GetHold() != 0 && tracked[node.GetUid()] == nil {
			track(node, nil)
		}
	}
	s.nodes = tracked
}

func earlier(now time.Time, unix int64) time.Time {
	if stamp := time.Unix(unix, 0); stamp.Before(now) {
		return stamp
	}
	return now
}

// mayHold is the agent's limit on which nodes a server can have closed: only new ones that take no pods yet.
func (s *Steerer) mayHold(n *nodeState, now time.Time) bool {
	return n.upSince.IsZero() && now.Sub(n.registered) < hold.StartupLimit && s.Limits.Touch(n.Node) == nil
}

func (s *Steerer) syncNodes(ctx context.Context, ledger *pb.Ledger, now time.Time) {
	members := sync.OnceValue(func() guard.Members { return guard.MembersOf(ledger) })
	for _, n := range s.nodes {
		h := n.hold
		if n.GetHold() != 0 && n.lifting == "" {
			if n.lifting = s.whyLift(n, members, now); n.lifting != "" {
				s.Metrics.Lifted(n.lifting)
				n.notBefore = time.Time{}
			}
		}
		if h != nil && n.lifting != "" {
			h.over = true
		}
		name, uid, id := n.GetName(), n.GetUid(), n.GetHold()
		switch {
		case n.writing || now.Before(n.notBefore) || s.nodeWrites == nodeWriters:
		case id != 0 && n.lifting != "":
			s.writeNode(ctx, n, func(ctx context.Context) error { return holdclient.Lift(ctx, s.Client, name, id) })
		case id == 0 && h != nil && !h.over && members().Group(n.Node) == h.GetGroup():
			s.writeNode(ctx, n, func(ctx context.Context) error {
				return holdclient.Hold(ctx, s.Client, name, h.id, func(live *corev1.Node) bool {
					return string(live.UID) == uid && !up(s.Cache.TrimNode(live), h.Hold)
				})
			})
		}
	}
}

// whyLift says why a node's taint should go now, or nothing if it should stay.
func (s *Steerer) whyLift(n *nodeState, members func() guard.Members, now time.Time) report.Lift {
	h, longest := n.hold, backlogTimeouts*s.Timeout
	deadline := n.upSince.Add(s.Timeout)
	switch {
	case h == nil && members().Group(n.Node) != "":
		return report.LiftedLeftover
	case h != nil && h.over:
		return report.LiftedRefused
	case n.upSince.IsZero():
		deadline = n.registered.Add(hold.StartupLimit)
	case h == nil && s.Limits.Touch(n.Node) != nil:
		deadline = n.upSince.Add(longest) // It may be another install's.
	case h == nil:
	case !h.set.waiting:
		// Not before: its spare room, and its DaemonSets', would draw pods that are meant for other nodes.
		return report.LiftedBound
	case h.set.backlog && !h.set.outranked && now.Sub(s.lastBinding[h.set.GetId()]) < s.Timeout:
		deadline = n.upSince.Add(longest)
	}
	switch {
	case now.Before(deadline):
		return ""
	case h == nil:
		return report.LiftedLeftover
	}
	return report.LiftedDeadline
}

func (s *Steerer) writeNode(ctx context.Context, n *nodeState, do func(context.Context) error) {
	n.writing = true
	s.write(ctx, &s.nodeWrites, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, pace.CallTimeout)
		defer cancel()
		return do(ctx)
	}, func(err error) {
		// After a success too, since the cache has yet to show it.
		n.writing, n.notBefore = false, time.Now().Add(retryGap)
		if err != nil {
			s.Metrics.APIError()
			s.complain.Do(func() { s.Log.Warn("cannot write a hold's taint", zap.Error(err)) })
		}
	})
}

// Release lifts the holds of an agent that is stopping, since no other may follow. Run must have returned.
func (s *Steerer) Release(ctx context.Context) error {
	var writers errgroup.Group
	writers.SetLimit(nodeWriters)
	for _, n := range s.nodes {
		if h := n.hold; h != nil && (n.GetHold() != 0 || !h.over) {
			writers.Go(func() error { return holdclient.Lift(ctx, s.Client, n.GetName(), h.id) })
		}
	}
	return writers.Wait()
}
