package agent_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/contract/podkey"
	"github.com/plimsoll-dev/plimsoll/internal/kube/hold"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/kube/trim"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// This file has what the tests of steering share. They play the kubelets and the scheduler, and name a
// hold by its number.

const (
	holdSet = 1000
	timeout = agent.DefaultSteeringTimeout
	// moment is time enough for the agent to see a change and act on it.
	moment = 500 * time.Millisecond
)

var steers = agent.Config{Steering: true}

// booting is a node as a kubelet registers it.
func booting(node *corev1.Node) {
	node.Status.Conditions[0].Status = corev1.ConditionFalse
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
}

func heldBy(number uint64) func(*corev1.Node) {
	return func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, hold.Taint(holdSet+number)) }
}

func untainted(key string) func(*corev1.Node) {
	return func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
	}
}

func ready(node *corev1.Node) {
	untainted(corev1.TaintNodeNotReady)(node)
	node.Status.Conditions[0].Status, node.Status.Conditions[0].LastTransitionTime.Time = corev1.ConditionTrue, time.Now()
}

func (w *world) change(node string, edits ...func(*corev1.Node)) { w.put(with(w.node(node), edits)) }

// pendingPod is one that the scheduler has found no node for. It has a toleration, as admission gives every pod.
func pendingPod(name, cpu string, edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := newPod(name, "", requesting(cpu))
	pod.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute}}
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
	}}
	return with(pod, edits)
}

func untried(pod *corev1.Pod) { pod.Status.Conditions = nil }

func urgent(pod *corev1.Pod) { pod.Spec.Priority = new(int32(1000)) }

func podName(i int) string { return fmt.Sprintf("pod-%03d", i) }

// putPending makes pods of one CPU, and returns their places.
func (w *world) putPending(count int) *pb.Place {
	for i := range count {
		w.put(pendingPod(podName(i), "1"))
	}
	return placesLike(pendingPod("", "1"), count)
}

func (w *world) bind(name, node string) {
	pod := w.pod(name)
	pod.Spec.NodeName, pod.Status.Conditions = node, nil
	w.put(pod)
}

func classesOf(pod *corev1.Pod) podkey.Classes { return new(podkey.Writer).Classes(trim.Pod(pod)) }

func placesLike(pod *corev1.Pod, count int) *pb.Place {
	return &pb.Place{Class: classesOf(pod).Broad, Count: int32(count)}
}

func placesOf(cpu string, count int) *pb.Place { return placesLike(pendingPod("", cpu), count) }

// holdOn takes no name for a machine that has yet to register.
func holdOn(number uint32, node string, places ...*pb.Place) *pb.Hold {
	h := &pb.Hold{Number: number, Group: "general", Places: places}
	if node != "" {
		h.Node, h.NodeUid = node, "uid-"+node
	}
	return h
}

// holding is a proposal that the holds of one purchase be these, and their nodes members.
func holding(holds ...*pb.Hold) func(*pb.Ledger) {
	return func(l *pb.Ledger) {
		if len(l.GetSteering().GetSets()) == 0 {
			l.Steering = &pb.Steering{Sets: []*pb.HoldSet{{Id: holdSet, Time: timestamppb.Now()}}}
		}
		l.Steering.Sets[0].Holds = holds
		for _, h := range holds {
			manage(l, h.GetNode())
		}
	}
}

// plan commits the holds, and gives the agent a moment.
func (w *world) plan(holds ...*pb.Hold) {
	w.Helper()
	w.commit(holding(holds...))
	w.wait(moment)
}

// holdOneNode leaves the booting node "a" held for so many pods.
func (w *world) holdOneNode(config agent.Config, pods int) *process {
	w.Helper()
	w.put(newNode("a", booting))
	places := w.putPending(pods)
	p := w.start(config)
	w.plan(holdOn(0, "a", places))
	w.wantHeld("a")
	return p
}

// loseServer leaves the agent with no stream, for good.
func (w *world) loseServer(p *process) {
	p.cutOff.Store(true)
	w.stream().hangUp()
}

// wantHeld names all the nodes that have a hold's taint.
func (w *world) wantHeld(want ...string) {
	w.Helper()
	var got []string
	w.cluster.With(func(s *simcluster.Store) {
		for _, node := range simcluster.All[*corev1.Node](s) {
			if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == keys.HoldTaint }) {
				got = append(got, node.Name)
			}
		}
	})
	if !slices.Equal(got, want) {
		w.Fatalf("the held nodes are %q, want %q", got, want)
	}
}

// wantHeldFor sees the only held node stay so until just before the time has passed, and open just after.
func (w *world) wantHeldFor(node string, length time.Duration) {
	w.Helper()
	w.wait(length - 2*time.Second)
	w.wantHeld(node)
	w.wait(2*time.Second + moment)
	w.wantHeld()
}

// holdsOf returns the holds that the pod tolerates, in the order in which it was given them.
func (w *world) holdsOf(pod string) (numbers []int) {
	for _, t := range w.pod(pod).Spec.Tolerations {
		if t.Key == keys.HoldTaint {
			id, _ := strconv.ParseInt(t.Value, 36, 64)
			numbers = append(numbers, int(id-holdSet))
		}
	}
	return numbers
}

func (w *world) wantSteered(pod string, want ...int) {
	w.Helper()
	if got := w.holdsOf(pod); !slices.Equal(got, want) {
		w.Fatalf("pod %s tolerates the holds %v, want %v", pod, got, want)
	}
}

// wantCounts compares every series of one of the agent's counters. Those that are not named must be zero.
func (w *world) wantCounts(p *process, name, label string, all []string, want map[string]float64) {
	w.Helper()
	for _, value := range all {
		if got := p.metric(name, label+"="+value); got != want[value] {
			w.Errorf("%s{%s=%s} is %v, want %v", name, label, value, got, want[value])
		}
	}
}

func (w *world) wantLifts(p *process, want map[string]float64) {
	w.Helper()
	w.wantCounts(p, "plimsoll_agent_lifted_holds_total", "reason", []string{"bound", "deadline", "refused", "leftover"}, want)
}

func (w *world) wantPatches(p *process, want map[string]float64) {
	w.Helper()
	w.wantCounts(p, "plimsoll_agent_pod_patches_total", "result", []string{"made", "failed", "refused"}, want)
}

// wantComplaints is wantWarnings, less the one that the tests' server earns by sending no hello.
func (w *world) wantComplaints(p *process, want ...string) {
	w.Helper()
	w.wantWarnings(p, append([]string{"does not know some kinds"}, want...)...)
}

// onPatches intercepts the patches whose path has the text.
func onPatches(text string, intercept interceptor) interceptor {
	return func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method == http.MethodPatch && strings.Contains(request.URL.Path, text) {
			return intercept(request, next)
		}
		return next.RoundTrip(request)
	}
}

func answering(code int) interceptor {
	return func(*http.Request, http.RoundTripper) (*http.Response, error) {
		return &http.Response{StatusCode: code, Body: http.NoBody}, nil
	}
}
