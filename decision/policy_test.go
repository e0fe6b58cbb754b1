package decision_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

const (
	includeTainted = "include_tainted_in_capacity: true"
	excludePods    = "exclude_tainted_node_pods: true"
)

// underPolicy adds a group that taints three nodes a scan below 50%, and grows above 70%.
func (w *world) underPolicy(cores int, moreKeys ...string) *providerv1.Group {
	w.settings.EscalatorConfig = `node_groups:
- name: batch
  label_key: pool
  label_value: batch
  cloud_provider_group_name: batch
  scale_up_threshold_percent: 70
  taint_upper_capacity_threshold_percent: 50
  taint_lower_capacity_threshold_percent: 10
  slow_node_removal_rate: 3
  fast_node_removal_rate: 3
  scale_up_cool_down_period: 5m
  soft_delete_grace_period: 10m
  hard_delete_grace_period: 2h
  ` + strings.Join(moreKeys, "\n  ")
	g := w.group("batch", cores, 1)
	g.Template.Labels["pool"] = "batch"
	return g
}

func inPool(pod *pb.Pod) {
	pod.Spec.Constraints = &pb.Constraints{NodeSelector: map[string]string{"pool": "batch"}}
}

func (w *world) taintedFor(length time.Duration) func(*pb.Node) {
	return func(node *pb.Node) {
		node.Taints = []*providerv1.Taint{{Key: keys.EscalatorTaint, Value: strconv.FormatInt(w.now.Add(-length).Unix(), 10), Effect: "NoSchedule"}}
	}
}

// retaint has the agent carry out the ledger's taint changes.
func (w *world) retaint() {
	for _, change := range w.ledger.GetTaintChanges() {
		node := w.nodes[change.GetNode()]
		if node.Taints = nil; change.GetAdd() {
			w.taintedFor(w.now.Sub(change.GetTime().AsTime()))(node)
		}
		w.putNode(node)
	}
}

// scan lets a minute pass, decides, and has everyone else do their part.
func (w *world) scan() *pb.PolicyStatus {
	w.t.Helper()
	w.after(time.Minute)
	w.retaint()
	w.obey()
	w.boot()
	w.drain()
	w.schedule()
	return w.reading()
}

func (w *world) reading() *pb.PolicyStatus { return w.plan.GetStatus().GetGroups()[0].GetPolicy() }

func (w *world) wantTaints(taints, untaints int) {
	w.t.Helper()
	if len(w.plan.GetTaints()) != taints || len(w.plan.GetUntaints()) != untaints {
		w.t.Fatalf("tainted %v and untainted %v, want %d and %d", w.plan.GetTaints(), w.plan.GetUntaints(), taints, untaints)
	}
}

// ninetyTwo is 92 nodes at 48%, whose jobs never end.
func ninetyTwo(t *testing.T, option string, tainted int) *world {
	w := newWorld(t)
	g := w.underPolicy(100, option)
	for n := range 92 {
		node := w.node(g, func(node *pb.Node) {
			if n < tainted {
				w.taintedFor(time.Minute)(node)
			}
		})
		w.pod("job", 24_000, node, inPool)
		w.pod("job", 24_000, node, inPool)
	}
	return w
}

func TestNinetyTwoNodesShrinkWithoutReversal(t *testing.T) {
	for option, want := range map[string]struct {
		readings string
		nodes    int
	}{
		// Its own taints lift the reading past the mark, and tainting stops.
		"": {"48.0 49.6 51.3", 86},
		// Tainting goes on until one more would put the whole demand above 70%: 44.16 / 0.7 is 63.1.
		includeTainted: {"48.0", 64},
		excludePods:    {"48.0", 64},
	} {
		t.Run(option, func(t *testing.T) {
			w := ninetyTwo(t, option, 0)
			scan := func() *pb.PolicyStatus {
				status := w.scan()
				if len(w.plan.GetUntaints())+len(w.plan.GetScaleUps()) > 0 || len(w.plan.GetTaints()) > 3 {
					t.Fatalf("at %v: untaints %v, growth %v, taints %v", status, w.plan.GetUntaints(), w.growth(), w.plan.GetTaints())
				}
				return status
			}
			var readings []string
			for range 30 {
				readings = append(readings, fmt.Sprintf("%.1f", scan().GetCpuPercent()))
			}
			if got := strings.Join(slices.Compact(readings), " "); got != want.readings || len(w.nodes) != 92 || int(w.reading().GetUntaintedNodes()) != want.nodes {
				t.Fatalf("it read %s and ended as %v, want %s and %d of 92 nodes untainted", got, w.reading(), want.readings, want.nodes)
			}
			// The hard period then moves the jobs to the nodes that are left.
			w.now, w.settings.MaxDrainParallelism = w.now.Add(2*time.Hour), 10
			for range 30 {
				scan()
			}
			if len(w.nodes) != want.nodes || len(w.podsOn("")) > 0 || w.reading().GetCpuPercent() > 70 {
				t.Fatalf("%d nodes are left, reading %v, with %d pods pending", len(w.nodes), w.reading(), len(w.podsOn("")))
			}
		})
	}
}

func TestTwentyFourTaintsMoveTheReadingOnlyWithNeitherOption(t *testing.T) {
	for option, want := range map[string]float64{"": 65, includeTainted: 48, excludePods: 48} {
		w := ninetyTwo(t, option, 24)
		if got := w.scan().GetCpuPercent(); math.Round(got) != want {
			t.Errorf("with %q it reads %v, want %v", option, got, want)
		}
	}
}

func TestTaintsNeverLeaveTheWholeDemandAboveTheThreshold(t *testing.T) {
	check(t, func(t *rapid.T) {
		w := newWorld(t)
		g, demand := w.underPolicy(10, rapid.SampledFrom([]string{"", includeTainted, excludePods}).Draw(t, "option")), int64(0)
		for range rapid.IntRange(1, 12).Draw(t, "nodes") {
			node := w.node(g, rapid.SampledFrom([]func(*pb.Node){
				func(*pb.Node) {}, func(*pb.Node) {}, w.taintedFor(0), func(node *pb.Node) { node.Unschedulable = true },
			}).Draw(t, "state"))
			demand += w.pod("job", 1000*rapid.Int64Range(1, 7).Draw(t, "cores"), node, inPool).GetSpec().GetRequests().GetMilliCpu()
		}
		shrunk := false
		for range 8 {
			left := int64(w.scan().GetUntaintedNodes()) - int64(len(w.plan.GetTaints()))
			if len(w.plan.GetTaints()) > 0 && demand > left*7000 {
				t.Fatalf("%d milli-CPUs are left with %d nodes", demand, left)
			}
			if shrunk = shrunk || len(w.plan.GetTaints()) > 0; shrunk && len(w.plan.GetUntaints())+len(w.plan.GetScaleUps()) > 0 {
				t.Fatalf("it reverses: %v", w.plan)
			}
		}
	})
}

func TestTaintRatesAreForAScanHoweverOftenRoundsCome(t *testing.T) {
	w := newWorld(t)
	g := w.underPolicy(10, "taint_effect: PreferNoSchedule")
	for range 9 {
		w.node(g)
	}
	w.decide()
	w.wantTaints(3, 0)
	if effect := w.ledger.GetTaintChanges()[0].GetEffect(); effect != "PreferNoSchedule" {
		t.Errorf("the taint's effect is %s", effect)
	}
	for range 5 {
		w.after(10 * time.Second)
		w.wantTaints(0, 0)
	}
	// The agent has not caught up, and the first three count as tainted all the same.
	w.after(10 * time.Second)
	w.wantTaints(3, 0)
	if len(w.ledger.GetTaintChanges()) != 6 {
		t.Errorf("the ledger has %v", w.ledger.GetTaintChanges())
	}
}

func TestThePolicyBuysOnceAndThenCoolsDown(t *testing.T) {
	w := newWorld(t)
	w.underPolicy(10)
	w.pending("job", 14, 1000, inPool)
	w.decide()
	w.wantGrowth(map[string]int{"batch": 2})
	w.obey()
	w.after(10 * time.Second)
	w.wantGrowth(nil)
	w.scan()
	w.pending("more", 4, 1000, inPool)
	w.schedule()
	if status := w.scan(); !status.GetLocked() || status.GetCpuPercent() != 90 {
		t.Fatalf("the reading is %v", status)
	}
	w.wantGrowth(nil)
	w.after(5 * time.Minute)
	w.wantGrowth(map[string]int{"batch": 1})
}

func TestTheCoolDownHoldsTaintsButNotAStarvingPod(t *testing.T) {
	w := newWorld(t)
	w.underPolicy(10)
	job := w.pod("job", 9000, nil, inPool)
	w.scan()
	w.dropPod(job.GetName())
	w.scan()
	w.wantTaints(0, 0)
	w.pending("wide", 3, 6000, inPool)
	w.scan()
	w.wantGrowth(map[string]int{"batch": 1})
}

func TestThePolicyRespectsBackoff(t *testing.T) {
	w := newWorld(t)
	w.underPolicy(10)
	w.pending("job", 14, 1000, inPool)
	w.decide()
	w.obey()
	w.after(10 * time.Second)
	w.after(16 * time.Minute)
	w.wantEvent(pb.EventKind_EVENT_KIND_SCALE_UP_TIMED_OUT)
	w.wantGrowth(nil)
	w.wantUnhelped("GROUP_BACKED_OFF", 14)
}

func TestAnOldNodeIsRotatedOut(t *testing.T) {
	w := newWorld(t)
	old := w.node(w.underPolicy(10, "min_nodes: 1", "max_nodes: 5", "max_node_age: 12h"))
	for range 25 {
		w.scan()
	}
	if len(w.nodes) != 1 || w.nodes[old.GetName()] != nil {
		t.Fatalf("the nodes are %v", w.nodes)
	}
}

func TestDryModeOnlyReports(t *testing.T) {
	w := newWorld(t)
	g := w.underPolicy(10, "dry_mode: true")
	idle, due := w.node(g), w.node(g, w.taintedFor(time.Hour))
	wantWarning(t, w.decide(), "would otherwise taint "+idle.GetName()+"; remove "+due.GetName())
	if len(w.ledger.GetTaintChanges())+len(w.ledger.GetRemovals()) > 0 {
		t.Fatalf("the ledger has %v", w.ledger)
	}
	w.pending("job", 30, 1000, inPool)
	wantWarning(t, w.decide(), "would otherwise grow from 2 to 5")
	w.wantCall("batch", noCall)
}

func TestAPolicyNodeIsExplainedByItsGroupsReading(t *testing.T) {
	w := newWorld(t)
	g := w.underPolicy(10)
	node := w.node(g, w.taintedFor(time.Hour))
	job := w.pod("job", 6000, node, inPool)
	w.node(g)
	got, err := decision.ExplainNode(w.cluster, w.groups, w.settings, w.ledger, w.now, node.GetName())
	must(t, err)
	if got.GetUtilization() != 0.6 || got.GetKept().GetReason() != "NOT_EMPTY" {
		t.Errorf("got %v", got)
	}
	wantWords(t, got.GetKept().GetDetail(), job.GetName(), "2026-01-02T01:00:00Z")
}
