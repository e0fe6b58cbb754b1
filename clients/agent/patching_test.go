package agent_test

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/kube/hold"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const podPatch = "PATCH /api/v1/namespaces/default/pods/"

func TestWhichPodsAServerCanHavePatched(t *testing.T) {
	for name, c := range map[string]struct {
		edit    func(*corev1.Pod)
		patched bool
	}{
		"one that has no node":             {func(*corev1.Pod) {}, true},
		"one with no toleration at all":    {func(pod *corev1.Pod) { pod.Spec.Tolerations = nil }, true},
		"not one that is bound":            {edit: func(pod *corev1.Pod) { pod.Spec.NodeName = "a" }},
		"not a DaemonSet's":                {edit: daemon},
		"not one that opts out":            {edit: annotated(keys.Steer, "false")},
		"not one that may yet find a node": {edit: untried},
		"not one that has failed":          {edit: func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				pod := pendingPod("pod", "1", c.edit)
				w.put(pod)
				p := w.start(steers)
				w.plan(holdOn(0, "", placesLike(pod, 1), &pb.Place{Class: classesOf(pod).Narrow, Count: 1}))
				if c.patched {
					w.wantSteered("pod", 0)
				} else if got := p.made(podPatch); len(got) > 0 {
					w.Errorf("the agent sent %q", got)
				}
			})
		})
	}
}

func TestAPodIsSteeredOnlySoOften(t *testing.T) {
	inWorld(t, func(w *world) {
		places := w.putPending(1)
		p := w.start(steers)
		for number := range uint32(2 * hold.MaxPerPod) {
			w.plan(holdOn(number, "", places))
		}
		if got := w.holdsOf(podName(0)); len(got) != hold.MaxPerPod || len(p.made(podPatch)) != hold.MaxPerPod {
			w.Errorf("the pod tolerates %v, after %d patches", got, len(p.made(podPatch)))
		}
	})
}

func TestAPodTakesThePlaceOfItsOwnKindFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		particular := pendingPod("first", "1", func(pod *corev1.Pod) { pod.Labels["app"] = "db" })
		w.put(particular, pendingPod("second", "1"))
		w.start(steers)
		w.plan(holdOn(0, "", placesOf("1", 1)), holdOn(1, "", &pb.Place{Class: classesOf(particular).Narrow, Count: 1}))
		w.wantSteered("first", 1)
		w.wantSteered("second", 0)
	})
}

func TestAReplacementInheritsItsPlace(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a", booting))
		w.putPending(3)
		p := w.start(steers)
		w.plan(holdOn(0, "a", placesOf("1", 2)), holdOn(1, "", placesOf("1", 1)))
		w.loseServer(p)
		replace := func(old, name string) {
			w.remove(w.pod(old))
			w.put(pendingPod(name, "1", func(pod *corev1.Pod) { pod.UID += "-again" }))
			w.wait(moment)
		}
		replace(podName(2), "heir")
		w.wantSteered("heir", 1)
		replace("heir", "heir") // As a StatefulSet does.
		w.wantSteered("heir", 1)

		w.change("a", ready)
		w.bind(podName(0), "a")
		w.put(pendingPod("surplus", "1"))
		w.wait(moment)
		w.wantSteered("surplus")
		w.remove(w.pod(podName(0)))
		w.wait(moment)
		w.wantSteered("surplus", 0)
		w.wantSteered(podName(1), 0)
	})
}

func TestARefusedPatchLosesOneHold(t *testing.T) {
	dropping := func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		request = request.Clone(request.Context())
		request.Method, request.Body = http.MethodGet, nil
		return next.RoundTrip(request)
	}
	for name, refuse := range map[string]interceptor{
		"forbidden": answering(http.StatusForbidden), "invalid": answering(http.StatusUnprocessableEntity), "dropped by a webhook": dropping,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(newNode("a", booting), newNode("b", booting), newNode("c", booting))
				w.putPending(6)
				// So slowly that the other holds still have free places when the refusal comes.
				p := w.start(agent.Config{Steering: true, SteeringQPS: 1})
				p.through(onPatches(podName(1), refuse))
				two := placesOf("1", 2)
				w.plan(holdOn(0, "a", two), holdOn(1, "b", two), holdOn(2, "c", two))
				w.wait(time.Minute)
				w.wantHeld("b", "c")
				for i, want := range [][]int{{0}, nil, {1}, {1}, {2}, {2}} {
					w.wantSteered(podName(i), want...)
				}
				w.wantLifts(p, map[string]float64{"refused": 1})
				w.wantPatches(p, map[string]float64{"made": 5, "refused": 1})
				w.wantComplaints(p, "did not take its toleration")
			})
		})
	}
}

func TestAPodThatChangesBeforeItsPatchLandsCostsNoHold(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*world)
		want   []int
	}{
		"it is bound": {change: func(w *world) { w.bind(podName(0), "elsewhere") }},
		"it is replaced": {want: []int{0}, change: func(w *world) {
			w.remove(w.pod(podName(0)))
			w.put(pendingPod(podName(0), "1", func(pod *corev1.Pod) { pod.UID = "another" }))
		}},
		"an old leader steers it": {want: []int{7, 0}, change: func(w *world) {
			pod := w.pod(podName(0))
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, hold.Toleration(holdSet+7))
			w.put(pod)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(newNode("a", booting))
				places := w.putPending(2)
				var pods *lag
				p := w.startWith(steers, func(p *process) { pods = p.lagWatches("/pods") })
				pods.begin()
				c.change(w)
				w.plan(holdOn(0, "a", places))
				w.wait(30 * time.Second)
				w.wantPatches(p, map[string]float64{"made": 1, "failed": 1})
				pods.end()
				w.wait(moment)
				w.wantSteered(podName(0), c.want...)
				w.wantSteered(podName(1), 0)
				w.wantHeld("a")
				w.wantComplaints(p)
			})
		})
	}
}

func TestAPatchWhoseAnswerIsLostAddsOneToleration(t *testing.T) {
	for _, tolerations := range []int{0, 1} {
		inWorld(t, func(w *world) {
			pod := pendingPod("pod", "1", func(pod *corev1.Pod) { pod.Spec.Tolerations = pod.Spec.Tolerations[:tolerations] })
			w.put(newNode("a", booting), pod)
			var pods *lag
			p := w.startWith(steers, func(p *process) { pods = p.lagWatches("/pods") })
			pods.begin()
			var answered atomic.Int32
			p.through(onPatches("/pods/", func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
				response, err := next.RoundTrip(request)
				if answered.Add(1) == 1 {
					return nil, errCut
				}
				return response, err
			}))
			w.plan(holdOn(0, "a", placesLike(pod, 1)))
			w.wait(30 * time.Second)
			w.wantSteered("pod", 0)
			w.wantHeld("a")
			w.wantPatches(p, map[string]float64{"made": 1, "failed": 1})
		})
	}
}

func TestPatchesThatKeepFailingDoNotStarveTheOthers(t *testing.T) {
	inWorld(t, func(w *world) {
		places := w.putPending(20)
		p := w.start(agent.Config{Steering: true, SteeringQPS: 5})
		p.through(onPatches("/pods/pod-00", answering(http.StatusInternalServerError)))
		w.plan(holdOn(0, "", places))
		w.wait(15 * time.Second)
		w.wantSteered(podName(9))
		w.wantSteered(podName(19), 0)
		w.wantComplaints(p, "will try again")
		p.intercept.Store(nil)
		w.wait(30 * time.Second)
		w.wantSteered(podName(9), 0)
	})
}

func TestPatchesAreConcurrentAndRateLimited(t *testing.T) {
	const pods, rate = 200, 40
	inWorld(t, func(w *world) {
		w.put(newNode("a", booting), pendingPod("youngest", "3"))
		places := w.putPending(pods - 1)
		p := w.start(agent.Config{Steering: true, SteeringQPS: rate})
		var mu sync.Mutex
		var began []time.Time
		p.through(onPatches("/pods/", func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			mu.Lock()
			began = append(began, time.Now())
			mu.Unlock()
			time.Sleep(time.Second)
			return next.RoundTrip(request)
		}))
		w.plan(holdOn(0, "", places), holdOn(1, "a", placesOf("3", 1)))
		w.wait(time.Second)
		w.wantSteered("youngest", 1) // Its node has registered, so it goes first.

		w.wait((pods/rate + 1) * time.Second)
		w.wantPatches(p, map[string]float64{"made": pods})
		slices.SortFunc(began, time.Time.Compare)
		for i, at := range began {
			if allowed := rate * (1 + at.Sub(began[0]).Seconds()); float64(i) > allowed {
				w.Fatalf("patch %d began %s after the first", i, at.Sub(began[0]))
			}
		}
	})
}

func TestPatchesThatHangHoldUpNoLift(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a", booting))
		places := w.putPending(100)
		p := w.start(agent.Config{Steering: true, SteeringTimeout: 3 * time.Second})
		p.through(onPatches("/pods/", func(request *http.Request, _ http.RoundTripper) (*http.Response, error) {
			<-request.Context().Done()
			return nil, errCut
		}))
		w.plan(holdOn(0, "a", places))
		w.change("a", ready)
		w.wantHeldFor("a", 3*time.Second)
		if got := len(p.made(podPatch)); got != 64 {
			w.Errorf("%d patches are in flight, want 64", got)
		}
	})
}
