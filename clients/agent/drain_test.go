package agent_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func TestARemovalFromTaintToDeletedNode(t *testing.T) {
	inWorld(t, func(w *world) {
		slow := func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3600)) }
		w.put(newNode("a", tainted("theirs")), newNode("b"), newPod("elsewhere", "b"), newPod("logs", "a", daemon),
			newPod("a-small", "a", requesting("1")), newPod("b-large", "a", requesting("2"), slow))
		p := w.start(agent.Config{})
		w.commit(removing("a"))

		w.wait(4 * time.Second)
		w.wantTaints("a", "theirs", keys.ToBeDeletedTaint)
		w.wantEvicted("a-small", false)

		w.wait(10 * time.Second)
		if got := p.made("/eviction"); len(got) != 2 || !strings.Contains(got[0], "b-large") {
			w.Fatalf("the evictions are %q, want the large pod's and then the small one's", got)
		}
		if grace := *w.pod("b-large").DeletionGracePeriodSeconds; grace != 600 {
			w.Errorf("the grace period is %d s, want it cut to 600", grace)
		}
		w.wantPhase("a", draining, "")

		w.remove(w.pod("a-small"))
		w.remove(w.pod("b-large"))
		w.wait(10 * time.Second)
		w.wantEvicted("logs", true)
		w.remove(w.pod("logs"))
		w.wait(10 * time.Second)
		w.wantPhase("a", drained, "")
		w.wantEvicted("elsewhere", false)
		if w.node("a").Spec.Unschedulable {
			w.Error("the node was cordoned")
		}

		w.commit(deletingMachine("a"))
		w.wait(time.Minute)
		w.wantTaints("a", "theirs", keys.ToBeDeletedTaint)
		w.commit(func(l *pb.Ledger) { l.Removals[0].Phase, l.Groups[0].Call = gone, nil })
		w.wait(time.Second)
		if w.node("a") != nil || w.node("b") == nil {
			w.Error("want node a deleted and node b kept")
		}
		if got := p.metric("cluster_autoscaler_evicted_pods_total", "eviction_result=succeeded"); got != 3 {
			w.Errorf("%v evictions were counted, want 3", got)
		}
		if len(containing(w.events(), "Pod/a-small ScaleDown:")) != 1 || len(containing(w.events(), "Node/a ScaleDown:")) != 1 {
			w.Errorf("the events are %q", w.events())
		}
	})
}

func TestWhatTheLiveLookFinds(t *testing.T) {
	bare := func(pod *corev1.Pod) { pod.OwnerReferences = nil }
	notReady := func(pod *corev1.Pod) { pod.Status.Conditions = nil }
	forced := func(removal *pb.Removal) { removal.Forced = true }
	lenient := newBudget("web", 1, 0)
	lenient.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	type objects = []simcluster.Object
	for name, c := range map[string]struct {
		lands   objects
		removal func(*pb.Removal)
		// failure is empty if the pod "late" is to be evicted.
		failure string
	}{
		"an ordinary pod":            {lands: objects{newPod("late", "a")}},
		"a pod on an empty node":     {lands: objects{newPod("late", "a")}, removal: empty, failure: "default/late has landed"},
		"an expendable one there":    {lands: objects{newPod("late", "a", func(p *corev1.Pod) { p.Spec.Priority = new(int32(-11)) })}, removal: empty},
		"a bare pod":                 {lands: objects{newPod("late", "a", bare)}, failure: "no controller"},
		"a bare pod, forced":         {lands: objects{newPod("late", "a", bare)}, removal: forced},
		"a protected pod, forced":    {lands: objects{newPod("late", "a", annotated(keys.SafeToEvict, "false"))}, removal: forced, failure: "safe-to-evict"},
		"a spent budget":             {lands: objects{newPod("late", "a"), newPod("free", "a", func(p *corev1.Pod) { p.Labels = nil }), newBudget("web", 1, 1)}, failure: "budget web allows no eviction"},
		"two budgets":                {lands: objects{newPod("late", "a"), newBudget("one", 0, 1), newBudget("two", 0, 1)}, failure: "both cover it"},
		"an unready pod, by default": {lands: objects{newPod("late", "a", notReady), newBudget("web", 1, 0)}, failure: "allows no eviction"},
		"an unready pod, allowed":    {lands: objects{newPod("late", "a", notReady), lenient}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(newNode("a"))
				p := w.start(agent.Config{})
				w.commit(removing("a", func(removal *pb.Removal) {
					if c.removal != nil {
						c.removal(removal)
					}
				}))
				w.wait(3 * time.Second)
				w.put(c.lands...)
				w.wait(10 * time.Second)
				w.wantEvicted("late", c.failure == "")
				if c.failure == "" {
					return
				}
				w.wantPhase("a", failed, c.failure)
				w.wantTaints("a")
				if got := p.made("/eviction"); len(got) > 0 {
					w.Errorf("a drain that could not finish asked for %q", got)
				}
			})
		})
	}
}

func TestARefusedEvictionIsRetried(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newNode("b"), newPod("first", "a"), newPod("second", "a"), newBudget("web", 1, 2))
		w.start(agent.Config{})
		w.commit(removing("a"))
		w.wait(time.Minute)
		w.wantEvicted("first", true)
		w.wantEvicted("second", false)
		w.put(newPod("replacement", "b"))
		w.wait(10 * time.Second)
		w.wantEvicted("second", true)
	})
}

func TestTheEvictionTimeRunsAcrossLeaders(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newPod("first", "a"), newPod("second", "a"), newBudget("web", 1, 2))
		first := w.start(agent.Config{})
		w.commit(removing("a"))
		w.wait(80 * time.Second)
		first.kill()
		second := w.start(agent.Config{})
		w.wait(35 * time.Second)
		w.wantPhase("a", draining, "")
		w.wantTaints("a", keys.ToBeDeletedTaint)
		w.wait(20 * time.Second)
		w.wantPhase("a", failed, "could not be evicted in 2m0s")
		w.wantTaints("a")
		if got := second.metric("cluster_autoscaler_evicted_pods_total", "eviction_result=failed"); got != 1 {
			w.Errorf("%v failed evictions were counted, want 1", got)
		}
	})
}

func TestACancelledDrainStopsAndIsUndone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newPod("first", "a"), newPod("second", "a"), newBudget("web", 1, 2))
		w.start(agent.Config{})
		w.commit(removing("a"))
		w.wait(20 * time.Second)
		w.commit(func(l *pb.Ledger) { l.Removals = nil })
		w.remove(newBudget("web", 0, 0))
		w.wait(time.Minute)
		w.wantEvicted("second", false)
		w.wantTaints("a")
		if annotations := w.node("a").Annotations; len(annotations) > 0 {
			w.Errorf("the node is left with %v", annotations)
		}
	})
}

func TestAnEvictionSparesANewPodOfTheSameName(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newNode("b"), newPod("db-0", "a"))
		p := w.start(agent.Config{})
		p.through(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if strings.HasSuffix(request.URL.Path, "/eviction") {
				w.remove(w.pod("db-0"))
				w.put(newPod("db-0", "b", func(pod *corev1.Pod) { pod.UID = "another" }))
			}
			return next.RoundTrip(request)
		})
		w.commit(removing("a"))
		w.wait(20 * time.Second)
		w.wantPhase("a", drained, "")
		w.wantEvicted("db-0", false)
	})
}

func TestDelayDeletionAnnotationsAreWaitedFor(t *testing.T) {
	inWorld(t, func(w *world) {
		delayed := func(node *corev1.Node) { node.Annotations[keys.DelayDeletionPrefix+"backup"] = "" }
		w.put(newNode("released", delayed), newNode("forgotten", delayed))
		w.start(agent.Config{})
		w.commit(removing("released", empty))
		w.commit(removing("forgotten", empty))
		w.wait(time.Minute)
		w.wantPhase("released", draining, "")
		node := w.node("released")
		delete(node.Annotations, keys.DelayDeletionPrefix+"backup")
		w.put(node)
		w.wait(10 * time.Second)
		w.wantPhase("released", drained, "")
		w.wantPhase("forgotten", draining, "")
		w.wait(65 * time.Second)
		w.wantPhase("forgotten", drained, "")
	})
}

func TestTheDaemonsOfAnEmptyNodeAreEvictedOnlyOnRequest(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newPod("quiet", "a", daemon), newPod("asks", "a", daemon, annotated(keys.EnableDaemonSetEviction, "true")))
		w.start(agent.Config{})
		w.commit(removing("a", empty))
		w.wait(90 * time.Second) // Its kubelet never confirms, so the pod is given up on.
		w.wantPhase("a", drained, "")
		w.wantEvicted("quiet", false)
		w.wantEvicted("asks", true)
	})
}

func TestAPodThatOutlastsTheLongestGraceFailsTheDrain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newPod("slow", "a", func(pod *corev1.Pod) {
			pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(24 * time.Hour)))
		}))
		w.start(agent.Config{})
		w.commit(removing("a"))
		w.wait(12 * time.Minute)
		w.wantPhase("a", draining, "")
		w.wait(2 * time.Minute)
		w.wantPhase("a", failed, "still terminating")
	})
}

func TestTheLastLiveReadKeepsAMachine(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*world)
		failure string
	}{
		"a pod has landed": {func(w *world) { w.put(newPod("late", "a")) }, "default/late has landed"},
		"the operator has protected it": {func(w *world) {
			node := w.node("a")
			node.Annotations[keys.ScaleDownDisabled] = "true"
			w.put(node)
		}, keys.ScaleDownDisabled},
		"another node runs on it": {func(w *world) {
			w.put(newNode("twin", func(node *corev1.Node) { node.Spec.ProviderID = "test://a" }))
			w.wait(time.Second)
		}, "node twin has the same provider ID"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(newNode("a"))
				w.start(agent.Config{})
				w.commit(removing("a", empty))
				w.wait(10 * time.Second)
				w.wantPhase("a", drained, "")
				c.change(w)
				if w.propose(deletingMachine("a")) || slices.ContainsFunc(w.stored().GetGroups(), func(g *pb.GroupRecord) bool { return g.GetCall() != nil }) {
					w.Fatal("the deletion was committed")
				}
				w.wantPhase("a", failed, c.failure)
				w.wantTaints("a")
			})
		})
	}
}
