package agent_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
)

// trap holds whoever calls it, whatever becomes of their context, until it is opened.
type trap struct {
	opened chan struct{}
	open   func()
}

func (w *world) newTrap() *trap {
	t := &trap{opened: make(chan struct{})}
	t.open = sync.OnceFunc(func() { close(t.opened) })
	w.Cleanup(t.open)
	return t
}

func (t *trap) hold() { <-t.opened }

// requests holds those whose "METHOD PATH" matches.
func (t *trap) requests(method, suffix string) interceptor {
	return func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method == method && strings.HasSuffix(request.URL.Path, suffix) {
			t.hold()
		}
		return next.RoundTrip(request)
	}
}

// trappedSelector is called as the cache trims a node, and holds on one that is labelled "trap".
type trappedSelector struct {
	labels.Selector
	*trap
}

func (s trappedSelector) Matches(l labels.Labels) bool {
	if l.Has("trap") {
		s.hold()
	}
	return false
}

// rounds plays a server that has nothing to change, for so long.
func (w *world) rounds(length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); w.wait(10 * time.Second) {
		if st := w.stream(); st.grpc.Context().Err() == nil {
			w.propose(nil)
		}
	}
}

func (w *world) wantLeader(leader *process, others ...*process) {
	w.Helper()
	if leader.metric("plimsoll_agent_leader") != 1 {
		w.Fatal("the agent that should lead does not")
	}
	for _, other := range others {
		if other.metric("plimsoll_agent_leader") != 0 {
			w.Fatal("another agent leads too")
		}
	}
}

func (w *world) wantStuck(p *process, part, doing string) {
	w.Helper()
	if err := p.liveness.Check(); err == nil || !strings.Contains(err.Error(), doing) {
		w.Fatalf("the probe says %v, want %q", err, doing)
	}
	if got := p.metric("plimsoll_agent_stalls_total", "part="+part); got != 1 {
		w.Fatalf("%v stalls of the %s were counted", got, part)
	}
}

func (w *world) wantNeverStuck(agents ...*process) {
	w.Helper()
	for _, p := range agents {
		if stalls := p.logs.FilterMessageSnippet("making no progress").All(); len(stalls) > 0 || p.liveness.Check() != nil {
			w.Fatalf("an agent took itself to be stuck %d times", len(stalls))
		}
	}
}

func TestALeaderThatIsStuckFailsItsProbeAndGivesUpItsLease(t *testing.T) {
	draining := func(method, suffix string) func(*world, *process, *trap) {
		return func(w *world, p *process, t *trap) {
			p.through(t.requests(method, suffix))
			w.propose(removing("a"))
		}
	}
	for name, c := range map[string]struct {
		part, doing string
		within      time.Duration
		spring      func(*world, *process, *trap)
	}{
		"trimming":   {"cache", "reading the Node b", 3 * time.Minute, func(w *world, _ *process, _ *trap) { w.put(newNode("b", labelled("trap"))) }},
		"committing": {"commit", "the ledger", 3 * time.Minute, draining(http.MethodPut, "/plimsoll-ledger")},
		"tainting":   {"actuator", "tainting", 3 * time.Minute, draining(http.MethodPatch, "/nodes/a")},
		"evicting":   {"actuator", "draining the node a", 3 * time.Minute, draining(http.MethodPost, "/eviction")},
		"renewing": {"election", "plimsoll-agent", 3 * time.Minute, func(_ *world, p *process, t *trap) {
			p.through(t.requests(http.MethodPut, "/plimsoll-agent"))
		}},
		// Until the stream has been given up, it may be the server that does not read.
		"sending": {"stream", "sending", 8 * time.Minute, func(w *world, p *process, t *trap) {
			p.beforeSend.Store(new(t.hold))
			w.put(newPod("new", ""))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(newNode("a"), newPod("web", "a"))
				trap := w.newTrap()
				leader, standby := w.start(agent.Config{AgentNodes: trappedSelector{labels.Nothing(), trap}}), w.start(agent.Config{})
				w.wait(10 * time.Second)
				c.spring(w, leader, trap)
				for end := time.Now().Add(c.within); leader.liveness.Check() == nil && time.Now().Before(end); {
					w.wait(time.Second)
				}
				w.wantStuck(leader, c.part, c.doing)
				w.wait(3 * time.Second) // Too short for a Lease to expire.
				w.wantLeader(standby, leader)
				w.wait(time.Second)
				w.commit(anyChange)

				w.rounds(10 * time.Minute)
				w.wantStuck(leader, c.part, c.doing)
				w.wantNeverStuck(standby)
				if err := leader.stop(); err != nil {
					w.Errorf("the agent ended with %v", err)
				}
			})
		})
	}
}

func TestAnAgentThatWasStuckDoesNothingForItsOldLedgerAndStandsBy(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newPod("web", "a"))
		trap := w.newTrap()
		first, second := w.start(agent.Config{}), w.start(agent.Config{})
		first.through(trap.requests(http.MethodPut, "/plimsoll-ledger"))
		w.propose(removing("a"))
		w.wait(5 * time.Minute)
		w.wantStuck(first, "commit", "the ledger")
		trap.open()
		w.wait(time.Minute)
		w.wantTaints("a")
		if err := first.liveness.Check(); err != nil || first.metric("plimsoll_agent_warm_standby") != 1 {
			w.Fatalf("the agent does not stand by, and its probe says %v", err)
		}
		second.kill()
		w.wait(20 * time.Second)
		w.wantLeader(first)
		w.commit(anyChange)
	})
}

func TestAWarmStandbyThatIsStuckMakesWay(t *testing.T) {
	inWorld(t, func(w *world) {
		leader := w.start(agent.Config{})
		stuck := w.start(agent.Config{AgentNodes: trappedSelector{labels.Nothing(), w.newTrap()}})
		w.wait(10 * time.Second)
		next := w.start(agent.Config{})
		w.put(newNode("b", labelled("trap")))
		w.wait(3 * time.Minute)
		w.wantStuck(stuck, "cache", "Node b")
		w.wantLeader(leader, stuck, next)
		w.wantWarm(next, stuck)
	})
}

func TestADryRunThatIsStuckInItsFirstListFailsItsProbe(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("b", labelled("trap")))
		p := w.start(agent.Config{DryRun: true, AgentNodes: trappedSelector{labels.Nothing(), w.newTrap()}})
		w.wait(10 * time.Minute)
		w.wantStuck(p, "cache", "Node b")
		if len(p.made("leases")) > 0 {
			w.Error("a dry run used a Lease")
		}
	})
}

func TestAServerThatNeverAnswersIsTriedAgainAndFailsNoProbe(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.start(agent.Config{})
		w.wait(32 * time.Minute)
		w.wantNeverStuck(p)
		if len(w.streams()) != 7 {
			w.Fatalf("there were %d streams", len(w.streams()))
		}
		w.commit(anyChange)
	})
}

func TestAnAPIServerThatIsAwayFailsNoProbe(t *testing.T) {
	for name, away := range map[string]interceptor{
		"refusing": func(*http.Request, http.RoundTripper) (*http.Response, error) { return nil, errCut },
		"hanging": func(request *http.Request, _ http.RoundTripper) (*http.Response, error) {
			<-request.Context().Done()
			return nil, request.Context().Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				a, b := w.start(agent.Config{}), w.start(agent.Config{})
				w.wait(10 * time.Second)
				a.through(away)
				b.through(away)
				w.wait(20 * time.Minute)
				w.wantNeverStuck(a, b)
			})
		})
	}
}

func TestALeaderWithNoServerFailsNoProbeAndKeepsItsLeaseIfItIsAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.start(agent.Config{})
		p.cutOff.Store(true)
		w.stream().hangUp()
		w.wait(30 * time.Minute)
		w.wantNeverStuck(p)
		if epoch := w.stored().GetEpoch(); epoch != 1 {
			w.Errorf("the epoch is %d", epoch)
		}
	})
}

func TestALeaderThatAloneCannotReachTheServerHandsOver(t *testing.T) {
	inWorld(t, func(w *world) {
		leader, standby := w.start(agent.Config{}), w.start(agent.Config{})
		w.rounds(12 * time.Minute)
		leader.cutOff.Store(true)
		w.stream().hangUp()
		w.wait(9 * time.Minute)
		w.wantLeader(leader, standby)
		w.wait(2 * time.Minute)
		w.wantLeader(standby, leader)
		w.commit(anyChange)
		w.wantNeverStuck(leader, standby)
	})
}

func TestHandoversThatCureNothingGrowRare(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := w.start(agent.Config{LeaseDuration: time.Minute}), w.start(agent.Config{LeaseDuration: time.Minute})
		a.cutOff.Store(true)
		b.cutOff.Store(true)
		w.stream().hangUp()
		w.wait(90 * time.Minute)
		w.wantNeverStuck(a, b)
		// After 10, 20, 40 and 60 minutes.
		if handovers := w.stored().GetEpoch() - 1; handovers != 4 {
			w.Errorf("there were %d handovers", handovers)
		}
	})
}

func TestASlowFirstListFailsNoProbe(t *testing.T) {
	inWorld(t, func(w *world) {
		const nodes = 4 // A minute each: above the limit for a step, and below the timeout of a streamed list.
		for i := range nodes {
			w.put(newNode(fmt.Sprint("node-", i)))
		}
		p := w.start(agent.Config{AgentNodes: slowSelector{labels.Nothing()}})
		w.wait(3 * time.Minute)
		if p.metric("plimsoll_agent_waiting", "need=cluster") != 1 || len(w.streams()) > 0 {
			w.Fatal("the agent does not say that it waits for the cluster")
		}
		w.wait(2 * time.Minute)
		w.commit(anyChange)
		w.wantNeverStuck(p)
		if p.metric("plimsoll_agent_waiting", "need=cluster") != 0 || len(w.stream().nodes) != nodes {
			w.Error("the agent still waits for the cluster")
		}
	})
}

type slowSelector struct{ labels.Selector }

func (slowSelector) Matches(labels.Labels) bool {
	time.Sleep(time.Minute)
	return false
}

func TestALongDrainOnASlowAPIServerFailsNoProbe(t *testing.T) {
	inWorld(t, func(w *world) {
		const pods = 40
		w.put(newNode("a"))
		for i := range pods {
			w.put(newPod(fmt.Sprint("web-", i), "a"))
		}
		p := w.start(agent.Config{})
		p.through(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if strings.HasSuffix(request.URL.Path, "/eviction") {
				time.Sleep(9 * time.Second)
			}
			return next.RoundTrip(request)
		})
		w.commit(removing("a"))
		w.rounds(7 * time.Minute)
		w.wantNeverStuck(p)
		for i := range pods {
			w.wantEvicted(fmt.Sprint("web-", i), true)
		}
	})
}

func TestALeaderThatCannotClaimTheLedgerSaysSo(t *testing.T) {
	inWorld(t, func(w *world) {
		leader, standby := w.start(agent.Config{}), w.start(agent.Config{})
		standby.through(forbidding("/plimsoll-ledger"))
		leader.kill()
		w.wait(5 * time.Minute)
		w.wantNeverStuck(standby)
		before := standby.metric("plimsoll_agent_waiting", "need=ledger")
		standby.intercept.Store(nil)
		w.wait(5 * time.Second)
		if after := standby.metric("plimsoll_agent_waiting", "need=ledger"); before != 1 || after != 0 {
			w.Errorf("waiting for the ledger went from %v to %v", before, after)
		}
	})
}

func TestAWatchThatHasGoneSilentIsReplaced(t *testing.T) {
	inWorld(t, func(w *world) {
		leader, standby := w.start(agent.Config{}), w.start(agent.Config{NoWarmStandby: true})
		lag := standby.lagWatches("/pods")
		leader.kill()
		w.wait(20 * time.Second)
		lag.begin()
		w.put(newPod("unseen", ""))
		w.rounds(5 * time.Minute)
		missed := w.stream().pods["unseen"] == nil
		w.rounds(7 * time.Minute)
		if !missed || w.stream().pods["unseen"] == nil {
			w.Errorf("the pod was missed at first: %t, and the server now has %v", missed, w.stream().pods)
		}
		w.wantNeverStuck(standby)
	})
}
