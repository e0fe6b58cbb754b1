package decision_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// patience is a context that ends when it has been asked so many times, or never if that is zero.
type patience struct {
	context.Context
	asked, endsAt int
}

func (p *patience) Err() error {
	if p.asked++; p.endsAt > 0 && p.asked >= p.endsAt {
		return context.Canceled
	}
	return nil
}

func TestADecisionStopsWhenItsCallerHasGoneAndLeavesTheClusterUsable(t *testing.T) {
	for _, name := range []string{"constrained", "shrink", "mixed"} {
		t.Run(name, func(t *testing.T) {
			delta, groups, s := generated(t, name, 0.3)
			in := decision.Input{Groups: groups, Settings: s, Now: benchNow}
			cluster := decision.NewCluster()
			must(t, cluster.Apply(delta))
			whole := &patience{Context: t.Context()}
			want, wantLedger, err := cluster.DecideContext(whole, in)
			must(t, err)
			if whole.asked < 4 {
				t.Fatalf("the context was asked only %d times", whole.asked)
			}
			for _, at := range []int{1, 2, whole.asked / 2, whole.asked * 3 / 4} {
				ctx := &patience{Context: t.Context(), endsAt: at}
				plan, next, err := cluster.DecideContext(ctx, in)
				if !errors.Is(err, context.Canceled) || plan != nil || next != nil || ctx.asked > at+1 {
					t.Fatalf("ended at checkpoint %d, it went on to %d and returned %v", at, ctx.asked, err)
				}
			}
			got, gotLedger, err := cluster.Decide(in)
			must(t, err)
			if !proto.Equal(got, want) || !proto.Equal(gotLedger, wantLedger) {
				t.Fatal("the abandoned rounds changed the next one")
			}
		})
	}
}

func TestAnAbandonedDeltaCanBeAppliedAgain(t *testing.T) {
	delta, _, _ := generated(t, "burst", 0.1)
	cluster := decision.NewCluster()
	err := cluster.ApplyContext(&patience{Context: t.Context(), endsAt: 4}, delta)
	if got := cluster.Objects(); !errors.Is(err, context.Canceled) || got == 0 || got >= deltas.Count(delta) {
		t.Fatalf("it applied %d objects and returned %v", got, err)
	}
	must(t, cluster.ApplyContext(t.Context(), delta))
	if got, want := cluster.Objects(), deltas.Count(delta); got != want {
		t.Fatalf("the cluster has %d objects, want %d", got, want)
	}
}

// gauge is a context that notes the most that was allocated between two looks at it.
type gauge struct {
	context.Context
	last, most uint64
}

func (g *gauge) Err() error {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	if g.last > 0 {
		g.most = max(g.most, stats.TotalAlloc-g.last)
	}
	g.last = stats.TotalAlloc
	return nil
}

// Each node has an amount of every resource in the cluster, so these take far more than their size.
func TestADecisionOnManyResourcesCanBeEndedBeforeItTakesTheMemory(t *testing.T) {
	delta := &pb.Delta{}
	for i := range 1000 {
		name, own := fmt.Sprint("n", i), &pb.Resources{Pods: 1, Other: map[string]int64{}}
		for k := range 4 {
			own.Other[fmt.Sprintf("example.com/%d-%d", i, k)] = 1
		}
		delta.Nodes = append(delta.Nodes, &pb.Node{Name: name, Ready: true, Allocatable: own})
		delta.Pods = append(delta.Pods, &pb.Pod{
			Namespace: "default", Name: name, NodeName: name, Phase: pb.PodPhase_POD_PHASE_RUNNING, Spec: &pb.PodSpec{Requests: &pb.Resources{Other: own.Other}},
		})
	}
	delta.Pods[0].NodeName, delta.Pods[0].Phase, delta.Pods[0].Unschedulable = "", pb.PodPhase_POD_PHASE_PENDING, true
	cluster, ctx := decision.NewCluster(), &gauge{Context: t.Context()}
	must(t, cluster.Apply(delta))
	_, _, err := cluster.DecideContext(ctx, decision.Input{Settings: settings.Default(), Now: benchNow})
	must(t, err)
	if _ = ctx.Err(); ctx.most > 16<<20 {
		t.Errorf("it took %d MiB between two looks at its context", ctx.most>>20)
	}
}
