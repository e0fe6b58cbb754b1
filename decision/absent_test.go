package decision_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/internal/contract/simulated"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func (w *world) heldBack(group string) bool {
	return slices.ContainsFunc(w.plan.GetStatus().GetGroups(), func(g *pb.GroupStatus) bool { return g.GetName() == group && g.GetUnavailable() != "" }) &&
		slices.ContainsFunc(w.plan.GetWarnings(), func(warning string) bool { return strings.Contains(warning, " held back: ") })
}

func TestAbsurdTargetsHoldBackOnlyTheirGroups(t *testing.T) {
	w := newWorld(t)
	w.group("sound", 4, 1)
	for i := range 200 {
		g := w.group(fmt.Sprint("absurd-", i), 4, 0.5)
		g.MaxSize, g.TargetSize = 100_000, 100_000
	}
	w.pending("web", 2, 3000)
	w.decide()
	w.wantGrowth(map[string]int{"sound": 2})
	if !w.heldBack("absurd-0") || !w.heldBack("absurd-199") || len(w.record("absurd-0").GetSlots()) > 0 {
		t.Errorf("the warnings are %q, and the record %v", w.plan.GetWarnings(), w.record("absurd-0"))
	}

	w.find("absurd-0").Listing.TargetSize = 1
	if w.after(time.Second); w.heldBack("absurd-0") {
		t.Error("the group is still held back once its target is sound")
	}
}

func TestAbsurdTargetLeavesARealPurchaseCounted(t *testing.T) {
	w := newWorld(t)
	cheap := w.group("cheap", 4, 1)
	w.group("dear", 4, 2)
	w.pending("web", 2, 3000)
	w.decide()
	w.obey()
	w.after(time.Second)
	cheap.TargetSize = 90_000
	w.after(time.Second)
	w.wantGrowth(map[string]int{})
	if !w.heldBack("cheap") || w.plan.GetStatus().GetNodes().GetUnregistered() != 2 {
		t.Errorf("the status is %v", w.plan.GetStatus())
	}
}

func TestAbsurdRecordsAreNotSimulated(t *testing.T) {
	for name, record := range map[string]func(now *timestamppb.Timestamp) *pb.GroupRecord{
		"slots": func(now *timestamppb.Timestamp) *pb.GroupRecord {
			return &pb.GroupRecord{Slots: []*pb.Slots{{Count: 100_000, Since: now, Bought: true}}}
		},
		"a growth": func(now *timestamppb.Timestamp) *pb.GroupRecord {
			return &pb.GroupRecord{Call: &pb.Call{Id: "call", Kind: pb.CallKind_CALL_KIND_GROW, To: math.MaxInt32, NotAfter: now}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.group("sound", 4, 1)
			w.group("absurd", 4, 0.5).TargetSize = 100_000
			w.ledger.Groups = []*pb.GroupRecord{record(timestamppb.New(w.now))}
			w.ledger.Groups[0].Name = "absurd"
			w.pending("web", 1, 3000)
			w.decide()
			w.wantGrowth(map[string]int{"sound": 1})
		})
	}
}

func TestNoSettingBuysPastTheLimitOnUpcomingNodes(t *testing.T) {
	w := newWorld(t)
	w.settings.EnforceNodeGroupMinSize, w.settings.MaxNodesPerScaleUp = true, 0
	daemons := &pb.Delta{}
	for i := range 3000 {
		daemons.DaemonSets = append(daemons.DaemonSets, &pb.DaemonSet{Namespace: "default", Name: fmt.Sprint("d", i), Spec: &pb.PodSpec{
			Constraints: &pb.Constraints{NodeSelector: map[string]string{"elsewhere": "true"}},
		}})
	}
	w.apply(daemons)
	for i := range 3 {
		g := w.group(fmt.Sprint("g", i), 1, 1)
		g.MinSize, g.MaxSize = 100_000, 100_000
	}
	w.decide()
	w.wantGrowth(map[string]int{"g0": simulated.Nodes(3000)})

	// What Plimsoll bought itself is believed, and leaves room for no more.
	w.obey()
	w.pending("web", 1, 500, constrained(&pb.Constraints{NodeSelector: map[string]string{"pool": "other"}}))
	w.group("other", 1, 1).Template.Labels["pool"] = "other"
	w.after(time.Second)
	w.wantGrowth(map[string]int{})
	if unhelped := w.plan.GetUnhelpedPods(); w.heldBack("g0") || len(unhelped) != 1 || !strings.Contains(unhelped[0].GetDetail(), "may await only 1000 nodes") {
		t.Errorf("the warnings are %q, and the unhelped pods %v", w.plan.GetWarnings(), unhelped)
	}
}
