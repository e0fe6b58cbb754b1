package decision_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

func wantWarning(t *testing.T, plan *pb.Plan, words string) {
	t.Helper()
	if !slices.ContainsFunc(plan.GetWarnings(), func(warning string) bool { return strings.Contains(warning, words) }) {
		t.Fatalf("warnings are %q, want one with %q", plan.GetWarnings(), words)
	}
}

func TestGrowthWithUnknownOutcomeIsCountedAndNotReplaced(t *testing.T) {
	w := newWorld(t)
	w.group("a", 4, 1)
	w.pending("web", 8, 1000)
	w.decide()
	first := w.wantCall("a", growCall)

	w.pending("late", 4, 1000)
	w.after(10 * time.Second)
	if call := w.wantCall("a", growCall); !proto.Equal(call, first) {
		t.Fatalf("the call became %v while %v might still land", call, first)
	}
	if up := w.plan.GetScaleUps()[0]; up.GetFrom() != 2 || up.GetTo() != 3 || up.GetDeferred() != 1 {
		t.Fatalf("the plan is %v, want one deferred node on top of the two", up)
	}

	w.obey()
	w.after(time.Second)
	w.wantEvent(pb.EventKind_EVENT_KIND_SCALED_UP)
	if call := w.wantCall("a", growCall); call.GetFrom() != 2 || call.GetTo() != 3 || call.GetId() == first.GetId() {
		t.Fatalf("the next call is %v", call)
	}
}

func TestCallsThatKeepExpiringBackTheGroupOff(t *testing.T) {
	w := newWorld(t)
	w.group("cheap", 4, 1)
	w.group("dear", 4, 2)
	w.pending("web", 4, 1000)
	w.decide()
	w.after(time.Minute)
	w.wantGrowth(map[string]int{"cheap": 1})
	w.after(time.Minute)
	w.wantGrowth(map[string]int{"dear": 1})
}

func TestRefusalMovesPodsAtOnceAndBackoffDoubles(t *testing.T) {
	w := newWorld(t)
	w.group("cheap", 4, 1)
	dear := w.group("dear", 4, 2)
	w.pending("web", 4, 1000)
	for _, want := range []time.Duration{5 * time.Minute, 10 * time.Minute, 20 * time.Minute, 30 * time.Minute, 30 * time.Minute} {
		dear.MaxSize = 0
		w.decide()
		w.find("cheap").Refusal = &pb.Refusal{CallId: w.wantCall("cheap", growCall).GetId(), Code: "ResourceExhausted", Message: "sold out"}
		w.after(time.Second)
		w.wantUnhelped("GROUP_BACKED_OFF", 4)
		if got := w.record("cheap").GetBackoff().GetLength().AsDuration(); got != want {
			t.Fatalf("backed off for %s, want %s", got, want)
		}
		kept := w.ledger
		dear.MaxSize = 1
		w.decide()
		w.wantGrowth(map[string]int{"dear": 1})
		w.ledger, w.now = kept, w.now.Add(want)
	}
	if w.after(3 * time.Hour); w.record("cheap").GetBackoff() != nil {
		t.Fatal("the backoff is not forgotten after three hours")
	}
}

func TestStaleRefusalIsNoFailure(t *testing.T) {
	w := newWorld(t)
	w.group("a", 4, 1)
	w.pending("web", 4, 1000)
	w.decide()
	w.find("a").Refusal = &pb.Refusal{CallId: w.wantCall("a", growCall).GetId(), Stale: true}
	w.after(time.Second)
	w.after(time.Minute)
	if call := w.wantCall("a", growCall); call.GetRefused() || w.record("a").GetBackoff() != nil {
		t.Fatalf("the record is %v, want a fresh call and no backoff", w.record("a"))
	}
}

func TestUnfilledSlotsAreCancelled(t *testing.T) {
	for name, fail := range map[string]func(*world, *providerv1.Group){
		"out of stock": func(w *world, g *providerv1.Group) {
			g.GrowthFailure = &providerv1.Failure{Kind: providerv1.FailureKind_FAILURE_KIND_OUT_OF_STOCK, Code: "NoStock"}
			w.after(time.Minute)
		},
		"timeout": func(w *world, _ *providerv1.Group) { w.after(15 * time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			cheap := w.group("cheap", 4, 1)
			w.group("dear", 4, 2)
			w.pending("web", 8, 1000)
			w.decide()
			w.obey()
			w.decide()
			w.wantGrowth(nil)
			fail(w, cheap)
			w.wantGrowth(map[string]int{"dear": 2})
			if call := w.wantCall("cheap", cancelCall); call.GetTo() != 0 {
				t.Fatalf("the cancellation is %v", call)
			}
		})
	}
}

func TestOnlyBoughtInstancesThatNeverRegisteredAreDeleted(t *testing.T) {
	w := newWorld(t)
	g := w.group("a", 4, 1)
	w.pod("busy", 4000, w.node(g))
	lost := w.node(g)
	g.TargetSize++
	w.launch(g) // somebody else's
	w.decide()
	w.dropNode(lost.GetName())
	w.pending("web", 2, 4000)
	w.decide()
	w.wantGrowth(map[string]int{"a": 1})
	w.obey()
	bought := w.launch(g)
	w.decide()

	stranger := &pb.Node{Name: "stranger"}
	w.putNode(stranger)
	wantWarning(t, w.after(16*time.Minute), "stranger has no providerID")
	w.wantEvent(pb.EventKind_EVENT_KIND_SCALE_UP_TIMED_OUT)
	w.wantCall("a", noCall)

	w.dropNode("stranger")
	w.decide()
	if call := w.wantCall("a", deleteCall); len(call.GetInstances()) != 1 || call.GetInstances()[0].GetName() != bought.GetName() {
		t.Fatalf("deleting %v, want only %s", call.GetInstances(), bought.GetName())
	}
}

func TestNothingIsDeletedWhileNoInstanceMatchesANode(t *testing.T) {
	w := newWorld(t)
	g := w.group("a", 4, 1)
	w.pending("web", 1, 1000)
	w.decide()
	w.obey()
	instance := w.launch(g)
	w.decide()
	wantWarning(t, w.after(time.Hour), "none of its running instances matches")
	w.wantCall("a", noCall)

	instance.State, instance.Failure = providerv1.InstanceState_INSTANCE_STATE_CREATING, &providerv1.Failure{Code: "BadImage"}
	w.decide()
	w.wantCall("a", deleteCall)
}

func TestNodesOnTheWayCountWhileTheirProviderIsAway(t *testing.T) {
	w := newWorld(t)
	w.group("a", 4, 1)
	w.group("b", 4, 2)
	w.pending("web", 8, 1000)
	w.decide()
	w.obey()
	w.decide()
	w.groups = &pb.Groups{Groups: w.groups.GetGroups()[1:], Incomplete: true}
	w.after(time.Minute)
	w.wantGrowth(nil)
	w.after(15 * time.Minute)
	w.wantGrowth(map[string]int{"b": 2})
}

func TestTemplateIsLearnedKeptAndDropped(t *testing.T) {
	w := newWorld(t)
	g := w.group("a", 4, 1)
	node := w.node(g, func(n *pb.Node) {
		n.Allocatable.MilliCpu = 3000
		n.Taints = []*providerv1.Taint{{Key: "status-taint.cluster-autoscaler.kubernetes.io/busy", Effect: "NoSchedule"}}
	})
	w.decide()
	w.dropNode(node.GetName())
	g.TargetSize, g.Instances = 0, nil
	w.pending("web", 12, 1000)
	remembered := w.ledger
	w.decide()
	w.wantGrowth(map[string]int{"a": 4})

	w.ledger, g.Template.Allocatable["cpu"] = remembered, "6"
	w.node(g, func(n *pb.Node) { n.Allocatable.MilliCpu = 10 }) // older than the change, so no teacher
	w.decide()
	w.wantGrowth(map[string]int{"a": 2})
}

func TestOneTaintedNodeDoesNotBarItsGroup(t *testing.T) {
	w := newWorld(t)
	g := w.group("a", 4, 1)
	w.pod("busy", 4000, w.node(g))
	w.node(g, func(n *pb.Node) {
		n.CreatedUnix += 60
		n.Taints = []*providerv1.Taint{{Key: "debugging", Effect: "NoSchedule"}}
	})
	w.pending("web", 1, 1000)
	w.decide()
	w.wantGrowth(map[string]int{"a": 1})
}

func TestLateGPUsHoldTheirPlaceUntilTheStartupTime(t *testing.T) {
	w := newWorld(t).eager()
	g := w.group("gpu", 4, 1)
	g.Template.Allocatable[gpu] = "1"
	w.pending("train", 1, 1000, func(p *pb.Pod) { p.Spec.Requests.Other = map[string]int64{gpu: 1} })
	w.decide()
	w.obey()
	w.boot()
	w.after(14 * time.Minute)
	w.wantGrowth(nil)
	w.wantRemoved()
	w.after(2 * time.Minute)
	w.wantGrowth(map[string]int{"gpu": 1})
}

func TestTooManyUnreadyNodesHaltScaling(t *testing.T) {
	w := newWorld(t).eager()
	g, idle := w.group("a", 4, 1), w.group("b", 4, 1)
	for range 4 {
		w.node(g, func(n *pb.Node) { n.Ready = false })
	}
	spare := w.node(idle)
	w.pending("big", 2, 4000)
	w.decide()
	w.wantGrowth(nil)
	w.wantUnhelped("CLUSTER_UNHEALTHY", 1)
	w.wantKept(spare, "CLUSTER_UNHEALTHY")
}

func TestBuyingStopsWhenANewNodeDidNotHelp(t *testing.T) {
	for name, edit := range map[string]func(*pb.Node){
		"the scheduler declines it": func(*pb.Node) {},
		"it is not as described":    func(n *pb.Node) { n.Taints = []*providerv1.Taint{{Key: "surprise", Effect: "NoSchedule"}} },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			g := w.group("a", 4, 1)
			w.pod("busy", 4000, w.node(g))
			w.pending("web", 1, 1000)
			w.decide()
			w.obey()
			w.boot(edit)
			for range 5 {
				w.after(30 * time.Second)
				w.wantGrowth(nil)
			}
			w.wantUnhelped("NEW_NODE_DID_NOT_HELP", 1)
			if w.plan.GetStatus().GetUnneededNodes() != 1 {
				t.Fatalf("the useless node is not unneeded: %v", w.plan.GetKeptNodes())
			}
		})
	}
}

func TestATightPackingIsNotBoughtAgainWhileItBoots(t *testing.T) {
	w := newWorld(t)
	w.group("a", 10, 1)
	// 4+3+3 fills a node; a first fit pairs the fours and needs a third node.
	w.pending("four", 2, 4000)
	w.pending("three", 4, 3000)
	w.decide()
	w.wantGrowth(map[string]int{"a": 2})
	w.obey()
	w.after(time.Minute)
	w.wantGrowth(nil)
	w.wantUnhelped("WAITING_FOR_NODES", 1)

	w.pending("three", 3, 3000)
	w.after(time.Minute)
	w.wantGrowth(map[string]int{"a": 1})
}

func TestALargeMixedPurchaseComesInWaves(t *testing.T) {
	w := newWorld(t)
	w.group("a", 8, 1)
	w.pending("large", 30, 5000)
	w.pending("small", 90, 1000)
	w.decide()
	w.wantGrowth(map[string]int{"a": 30})
	if call := w.wantCall("a", growCall); call.GetTo() != 23 || w.plan.GetScaleUps()[0].GetDeferred() != 7 {
		t.Fatalf("the first wave is %v of %v", call, w.plan.GetScaleUps())
	}
	w.obey()
	w.after(time.Minute)
	w.wantCall("a", noCall)
	w.boot()
	w.schedule()
	w.after(time.Second)
	if w.wantCall("a", growCall); w.plan.GetScaleUps()[0].GetDeferred() != 0 {
		t.Fatalf("the last wave holds nodes back: %v", w.plan.GetScaleUps())
	}
}

func TestTheNextWaveWaitsWhileTheSchedulerIsStillBinding(t *testing.T) {
	w := newWorld(t)
	w.group("a", 8, 1)
	w.pending("large", 30, 5000)
	w.pending("small", 90, 1000)
	w.decide()
	w.obey()
	w.decide()
	w.boot()
	large := w.podsOn("")
	for i, node := range slices.Sorted(maps.Keys(w.nodes)) {
		bind(large[i], node)
		large[i].StartedUnix = w.now.Unix()
		w.putPod(large[i])
		w.after(5 * time.Second)
		w.wantCall("a", noCall)
	}
	w.after(20 * time.Second)
	w.wantCall("a", growCall)
}

func TestALiveMixedPurchaseIsOfOneKindOfMachine(t *testing.T) {
	w := newWorld(t)
	w.group("compute", 8, 1).Template.Allocatable["memory"] = "8Gi"
	w.group("memory", 8, 2).Template.Allocatable["memory"] = "56Gi"
	general := w.group("general", 8, 1.6)
	w.pending("solver", 40, 4000, func(p *pb.Pod) { p.Spec.Requests.Memory = 4 * gib })
	w.pending("cache", 40, 4000, func(p *pb.Pod) { p.Spec.Requests.Memory = 28 * gib })
	from := func(ledger *pb.Ledger, want map[string]int) {
		t.Helper()
		w.ledger = ledger
		w.decide()
		w.wantGrowth(want)
	}
	cheapest := map[string]int{"compute": 20, "memory": 20}
	from(nil, cheapest)
	from(&pb.Ledger{Id: "live"}, map[string]int{"general": 40})
	*general.PricePerHour = 3
	from(&pb.Ledger{Id: "live"}, cheapest)
}

func TestPriorityExpanderKeepsItsLastGoodConfiguration(t *testing.T) {
	w := newWorld(t)
	w.settings.Expander = []string{"priority"}
	w.group("cheap", 4, 1)
	w.group("reserved", 4, 2)
	configure := func(text string) {
		w.apply(&pb.Delta{ConfigMaps: []*pb.ConfigMap{{Namespace: "kube-system", Name: keys.PriorityConfigMap, Data: map[string]string{keys.PriorityKey: text}}}})
	}
	configure(`-5: [reserved]`)
	w.decide()
	configure(`10: ["(unclosed"]`)
	w.pending("web", 1, 1000)
	wantWarning(t, w.decide(), "last good version")
	w.wantGrowth(map[string]int{"reserved": 1})
}

func TestDryRunPutsNoActionInTheLedger(t *testing.T) {
	w := newWorld(t).eager()
	w.settings.DryRun = true
	idle := w.node(w.group("small", 1, 1))
	w.group("large", 8, 2)
	w.pending("web", 1, 8000)
	w.decide()
	w.wantGrowth(map[string]int{"large": 1})
	w.wantRemoved(idle)
	if w.wantCall("large", noCall); len(w.ledger.GetRemovals()) > 0 || !w.ledger.GetUnneeded()[0].GetDryRun() {
		t.Fatalf("the ledger has actions: %v", w.ledger)
	}
}

func TestANewerLedgerIsRefused(t *testing.T) {
	w := newWorld(t)
	_, _, err := decision.Decide(w.cluster, w.groups, w.settings, &pb.Ledger{Format: ledger.Format + 1}, w.now)
	if !errors.Is(err, decision.ErrNewerLedger) {
		t.Fatalf("got %v", err)
	}
}

func TestAMalformedDeltaChangesNothing(t *testing.T) {
	cluster := decision.NewCluster()
	err := cluster.Apply(&pb.Delta{
		Nodes: []*pb.Node{{Name: "good"}},
		Pods:  []*pb.Pod{{Name: "bad", Spec: &pb.PodSpec{Requests: &pb.Resources{Memory: -1}}}},
	})
	if err == nil || !strings.Contains(err.Error(), "bad") || cluster.Objects() != 0 {
		t.Fatalf("got %v and %d objects", err, cluster.Objects())
	}
}
