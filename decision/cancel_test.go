package decision_test

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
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
