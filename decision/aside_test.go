package decision_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/kube/aside"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/testing/stall"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

var pastALimit = constrained(&pb.Constraints{Tolerations: slices.Repeat([]*pb.Toleration{{Key: "k"}}, 257)})

func (w *world) wantSetAside(names ...string) {
	w.t.Helper()
	var got []string
	for _, one := range w.plan.GetSetAside() {
		got = append(got, one.GetObject().GetName())
	}
	if !slices.Equal(got, names) || len(names) > 0 && !strings.Contains(strings.Join(w.plan.GetWarnings(), "\n"), names[0]) {
		w.t.Fatalf("%q are set aside, want %q; warnings: %q", got, names, w.plan.GetWarnings())
	}
	status := w.plan.GetStatus()
	if int(status.GetSetAsideObjects()) != len(names) || !slices.EqualFunc(status.GetSetAsideNames(), names, strings.HasSuffix) {
		w.t.Fatalf("the status counts %d and names %q, want %q", status.GetSetAsideObjects(), status.GetSetAsideNames(), names)
	}
}

// wantEventsWords checks that a reason quotes the event of the first object that is set aside.
func (w *world) wantEventsWords(reason string) {
	w.t.Helper()
	if want := "is set aside: " + w.plan.GetSetAside()[0].GetDetail(); strings.Count(reason, want) != 1 {
		w.t.Fatalf("the reason is %q, want %q in it once", reason, want)
	}
}

func (w *world) explained(pod *pb.Pod) *pb.PodExplanation {
	w.t.Helper()
	in := decision.Input{Groups: w.groups, Settings: w.settings, Ledger: w.ledger, Now: w.now}
	explanation, err := w.cluster.ExplainPod(in, pod.GetNamespace()+"/"+pod.GetName())
	must(w.t, err)
	return explanation
}

func TestAPodsExplanationNamesTheAnnotationThatIsIgnored(t *testing.T) {
	w := newWorld(t)
	w.group("a", 4, 1)
	odd := w.pod("odd", 100, nil, func(pod *pb.Pod) { pod.SetAside = "its annotation x is ignored" })
	w.decide()
	w.wantGrowth(map[string]int{"a": 1})
	w.wantEventsWords(w.explained(odd).GetSummary())
}

func TestAPendingPodThatIsSetAsideStopsNoOther(t *testing.T) {
	w := newWorld(t)
	w.group("a", 4, 1)
	odd := w.pod("odd", 3000, nil, pastALimit)
	w.pending("web", 1, 3000)
	w.decide()
	w.wantGrowth(map[string]int{"a": 1})
	w.wantSetAside(odd.GetName())
	w.wantUnhelped("NOT_MODELLED", 1)
	w.wantEventsWords(w.plan.GetUnhelpedPods()[0].GetDetail())
	w.wantEventsWords(w.explained(odd).GetSummary())
	if verdict := w.explained(odd).GetGroups()[0]; !strings.HasPrefix(verdict.GetDetail(), "is set aside") {
		t.Errorf("the verdict is %v", verdict)
	}

	odd.Spec.Constraints = nil
	w.putPod(odd)
	w.obey()
	w.after(time.Minute)
	w.wantGrowth(map[string]int{"a": 1})
	w.wantSetAside()
}

func TestARunningPodThatIsSetAsideKeepsItsNodeAndItsRoom(t *testing.T) {
	w := newWorld(t).eager()
	g := w.group("a", 4, 1)
	held, other, empty := w.node(g), w.node(g), w.node(g)
	odd := w.pod("odd", 100, held, pastALimit, func(pod *pb.Pod) { pod.Annotations = map[string]string{keys.SafeToEvict: "true"} })
	w.pod("web", 100, other)
	w.decide()
	w.wantRemoved(empty) // The other node's pod may not count on room beside rules that are not known.
	w.wantSetAside(odd.GetName())
	w.wantEventsWords(w.wantKept(held, "BLOCKED_BY_POD"))
	w.wantEventsWords(w.explained(odd).GetSummary())

	w.dropPod(odd.GetName())
	w.decide()
	w.wantSetAside()
}

func TestABudgetThatIsSetAsideProtectsItsNamespace(t *testing.T) {
	for _, selector := range []*pb.LabelSelector{
		{Requirements: []*pb.Requirement{{Key: "app", Operator: "Like"}}},
		{Requirements: slices.Repeat(ofApp("web").GetRequirements(), 1001)},
	} {
		w := newWorld(t).eager()
		g := w.group("a", 4, 1)
		covered, elsewhere, busy := w.node(g), w.node(g), w.node(g)
		w.pod("web", 100, covered)
		w.pod("db", 100, elsewhere, func(pod *pb.Pod) { pod.Namespace = "other" })
		w.pod("big", 3000, busy)
		w.apply(&pb.Delta{Budgets: []*pb.Budget{{Namespace: "default", Name: "odd", Selector: selector, DisruptionsAllowed: 5}}})
		w.decide()
		w.wantRemoved(elsewhere)
		w.wantSetAside("odd")
		w.wantEventsWords(w.wantKept(covered, "BLOCKED_BY_BUDGET"))
	}
}

func TestANodeThatIsSetAsideIsNeitherRemovedNorCountedOn(t *testing.T) {
	w := newWorld(t).eager()
	odd := w.node(w.group("a", 4, 1), func(node *pb.Node) {
		node.Taints = slices.Repeat([]*providerv1.Taint{{Key: "k", Effect: "PreferNoSchedule"}}, 257)
	})
	w.decide()
	w.after(time.Hour)
	w.wantRemoved()
	w.wantCall("a", noCall)
	w.wantSetAside(odd.GetName())
	w.wantEventsWords(w.wantKept(odd, "SCALE_DOWN_DISABLED"))
	w.wantEventsWords(w.explained(w.pod("web", 1000, nil)).GetNodes()[0].GetDetail())
	w.decide()
	w.wantGrowth(map[string]int{"a": 1})
}

func TestStorageThatIsSetAsideIsNamedInItsPodsReason(t *testing.T) {
	for _, delta := range []*pb.Delta{
		{Claims: []*pb.Claim{aside.Because(&pb.Claim{Namespace: "default", Name: "data"}, "it is odd")}},
		{
			Claims:  []*pb.Claim{{Namespace: "default", Name: "data", Bound: true, VolumeName: "v"}},
			Volumes: []*pb.Volume{aside.Because(&pb.Volume{Name: "v"}, "it is odd")},
		},
	} {
		w := newWorld(t)
		w.group("a", 4, 1)
		w.apply(delta)
		w.pod("db", 100, nil, func(pod *pb.Pod) { pod.Claims = []string{"data"} })
		w.decide()
		w.wantUnhelped("NO_GROUP_FITS", 1)
		w.wantEventsWords(w.plan.GetUnhelpedPods()[0].GetDetail())
	}
}

func TestADaemonSetThatIsSetAsideStillTakesRoomOnNewNodes(t *testing.T) {
	w := newWorld(t)
	w.group("a", 4, 1)
	daemon := &pb.Pod{Spec: &pb.PodSpec{Requests: &pb.Resources{MilliCpu: 1000}}}
	pastALimit(daemon)
	w.apply(&pb.Delta{DaemonSets: []*pb.DaemonSet{{Namespace: "default", Name: "odd", Spec: daemon.GetSpec()}}})
	w.pending("web", 2, 2000)
	w.decide()
	w.wantGrowth(map[string]int{"a": 2})
	w.wantSetAside("odd")
}

func TestRequestsThatWouldWrapRoundLeaveNoRoom(t *testing.T) {
	w := newWorld(t)
	full := w.node(w.group("a", 4, 1), func(node *pb.Node) { node.Allocatable.Pods = 10_000 })
	for range 4096 {
		w.pod("huge", math.MaxInt64, full)
	}
	w.pending("web", 1, 1000)
	w.decide()
	w.wantGrowth(map[string]int{"a": 1})
}

func TestManyObjectsThatAreSetAsideDoNotFloodThePlan(t *testing.T) {
	w := newWorld(t)
	w.group("a", 4, 1)
	w.pending("odd", 600, 100, func(pod *pb.Pod) { pod.StartedUnix = math.MaxInt64 })
	if plan := w.decide(); len(plan.GetSetAside()) != 500 || len(plan.GetWarnings()) != 11 {
		t.Errorf("%d are listed, with %d warnings", len(plan.GetSetAside()), len(plan.GetWarnings()))
	}
	if status := w.plan.GetStatus(); status.GetSetAsideObjects() != 600 || len(status.GetSetAsideNames()) != 5 {
		t.Errorf("the status counts %d and names %q", status.GetSetAsideObjects(), status.GetSetAsideNames())
	}
}

func TestABrokenDocumentIsSetAsideInWordsThatCanBeSent(t *testing.T) {
	w := newWorld(t)
	w.settings.Expander = []string{"priority"}
	w.group("a", 4, 1)
	w.apply(&pb.Delta{ConfigMaps: []*pb.ConfigMap{
		{Namespace: "yunikorn", Name: keys.YuniKornConfigMap, Data: map[string]string{keys.YuniKornQueuesKey: "partitions: ["}},
		{Namespace: "kube-system", Name: keys.PriorityConfigMap, Data: map[string]string{keys.PriorityKey: "1: [!!binary /w==]"}},
	}})
	w.pending("web", 1, 1000)
	_, err := proto.Marshal(w.decide())
	must(t, err)
	w.wantGrowth(map[string]int{"a": 1})
	w.wantSetAside(keys.YuniKornConfigMap, keys.PriorityConfigMap)
}

// FuzzObjects decides on whatever an agent may send, beside a small cluster that is sound.
func FuzzObjects(f *testing.F) {
	for _, delta := range oddObjects() {
		data, err := proto.Marshal(delta)
		must(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		stall.Limit(t)
		delta := new(pb.Delta)
		if proto.Unmarshal(data, delta) != nil {
			return
		}
		aside.ScreenAll(delta)
		for _, kind := range deltas.Kinds {
			for _, object := range kind.In(delta) {
				if again := aside.Screen(object); again != object && len(data) < 256<<10 {
					t.Fatalf("the stand-in %v is past a limit itself: %s", object, aside.Detail(again))
				}
			}
		}
		w := newWorld(t).eager()
		w.settings.Expander = []string{"priority", "least-waste"}
		g := w.group("a", 4, 1)
		w.pod("web", 100, w.node(g))
		w.pod("web", 100, w.node(g))
		w.pending("web", 1, 3950)
		if w.cluster.Apply(delta) != nil {
			return
		}
		for range 2 {
			plan, next, err := w.cluster.Decide(decision.Input{Groups: w.groups, Settings: w.settings, Ledger: w.ledger, Now: w.now, Live: true})
			must(t, err)
			_, err = protojson.Marshal(plan) // It refuses bad times as well as bad text.
			must(t, err)
			_, err = ledger.Encode(next)
			must(t, err)
			w.ledger, w.now = next, w.now.Add(time.Hour)
		}
	})
}

func oddObjects() []*pb.Delta {
	pod := func(node string, annotations map[string]string, c *pb.Constraints) []*pb.Pod {
		pod := &pb.Pod{
			Namespace: "default", Name: "odd", OwnerKind: "Job", Labels: map[string]string{"app": "web"}, Annotations: annotations, CreatedUnix: 1e9, StartedUnix: 1e9,
			Spec: &pb.PodSpec{Requests: &pb.Resources{MilliCpu: 500, Other: map[string]int64{gpu: 0}}, Constraints: c},
		}
		bind(pod, node)
		return []*pb.Pod{pod}
	}
	large := &pb.NodeSelector{Terms: []*pb.NodeSelectorTerm{{Labels: []*pb.Requirement{{Key: "size", Operator: "Gt", Values: []string{"3"}}}}}}
	gang := pod("", map[string]string{
		keys.YuniKornAppID: "x", keys.YuniKornQueue: "root.a", keys.YuniKornTaskGroupName: "w", keys.YuniKornPlaceholder: "true",
		keys.YuniKornTaskGroups: `[{"name":"w","minMember":2147483647,"minResource":{"cpu":"9e18"}}]`,
	}, nil)
	gang[0].Spec.SchedulerName = "yunikorn"
	mounting := pod("", nil, nil)
	mounting[0].Claims = []string{"data"}
	return []*pb.Delta{
		{Pods: pod("", map[string]string{keys.PodScaleUpDelay: "2562047h"}, &pb.Constraints{NodeAffinity: large, HostPorts: []*pb.HostPort{{Port: 80}}})},
		{Pods: pod("a-1", map[string]string{keys.DoNotDisrupt: "2562047h"}, &pb.Constraints{AntiAffinity: []*pb.AffinityTerm{{Selector: ofApp("web"), TopologyKey: keys.Hostname}}})},
		{Pods: pod("", nil, &pb.Constraints{
			Spreads:     []*pb.Spread{{Selector: ofApp("web"), TopologyKey: keys.Hostname, MaxSkew: 1, MinDomains: math.MaxInt32}},
			Tolerations: []*pb.Toleration{{Key: "k", Operator: "Lt", Value: "9"}},
			Preferences: &pb.Preferences{Nodes: []*pb.PreferredNodes{{Weight: math.MaxInt32, Selector: large}}},
		})},
		{
			Pods: gang, Namespaces: []*pb.Namespace{{Name: "default", Annotations: map[string]string{keys.YuniKornNamespaceQuota: `{"cpu":"1"}`}}},
			ConfigMaps: []*pb.ConfigMap{{Name: keys.YuniKornConfigMap, Data: map[string]string{keys.YuniKornQueuesKey: "partitions: [{queues: [{name: a}]}]"}}},
		},
		{
			Pods: mounting, Claims: []*pb.Claim{{Namespace: "default", Name: "data", StorageClass: "s", Request: math.MaxInt64}},
			StorageClasses:    []*pb.StorageClass{{Name: "s", Provisioner: "d", WaitForFirstConsumer: true}},
			Volumes:           []*pb.Volume{{Name: "v", StorageClass: "s", Available: true, NodeAffinity: large}},
			CsiNodes:          []*pb.CsiNode{{Name: "a-1", VolumeLimits: map[string]int32{"d": -1}}},
			StorageCapacities: []*pb.StorageCapacity{{Name: "c", StorageClass: "s", NodeTopology: ofApp("web"), Capacity: new(int64(1))}},
		},
		{Budgets: []*pb.Budget{{Namespace: "default", Name: "b", Selector: ofApp("web"), DisruptionsAllowed: math.MinInt32, ExpectedPods: math.MaxInt32}}},
		{DaemonSets: []*pb.DaemonSet{{Name: "d", Spec: &pb.PodSpec{Requests: &pb.Resources{MilliCpu: math.MaxInt64, Memory: -1}}}}},
		{Nodes: []*pb.Node{{
			Name: "a-1", Labels: map[string]string{keys.NodeGroup: "a", "size": "4"}, Ready: true, CreatedUnix: 1e9, ReadyChangedUnix: 1e9,
			Allocatable: &pb.Resources{MilliCpu: math.MaxInt64, Pods: 1}, Taints: []*providerv1.Taint{{Key: keys.ToBeDeletedTaint, Value: "9", Effect: "NoSchedule"}},
		}}},
		{ConfigMaps: []*pb.ConfigMap{{Name: keys.PriorityConfigMap, Data: map[string]string{keys.PriorityKey: "1: [a.*]"}}}},
	}
}
