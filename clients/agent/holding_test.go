package agent_test

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/kube/hold"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func TestAPurchaseIsSteeredFromBootToBinding(t *testing.T) {
	inWorld(t, func(w *world) {
		small := w.putPending(2)
		w.put(pendingPod("large", "3"), pendingPod("unplanned", "2"))
		p := w.start(steers)
		w.plan(holdOn(0, "", small), holdOn(1, "", placesOf("3", 1)))
		w.wantSteered(podName(0), 0)
		w.wantSteered(podName(1), 0)
		w.wantSteered("large", 1)
		w.wantSteered("unplanned")

		w.put(newNode("a", booting, tainted("theirs")), newNode("b", booting))
		w.wait(moment)
		w.plan(holdOn(0, "a", small), holdOn(1, "b", placesOf("3", 1)))
		w.wantTaints("a", corev1.TaintNodeNotReady, "theirs", keys.HoldTaint)
		for pod, node := range map[string]string{podName(0): "a", "large": "b"} {
			taints, tolerations := w.node(node).Spec.Taints, w.pod(pod).Spec.Tolerations
			taint := taints[len(taints)-1]
			want := corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpEqual, Value: taint.Value, Effect: corev1.TaintEffectNoSchedule}
			if len(tolerations) != 2 || tolerations[1] != want || taint.Effect != want.Effect {
				w.Errorf("%s has %v, and %s has %v", node, taints, pod, tolerations)
			}
		}

		w.change("a", ready)
		w.change("b", ready)
		w.bind(podName(0), "a")
		w.bind(podName(1), "a")
		w.wait(timeout / 2)
		w.wantHeld("a", "b") // The room that a has to spare would draw b's pod.
		w.bind("large", "b")
		w.wait(moment)
		w.wantTaints("a", "theirs")
		w.wantTaints("b")
		w.wait(time.Minute)
		w.wantLifts(p, map[string]float64{"bound": 2})
		w.wantPatches(p, map[string]float64{"made": 3})
		w.wantComplaints(p)
		if got := p.made("PATCH /api/v1/nodes/"); len(got) != 4 {
			w.Errorf("the nodes' patches are %q, want two each", got)
		}
	})
}

func TestWhichNodesAServerCanHaveHeld(t *testing.T) {
	ours := labelled("ours")
	awaiting := func(l *pb.Ledger) { l.Steering.Sets[0].Holds[0].AwaitedResources = []string{"example.com/gpu"} }
	tolerant := func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	for name, c := range map[string]struct {
		node   *corev1.Node
		age    time.Duration
		tenant *corev1.Pod
		edit   func(*pb.Ledger)
		held   bool
	}{
		"a new one":                           {node: newNode("a", ours, booting), held: true},
		"one with a DaemonSet's pod":          {node: newNode("a", ours, booting), tenant: newPod("cni", "a", daemon), held: true},
		"one with a pod that no taint repels": {node: newNode("a", ours, booting), tenant: newPod("tunnel", "a", tolerant), held: true},
		"one that is Ready but for a device":  {node: newNode("a", ours), edit: awaiting, held: true},

		"not one that is Ready":               {node: newNode("a", ours)},
		"not an old one":                      {node: newNode("a", ours, booting), age: hold.StartupLimit},
		"not an old one that awaits a device": {node: newNode("a", ours), age: time.Hour, edit: awaiting},
		"not one in use that awaits a device": {node: newNode("a", ours), tenant: newPod("web", "a"), edit: awaiting},
		"not one in use that has gone down":   {node: newNode("a", ours, booting), tenant: newPod("web", "a")},
		"not one that has died":               {node: newNode("a", ours, unready, tainted(corev1.TaintNodeUnreachable))},
		"not one outside the selector":        {node: newNode("a", booting)},
		"not one of the control plane":        {node: newNode("a", ours, booting, labelled("node-role.kubernetes.io/control-plane"))},
		"not one in no group":                 {node: newNode("a", ours, booting), edit: func(l *pb.Ledger) { l.Groups = nil }},
		"not one of another group":            {node: newNode("a", ours, booting), edit: func(l *pb.Ledger) { l.Groups[0].Name = "other" }},
		"not one in no group, for a hold of none": {node: newNode("a", ours, booting), edit: func(l *pb.Ledger) {
			l.Groups, l.Steering.Sets[0].Holds[0].Group = nil, ""
		}},
		"not another of the same name": {node: newNode("a", ours, booting), edit: func(l *pb.Ledger) { l.Steering.Sets[0].Holds[0].NodeUid = "earlier" }},
		"not one that is to be unheld": {node: newNode("a", ours, booting), edit: func(l *pb.Ledger) { l.Steering.Sets[0].Holds[0].Unheld = "why" }},
		"not one for no pods":          {node: newNode("a", ours, booting), edit: func(l *pb.Ledger) { l.Steering.Sets[0].Holds[0].Places = nil }},
		"not one that was opened":      {node: newNode("a", ours, booting), edit: func(l *pb.Ledger) { l.Steering.Sets[0].Holds[0].Seen = true }},
		"not for a purchase of long ago": {node: newNode("a", ours, booting), edit: func(l *pb.Ledger) {
			l.Steering.Sets[0].Time = timestamppb.New(time.Now().Add(-hold.Lifetime))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				places := w.putPending(1)
				if w.put(c.node); c.tenant != nil {
					w.put(c.tenant)
				}
				w.wait(c.age)
				p := w.start(agent.Config{Steering: true, ManagedNodes: selecting("ours")})
				w.commit(func(l *pb.Ledger) {
					if holding(holdOn(0, "a", places))(l); c.edit != nil {
						c.edit(l)
					}
				})
				w.wait(5 * time.Second)
				if c.held {
					w.wantHeld("a")
				} else if got := p.made("PATCH /api/v1/nodes/"); len(got) > 0 {
					w.Errorf("the agent sent %q", got)
				}
			})
		})
	}
}

func TestAnAgentThatIsNotToSteerDoesNot(t *testing.T) {
	for name, config := range map[string]agent.Config{"off": {}, "a dry run": {Steering: true, DryRun: true}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(newNode("a", booting))
				places := w.putPending(1)
				p := w.start(config)
				w.plan(holdOn(0, "a", places))
				if features := w.stream().received[0].GetHello().GetFeatures(); slices.Contains(features, pb.Feature_FEATURE_STEERING) {
					w.Errorf("the features are %v", features)
				}
				if got := p.made("PATCH "); len(got) > 0 {
					w.Errorf("the agent sent %q", got)
				}
			})
		})
	}
}

func TestAValueIsOneNodesAndANodeHasOneValue(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.holdOneNode(steers, 2)
		w.put(newNode("b", booting), newNode("c", booting), newNode("d", booting))
		w.wait(moment)
		one := placesOf("1", 1)
		w.plan(holdOn(0, "b", one), holdOn(1, "c", one), holdOn(1, "d", one), holdOn(2, "c", one))
		w.wait(5 * time.Second)
		w.wantHeld("c")
		if got := hold.Of(w.node("c").Spec.Taints); got != holdSet+1 || len(p.made("PATCH /api/v1/nodes/")) != 3 {
			w.Errorf("c has the hold %d, after %q", got, p.made("PATCH /api/v1/nodes/"))
		}
	})
	// A new leader has only the taint to go by.
	inWorld(t, func(w *world) {
		w.put(newNode("a", booting, heldBy(0)), newNode("b", booting))
		places := w.putPending(1)
		w.start(steers)
		w.plan(holdOn(0, "b", places))
		w.wantHeld("a")
	})
}

func TestAHoldThatSomeoneLiftsIsNotTakenAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.holdOneNode(steers, 1)
		w.change("a", untainted(keys.HoldTaint))
		w.wait(5 * time.Second)
		w.wantHeld()
	})
}

func TestALostRaceLosesOneHold(t *testing.T) {
	for name, method := range map[string]string{"before the node is read": http.MethodGet, "before it is patched": http.MethodPatch} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(newNode("fast", booting), newNode("slow", booting))
				w.putPending(2)
				p := w.start(steers)
				var once sync.Once
				p.through(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
					if request.Method == method && request.URL.Path == "/api/v1/nodes/fast" {
						once.Do(func() { w.change("fast", ready) })
					}
					return next.RoundTrip(request)
				})
				w.plan(holdOn(0, "fast", placesOf("1", 1)), holdOn(1, "slow", placesOf("1", 1)))
				w.wait(5 * time.Second)
				w.wantHeld("slow")
				w.wantSteered(podName(0), 0)
				w.wantSteered(podName(1), 1)

				// The other node does not wait for the lost one's pod.
				w.change("slow", ready)
				w.bind(podName(1), "slow")
				w.wait(moment)
				w.wantHeld()
				w.wantLifts(p, map[string]float64{"bound": 1})
				w.wantComplaints(p)
			})
		})
	}
}

func TestATaintThatCannotBeWrittenIsTriedAgainAndToldOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a", booting), newNode("b", booting))
		w.putPending(2)
		p := w.start(steers)
		p.through(onPatches("/nodes/a", answering(http.StatusInternalServerError)))
		w.plan(holdOn(0, "a", placesOf("1", 1)), holdOn(1, "b", placesOf("1", 1)))
		w.wait(10 * time.Second)
		w.wantHeld("b")
		w.wantComplaints(p, "cannot write a hold's taint")
		p.intercept.Store(nil)
		w.wait(2 * time.Second)
		w.wantHeld("a", "b")

		p.through(onPatches("/nodes/a", answering(http.StatusInternalServerError)))
		w.change("a", ready)
		w.change("b", ready)
		w.wait(2 * timeout)
		w.wantHeld("a")
		p.intercept.Store(nil)
		w.wait(2 * time.Second)
		w.wantHeld()
		w.wantLifts(p, map[string]float64{"deadline": 2})
	})
}
