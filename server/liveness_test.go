package server

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/plimsoll-dev/plimsoll/decision"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// withBadCluster starts a server for the clusters "good" and "bad", and decides for the latter by calling work.
func withBadCluster(t *testing.T, work func(context.Context) error) *rig {
	r := start(t, cluster("good"), cluster("bad"))
	r.server.tenants["bad"].decide = func(_ *decision.Cluster, ctx context.Context, _ decision.Input) (*pb.Plan, *pb.Ledger, error) {
		return nil, nil, work(ctx)
	}
	return r
}

func (r *rig) join(name string) *agent { return r.connect(opening{hello: &pb.Hello{Cluster: name}}) }

// endless computes, on the virtual clock, until it is told to stop.
func endless(ctx context.Context) error {
	for ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	return ctx.Err()
}

func TestDecisionStopsWhenItsCallerHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int32
		r := withBadCluster(t, func(ctx context.Context) error {
			running.Add(1)
			defer running.Add(-1)
			return endless(ctx)
		})
		client := r.client()
		for range 2 * maxPlansPerCluster {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			_, err := client.Plan(ctx, &pb.PlanRequest{Cluster: "bad"})
			cancel()
			expectStatus(t, err, codes.DeadlineExceeded, "")
		}
		a := r.join("bad")
		pass(time.Second)
		if running.Load() != 1 {
			t.Errorf("%d decisions run, and only the stream's should", running.Load())
		}
		a.hangUp()
		pass(time.Second)
		if running.Load() != 0 {
			t.Error("the round goes on without its agent")
		}
	})
}

// watched is a context that calls look before each checkpoint.
type watched struct {
	context.Context
	look func()
}

func (w watched) Err() error {
	w.look()
	return w.Context.Err()
}

func TestHeavyPlanStopsAtTheCheckpointAfterItsCallerHasGone(t *testing.T) {
	r := start(t, cluster("c"))
	heavy := &pb.Delta{}
	for i := range 3000 {
		pod := pending(fmt.Sprint("p", i), "a")
		pod.Spec.Requests.MilliCpu = int64(100 + i)
		heavy.Pods = append(heavy.Pods, pod)
	}
	const patience = 5
	call, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	tenant, looks, ended := r.server.tenants["c"], 0, make(chan error, 1)
	decide := tenant.decide
	tenant.decide = func(c *decision.Cluster, ctx context.Context, in decision.Input) (*pb.Plan, *pb.Ledger, error) {
		plan, next, err := decide(c, watched{ctx, func() {
			if looks++; looks == patience {
				hangUp()
				<-ctx.Done()
			}
		}}, in)
		ended <- err
		return plan, next, err
	}
	_, err := r.client().Plan(call, &pb.PlanRequest{Snapshot: heavy, Groups: given(group("a", 0))})
	expectStatus(t, err, codes.Canceled, "")
	if err := <-ended; !errors.Is(err, context.Canceled) || looks != patience {
		t.Errorf("the decision gave %v after %d checkpoints", err, looks)
	}
}

func TestDecisionThatTakesTooMuchMemoryIsEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withBadCluster(t, func(ctx context.Context) error {
			var kept [][]byte
			for len(kept) < 400 && ctx.Err() == nil {
				kept = append(kept, make([]byte, 1<<20))
				time.Sleep(time.Millisecond)
			}
			return ctx.Err()
		})
		r.server.tenants["bad"].maxBytes = 8 << 20
		bad, good := r.join("bad"), r.join("good")
		pass(time.Second)
		expectStatus(t, bad.end(), codes.ResourceExhausted, "took more than 8 MiB")
		expectServed(t, good)
		if r.metric("decisions_aborted_total", "bad", abortedByMemory) != 1 {
			t.Error("the metric missed it")
		}
	})
}

func TestPlansAtOnceAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := withBadCluster(t, hang).client()
		for range maxPlansPerCluster {
			go func() { _, _ = client.Plan(t.Context(), &pb.PlanRequest{Cluster: "bad"}) }()
		}
		pass(0)
		_, err := client.Plan(t.Context(), &pb.PlanRequest{Cluster: "bad"})
		expectStatus(t, err, codes.ResourceExhausted, "8 plans at once")
		_, err = client.Plan(t.Context(), &pb.PlanRequest{Cluster: "good"})
		expectStatus(t, err, codes.OK, "")
	})
}

func TestEndlessRoundIsEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withBadCluster(t, endless)
		bad := r.join("bad")
		pass(time.Second)
		good := r.join("good")
		pass(time.Second)
		expectServed(t, good)
		pass(DefaultMaxDecisionTime + 2*stuckAfter)
		expectStatus(t, bad.end(), codes.ResourceExhausted, "--max-decision-time")
		if r.metric("decisions_aborted_total", "bad", abortedByDeadline) != 1 || r.server.Live() != nil {
			t.Errorf("the metric missed it, or liveness gave %v", r.server.Live())
		}
	})
}

func TestLivenessFailsWhileARoundCannotBeEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		freed := make(chan struct{})
		r := withBadCluster(t, func(ctx context.Context) error { <-freed; return ctx.Err() })
		bad, good := r.join("bad"), r.join("good")
		pass(DefaultMaxDecisionTime + windUp)
		expectStatus(t, bad.end(), codes.ResourceExhausted, "--max-decision-time")
		if err := r.server.Live(); err != nil {
			t.Errorf("too soon: %v", err)
		}
		pass(stuckAfter)
		expectServed(t, good)
		if r.server.Live() == nil {
			t.Error("the server is live")
		}
		close(freed)
		pass(0)
		if err := r.server.Live(); err != nil {
			t.Error(err)
		}
	})
}

func TestPanicEndsOnlyItsOwnStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withBadCluster(t, func(context.Context) error { panic("a secret") })
		good := r.join("good")
		for range maxStreamsPerCluster + 1 {
			bad := r.join("bad")
			pass(time.Second)
			expectStatus(t, bad.end(), codes.Internal, "see the server's log")
		}
		expectServed(t, good)
		if r.metric("decisions_aborted_total", "bad", abortedByPanic) != maxStreamsPerCluster+1 || r.logs.FilterMessageSnippet("panic").Len() == 0 {
			t.Error("the metric or the log missed it")
		}
	})
}

// brokenConn runs fault in place of every call, whatever its context says.
type brokenConn struct {
	grpc.ClientConnInterface
	fault func()
}

func (c brokenConn) Invoke(context.Context, string, any, any, ...grpc.CallOption) error {
	c.fault()
	return errClosed
}

func TestRoundsGoOnBesideAStuckOrPanickingListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(group("a", 0))
		r := start(t, cluster("c", cloud.as(t, "p"),
			Provider{Name: "stuck", Conn: brokenConn{fault: func() { <-t.Context().Done() }}},
			Provider{Name: "panicking", Conn: brokenConn{fault: func() { panic("a fault") }}}))
		r.connect(opening{snapshot: pods(pending("web", "a"))})
		pass(patienceAtFirst + time.Second)
		expectChanges(t, cloud, "grow a 0>1")
		if r.metric("provider_calls_total", "stuck", "DeadlineExceeded") == 0 || r.metric("provider_calls_total", "panicking", "Internal") == 0 {
			t.Error("the metric missed it")
		}
	})
}
