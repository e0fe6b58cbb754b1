package decision_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func queuesFile(queues string) string {
	return "partitions: [{name: default, queues: [" + queues + "]}]"
}

func etlOf(cores int) string {
	return queuesFile(fmt.Sprintf("{name: etl, resources: {max: {vcore: %d}}}", cores))
}

func inQueue(queue string) func(*pb.Pod) {
	return func(pod *pb.Pod) {
		pod.Spec.SchedulerName, pod.Labels[keys.YuniKornQueue], pod.Labels[keys.YuniKornAppID] = "yunikorn", queue, pod.GetOwnerName()
	}
}

func inGang(size int, placeholder bool) func(*pb.Pod) {
	return func(pod *pb.Pod) {
		pod.Annotations = map[string]string{
			keys.YuniKornTaskGroupName: "workers", keys.YuniKornPlaceholder: fmt.Sprint(placeholder),
			keys.YuniKornTaskGroups: fmt.Sprintf(`[{"name": "workers", "minMember": %d, "minResource": {"cpu": 1}}]`, size),
		}
	}
}

func unmarked(pod *pb.Pod) { pod.Unschedulable = false }

func (w *world) putQueues(name, text string) {
	w.apply(&pb.Delta{ConfigMaps: []*pb.ConfigMap{{Namespace: "yunikorn", Name: name, Data: map[string]string{keys.YuniKornQueuesKey: text}}}})
}

func TestQuotaIsBoughtOnceWhileItsNodesComeAndFill(t *testing.T) {
	w := newWorld(t)
	w.group("general", 4, 1)
	w.settings.YuniKornQueues = etlOf(8)
	w.pending("etl", 20, 1000, inQueue("root.etl"))
	w.decide()
	w.wantGrowth(map[string]int{"general": 2})
	for _, step := range []func(){w.obey, func() { w.boot() }, w.schedule} {
		step()
		w.after(time.Minute)
		w.wantGrowth(nil)
		w.wantUnhelped("QUEUE_QUOTA", 12)
	}
	wantWords(t, w.plan.GetUnhelpedPods()[0].GetDetail(), "root.etl", "vcore", "8 CPUs in use")
}

func TestAGangIsNotBoughtInWaves(t *testing.T) {
	w := newWorld(t)
	w.group("general", 4, 1)
	w.settings.YuniKornQueues = etlOf(1000)
	w.pending("wide", 30, 3000, inQueue("root.etl"), inGang(30, true))
	w.pending("small", 40, 1000, inQueue("root.etl"))
	up := w.decide().GetScaleUps()[0]
	if up.GetTo() != 33 || w.wantCall("general", growCall).GetTo() != 33 {
		t.Fatalf("the growth is %v, and the call %v", up, w.record("general").GetCall())
	}
}

func TestQueuesFollowTheConfigMaps(t *testing.T) {
	w := newWorld(t)
	w.group("general", 1, 1)
	w.settings.DryRun = true
	w.apply(&pb.Delta{Namespaces: []*pb.Namespace{{Name: "default", Annotations: map[string]string{keys.YuniKornNamespaceCPU: "1"}}}})
	w.pending("etl", 9, 1000, inQueue("root.etl"))
	wantWarning(t, w.decide(), "queues are not known")
	w.wantGrowth(map[string]int{"general": 9})
	for _, step := range []struct {
		name, text string
		nodes      int
	}{
		{keys.YuniKornConfigMap, "", 1}, // YuniKorn's own default, under which the namespace's quota holds
		{keys.YuniKornDefaultsConfigMap, etlOf(2), 2},
		{keys.YuniKornConfigMap, etlOf(3), 3},
		{keys.YuniKornConfigMap, "partitions: 7", 9},
	} {
		w.putQueues(step.name, step.text)
		w.decide()
		w.wantGrowth(map[string]int{"general": step.nodes})
	}
	wantWarning(t, w.plan, "yunikorn/yunikorn-configs is ignored")
}

func TestWhatCannotBeToldIsUnlimitedWithAWarning(t *testing.T) {
	w := newWorld(t)
	w.group("general", 1, 1)
	w.settings.YuniKornQueues = etlOf(1)
	w.pending("lost", 3, 1000, inQueue("root.gone"), func(pod *pb.Pod) { pod.Annotations = map[string]string{keys.YuniKornTaskGroups: "{"} })
	wantWarning(t, w.decide(), `treated as unlimited: no placement rule gives it "root.gone"`)
	wantWarning(t, w.plan, "no JSON list of task groups")
	w.wantGrowth(map[string]int{"general": 3})

	w.putQueues(keys.YuniKornConfigMap, "")
	w.settings.YuniKornQueues = ""
	w.apply(&pb.Delta{Namespaces: []*pb.Namespace{{Name: "default", Annotations: map[string]string{keys.YuniKornNamespaceQuota: `{"cpu": 1}`}}}})
	wantWarning(t, w.decide(), "the quota of namespace default is ignored")
	w.wantUnhelped("QUEUE_QUOTA", 0)
}

func TestExplainPodTellsOfItsQueue(t *testing.T) {
	w := newWorld(t)
	w.group("general", 4, 1)
	w.settings.YuniKornQueues = queuesFile("{name: team, resources: {max: {vcore: 2}}, queues: [{name: a}]}")
	team := inQueue("root.team.a")
	explain := func(pod *pb.Pod, words ...string) {
		t.Helper()
		got, err := decision.ExplainPod(w.cluster, w.groups, w.settings, w.ledger, w.now, "default/"+pod.GetName())
		must(t, err)
		wantWords(t, got.GetSummary(), words...)
	}
	explain(w.pod("wide", 3000, nil, team, unmarked), "has not marked it", "queue root.team is short of vcore", "needs 3 CPUs")
	placeholder := w.pod("gang", 1000, nil, team, inGang(1, true))
	explain(placeholder, "gets a new node", "Its queue is root.team.a.")
	explain(w.pod("gang", 1000, nil, team, inGang(1, false)), "placeholder default/"+placeholder.GetName())
	explain(w.pod("late", 2000, nil, team), "gets no node: queue root.team is short of vcore", "1 CPU for pods ahead")
	explain(w.pod("lost", 1000, nil, inQueue("root.gone")), "gets a new node", "cannot be told")
}

func TestAFaultyQueuesFileIsRefused(t *testing.T) {
	w := newWorld(t)
	w.settings.YuniKornQueues = "queues: []"
	_, checkErr := decision.Check(w.settings)
	_, _, decideErr := decision.Decide(w.cluster, w.groups, w.settings, nil, w.now)
	for _, err := range []error{checkErr, decideErr} {
		wantWords(t, fmt.Sprint(err), "yunikorn-queues: it has no partitions")
	}
}

// With any mix of gangs, single pods and limits: no queue is passed, no gang is split, each marked
// pod is accounted for once, and the order in which the cluster was indexed does not matter.
func TestQuotasAndGangsHoldInAnyPlan(t *testing.T) {
	check(t, func(t *rapid.T) {
		w := newWorld(t)
		w.group("general", 4, 1).MaxSize = rapid.Int32Range(0, 12).Draw(t, "nodes")
		teamMax, aMax := rapid.Int64Range(1, 60).Draw(t, "team"), rapid.Int64Range(1, 30).Draw(t, "a")
		w.settings.YuniKornQueues = queuesFile(fmt.Sprintf(
			"{name: team, resources: {max: {vcore: %d}}, queues: [{name: a, resources: {max: {vcore: %d}}}, {name: b}]}", teamMax, aMax))
		sizes := map[string]int{}
		for n := range rapid.IntRange(1, 25).Draw(t, "applications") {
			size, milli := rapid.IntRange(1, 6).Draw(t, "size"), 1000*rapid.Int64Range(1, 5).Draw(t, "cores")
			queue := inQueue("root.team." + rapid.SampledFrom([]string{"a", "b"}).Draw(t, "queue"))
			if app := fmt.Sprint("app", n); rapid.Bool().Draw(t, "gang") {
				sizes[app] = size
				w.pending(app, size, milli, queue, inGang(size, true))
				w.pending(app, rapid.IntRange(0, size).Draw(t, "real"), milli, queue, inGang(size, false), unmarked)
			} else {
				w.pending(app, size, milli, queue)
			}
		}
		rebuilt := decision.NewCluster()
		must(t, rebuilt.Apply(&pb.Delta{Pods: slices.Collect(maps.Values(w.pods))}))
		again, _, err := decision.Decide(rebuilt, w.groups, w.settings, w.ledger, w.now)
		must(t, err)
		if !proto.Equal(w.decide(), again) {
			t.Fatalf("one index plans\n%v\nand another\n%v", w.plan, again)
		}
		used, placed, mentions := map[string]int64{}, map[string]int{}, map[string]int{}
		for _, placement := range w.plan.GetPlacements() {
			pod := w.pods[strings.TrimPrefix(placement.GetPod(), "default/")]
			used[pod.GetLabels()[keys.YuniKornQueue]] += pod.GetSpec().GetRequests().GetMilliCpu() / 1000
			placed[pod.GetOwnerName()]++
			mentions[placement.GetPod()]++
		}
		if used["root.team.a"] > aMax || used["root.team.a"]+used["root.team.b"] > teamMax {
			t.Fatalf("the queues get %v", used)
		}
		for app, size := range sizes {
			if placed[app] != 0 && placed[app] != size {
				t.Fatalf("%d of the %d members of %s are placed", placed[app], size, app)
			}
		}
		for _, unhelped := range w.plan.GetUnhelpedPods() {
			mentions[unhelped.GetPod()]++
		}
		for name, pod := range w.pods {
			if n := mentions["default/"+name]; n > 1 || (n == 1) != pod.GetUnschedulable() {
				t.Fatalf("the plan names %s %d times: %v", name, n, w.plan)
			}
		}
	})
}

// BenchmarkQueues measures a round with 1,000 gangs of 20 pending, of which the queue allows half
// and the group has room for a little over a quarter.
func BenchmarkQueues(b *testing.B) {
	w := newWorld(b)
	w.group("general", 16, 1).MaxSize = 321
	w.settings.YuniKornQueues, w.settings.DryRun = etlOf(10_000), true
	for n := range 1000 {
		w.now = w.now.Add(time.Second)
		w.pending(fmt.Sprint("gang", n), 20, 1000, inQueue("root.etl"), inGang(20, true))
	}
	for b.Loop() {
		w.decide()
	}
	w.wantGrowth(map[string]int{"general": 320})
}
