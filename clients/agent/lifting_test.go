package agent_test

import (
	"cmp"
	"context"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/kube/hold"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func TestTheAgentAloneLiftsAtTheDeadline(t *testing.T) {
	for _, given := range []time.Duration{0, 3 * time.Second, time.Minute} {
		inWorld(t, func(w *world) {
			p := w.holdOneNode(agent.Config{Steering: true, SteeringTimeout: given}, 1)
			w.loseServer(p)
			w.wait(time.Minute)
			w.change("a", ready)
			w.wantHeldFor("a", cmp.Or(given, 10*time.Second))
			w.wantLifts(p, map[string]float64{"deadline": 1})
		})
	}
}

func TestTheClockIsNotStoppedOnceItRuns(t *testing.T) {
	for name, stop := range map[string]func(*world){
		"by a node that goes down again": func(w *world) { w.change("a", booting) },
		"by a server that awaits more": func(w *world) {
			h := holdOn(0, "a", placesOf("1", 1))
			h.AwaitedResources = []string{"example.com/gpu"}
			w.commit(holding(h))
		},
		"by a kubelet whose clock is ahead": func(w *world) {
			w.change("a", func(node *corev1.Node) { node.Status.Conditions[0].LastTransitionTime.Time = time.Now().Add(time.Hour) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.holdOneNode(steers, 1)
				w.change("a", ready)
				w.wait(timeout / 2)
				stop(w)
				w.wantHeldFor("a", timeout/2)
				w.wait(5 * time.Second)
				w.wantHeld()
			})
		})
	}
}

func TestANodeThatNeverComesUpIsOpened(t *testing.T) {
	inWorld(t, func(w *world) {
		registered := time.Now()
		p := w.holdOneNode(steers, 1)
		w.loseServer(p)
		w.wantHeldFor("a", hold.StartupLimit-time.Since(registered))
		w.wantLifts(p, map[string]float64{"deadline": 1})
	})
}

func TestTheDeadlineWaitsForStartupTaintsAndDevices(t *testing.T) {
	const gpu = "example.com/gpu"
	shown := func(node *corev1.Node) { node.Status.Allocatable = corev1.ResourceList{gpu: resource.MustParse("1")} }
	for _, steps := range [][2]func(*corev1.Node){{shown, untainted("starting")}, {untainted("starting"), shown}} {
		inWorld(t, func(w *world) {
			w.put(newNode("a", tainted("starting")))
			h := holdOn(0, "a", w.putPending(1))
			h.AwaitedTaints, h.AwaitedResources = []string{"starting"}, []string{gpu}
			w.start(steers)
			w.plan(h)
			for _, step := range steps {
				w.wait(2 * timeout)
				w.wantHeld("a")
				w.change("a", step)
			}
			w.wantHeldFor("a", timeout)
		})
	}
}

func TestANodeWhosePodsHaveGoneOpensAsItComesUp(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.holdOneNode(steers, 1)
		w.loseServer(p)
		w.remove(w.pod(podName(0)))
		w.change("a", ready)
		w.wait(moment)
		w.wantHeld()
	})
}

// bindSlowly binds the first pods to the node "a", two in each timeout, and sees that it is still held for each.
func (w *world) bindSlowly(count int) {
	w.Helper()
	for i := range count {
		w.wait(timeout / 2)
		w.wantHeld("a")
		w.bind(podName(i), "a")
	}
}

func TestTheDeadlineStretchesWhileTheSchedulerWorks(t *testing.T) {
	begin := func(w *world) *process {
		p := w.holdOneNode(steers, 30)
		w.loseServer(p)
		w.change("a", ready)
		return p
	}
	t.Run("until it stops", func(t *testing.T) {
		inWorld(t, func(w *world) {
			p := begin(w)
			w.bindSlowly(6)
			w.wantHeldFor("a", timeout)
			w.wantLifts(p, map[string]float64{"deadline": 1})
		})
	})
	t.Run("for twelve timeouts at most", func(t *testing.T) {
		inWorld(t, func(w *world) {
			begin(w)
			w.bindSlowly(23)
			w.wantHeldFor("a", timeout/2)
		})
	})
	t.Run("but not on pods that are deleted, or on others", func(t *testing.T) {
		inWorld(t, func(w *world) {
			begin(w)
			w.put(pendingPod("other", "2"))
			w.wait(timeout / 2)
			w.remove(w.pod(podName(0)))
			w.bind("other", "elsewhere")
			w.wantHeldFor("a", timeout/2)
		})
	})
	t.Run("but not for the pods of a machine that is late", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.holdOneNode(steers, 1)
			w.put(pendingPod("large", "3"))
			w.plan(holdOn(0, "a", placesOf("1", 1)), holdOn(1, "", placesOf("3", 1)))
			w.change("a", ready)
			w.bindSlowly(1)
			w.wantHeldFor("a", timeout/2)
		})
	})
}

func TestAPodOfHigherPriorityEndsTheStretch(t *testing.T) {
	for name, c := range map[string]struct {
		pod    *corev1.Pod
		placed bool
		ends   bool
	}{
		"one that has no place":                     {pod: pendingPod("new", "2", urgent), ends: true},
		"one that opts out":                         {pod: pendingPod("new", "2", urgent, annotated(keys.Steer, "false")), ends: true},
		"not one that has a place":                  {pod: pendingPod("new", "2", urgent), placed: true},
		"not one of the same priority":              {pod: pendingPod("new", "2")},
		"not a DaemonSet's":                         {pod: pendingPod("new", "2", urgent, daemon)},
		"not one that the scheduler has yet to try": {pod: pendingPod("new", "2", urgent, untried)},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.holdOneNode(steers, 30)
				if c.placed {
					w.plan(holdOn(0, "a", placesOf("1", 30), placesLike(c.pod, 1)))
				}
				w.change("a", ready)
				w.bindSlowly(4)
				w.put(c.pod)
				w.wait(moment)
				if c.ends {
					w.wantHeld()
				} else {
					w.wantHeld("a")
				}
			})
		})
	}
	t.Run("and waits for the plain deadline", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.holdOneNode(steers, 30)
			w.change("a", ready)
			w.put(pendingPod("new", "2", urgent))
			w.bindSlowly(1)
			w.wantHeldFor("a", timeout/2)
		})
	})
}

func TestAHoldThatNoLongerStandsIsLiftedAtOnce(t *testing.T) {
	for name, end := range map[string]func(*world){
		"the server drops it":          func(w *world) { w.commit(holding()) },
		"the server stops steering":    func(w *world) { w.commit(func(l *pb.Ledger) { l.Steering = nil }) },
		"the server gives it no pods":  func(w *world) { w.commit(holding(holdOn(0, "a"))) },
		"the node gets another":        func(w *world) { w.commit(holding(holdOn(1, "a", placesOf("1", 1)))) },
		"the node leaves its group":    func(w *world) { w.commit(func(l *pb.Ledger) { l.Groups[0].Members = nil }) },
		"the node leaves the selector": func(w *world) { w.relabel("a", map[string]string{"node-role.kubernetes.io/control-plane": ""}) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				p := w.holdOneNode(steers, 1)
				end(w)
				w.wait(moment)
				w.wantHeld()
				w.wait(5 * time.Second)
				w.wantHeld()
				w.wantLifts(p, map[string]float64{"leftover": 1})
			})
		})
	}
}

func TestANewLeaderCarriesOn(t *testing.T) {
	config := agent.Config{Steering: true, LeaseDuration: 2 * time.Second}
	t.Run("with the deadline as it stood", func(t *testing.T) {
		inWorld(t, func(w *world) {
			first := w.holdOneNode(config, 1)
			w.change("a", ready)
			up := time.Now()
			first.kill()
			second := w.startWith(config, func(p *process) { p.cutOff.Store(true) })
			w.wantHeldFor("a", timeout-time.Since(up))
			w.wantLifts(second, map[string]float64{"deadline": 1})
			w.wantPatches(second, nil)
		})
	})
	t.Run("and knows which places are taken", func(t *testing.T) {
		inWorld(t, func(w *world) {
			first := w.holdOneNode(config, 2)
			w.change("a", ready)
			w.bind(podName(0), "a")
			first.kill()
			w.put(pendingPod("surplus", "1"))
			w.start(config)
			w.wait(4 * time.Second)
			w.wantSteered("surplus")
			w.wantHeld("a")
			w.bind(podName(1), "a")
			w.wait(moment)
			w.wantHeld()
		})
	})
}

func TestLeftoversAreLifted(t *testing.T) {
	for name, next := range map[string]agent.Config{"by a new leader": steers, "by an agent with steering off": {}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first := w.holdOneNode(steers, 1)
				w.commit(func(l *pb.Ledger) { manage(l, "dropped", "unreadable") })
				first.kill()
				w.put(newNode("dropped", booting, heldBy(7)), newNode("unreadable", tainted(keys.HoldTaint)))
				p := w.startWith(next, func(p *process) { p.cutOff.Store(true) })
				w.wait(agent.DefaultLeaseDuration + 3*time.Second)
				if next.Steering {
					w.wantHeld("a")
					w.wantLifts(p, map[string]float64{"leftover": 2})
				} else {
					w.wantHeld()
					w.wantLifts(p, map[string]float64{"leftover": 3})
				}
			})
		})
	}
}

func TestAHoldThatMayBeAnotherInstallsGetsItsTime(t *testing.T) {
	for name, c := range map[string]struct {
		node *corev1.Node
		time time.Duration
	}{
		"in no group":          {newNode("a", booting, heldBy(7), labelled("ours")), timeout},
		"outside the selector": {newNode("a", booting, heldBy(7)), 12 * timeout},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(c.node)
				w.start(agent.Config{ManagedNodes: selecting("ours")})
				if len(c.node.Labels) == 0 {
					w.commit(func(l *pb.Ledger) { manage(l, "a") })
				}
				w.wait(time.Minute)
				w.change("a", ready)
				w.wantHeldFor("a", c.time)
			})
		})
	}
}

func TestAnAgentThatEndsLiftsItsHolds(t *testing.T) {
	begin := func(w *world) *process {
		w.put(newNode("a", booting, labelled("ours")), newNode("stray", booting, labelled("ours"), heldBy(7)), newNode("theirs", booting, heldBy(8)))
		places := w.putPending(1)
		p := w.start(agent.Config{Steering: true, ManagedNodes: selecting("ours")})
		w.plan(holdOn(0, "a", places))
		w.wantHeld("a", "stray", "theirs")
		return p
	}
	t.Run("when it is told to stop", func(t *testing.T) {
		inWorld(t, func(w *world) {
			if err := begin(w).stop(); err != nil {
				w.Fatal(err)
			}
			w.wantHeld("theirs")
		})
	})
	t.Run("when it cannot read its ledger", func(t *testing.T) {
		inWorld(t, func(w *world) {
			p := begin(w)
			configMap := w.ledgerMap()
			configMap.BinaryData[ledger.Key] = []byte("plimsoll-ledger 2\nanything")
			w.put(configMap)
			w.wait(30 * time.Second)
			w.wantHeld("theirs")
			if p.stop() == nil {
				w.Error("the agent ended without an error")
			}
		})
	})
	t.Run("also one that its watch has yet to show", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.put(newNode("a", booting))
			places := w.putPending(1)
			var nodes *lag
			p := w.startWith(steers, func(p *process) { nodes = p.lagWatches("/nodes") })
			nodes.begin()
			w.plan(holdOn(0, "a", places))
			w.wantHeld("a")
			_ = p.stop()
			w.wantHeld()
		})
	})
	t.Run("or says that it could not", func(t *testing.T) {
		inWorld(t, func(w *world) {
			p := begin(w)
			p.through(onPatches("/nodes/", func(request *http.Request, _ http.RoundTripper) (*http.Response, error) {
				<-request.Context().Done()
				return nil, errCut
			}))
			_ = p.stop()
			w.wantComplaints(p, "leaves nodes held")
		})
	})
}

func TestALeaderThatCannotSeeTheClusterLiftsItsHolds(t *testing.T) {
	t.Run("from the start", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.holdOneNode(steers, 1).kill()
			p := w.startWith(steers, func(p *process) { p.through(forbidding("/api/v1/nodes")) })
			w.wait(agent.DefaultLeaseDuration + timeout + 3*time.Second)
			w.wantHeld()
			w.wantLifts(p, map[string]float64{"deadline": 1})
		})
	})
	t.Run("from when a watch is cut", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.put(newNode("a", booting))
			places := w.putPending(1)
			watching, cut := context.WithCancel(w.Context())
			p := w.startWith(steers, func(p *process) {
				p.through(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
					if request.URL.Path == "/api/v1/nodes" {
						ctx, cancel := context.WithCancel(request.Context())
						context.AfterFunc(watching, cancel)
						request = request.WithContext(ctx)
					}
					return next.RoundTrip(request)
				})
			})
			w.plan(holdOn(0, "a", places))
			p.through(forbidding("/api/v1/nodes"))
			cut()
			w.wait(0)
			w.change("a", ready)
			w.wantHeldFor("a", timeout+time.Second)
		})
	})
}
