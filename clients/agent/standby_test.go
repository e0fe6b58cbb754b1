package agent_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
)

const standbyLease = agent.DefaultLeaseName + "-standby"

func (w *world) wantWarm(warm *process, others ...*process) {
	w.Helper()
	if warm.metric("plimsoll_agent_warm_standby") != 1 {
		w.Fatal("the agent that should be warm is not")
	}
	for _, other := range others {
		if other.metric("plimsoll_agent_warm_standby") != 0 {
			w.Fatal("another agent is warm too")
		}
	}
}

func forbidding(suffix string) interceptor {
	return func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(request.URL.Path, suffix) {
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
		}
		return next.RoundTrip(request)
	}
}

// lag holds back what an agent's open watches of one kind receive, and counts its lists of that kind.
type lag struct {
	lists atomic.Int32

	mu      sync.Mutex
	watches []*laggingBody
}

type laggingBody struct {
	io.ReadCloser
	ctx  context.Context
	held atomic.Bool
}

func (b *laggingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	for b.held.Load() && b.ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	if b.ctx.Err() != nil {
		return 0, io.EOF
	}
	return n, err
}

func (p *process) lagWatches(resource string) *lag {
	l := &lag{}
	p.through(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		query := request.URL.Query()
		if err != nil || !strings.HasSuffix(request.URL.Path, resource) {
			return response, err
		}
		if query.Has("sendInitialEvents") || !query.Has("watch") && query.Get("limit") != "1" {
			l.lists.Add(1)
		}
		if query.Has("watch") {
			body := &laggingBody{ReadCloser: response.Body, ctx: request.Context()}
			l.mu.Lock()
			defer l.mu.Unlock()
			response.Body, l.watches = body, append(l.watches, body)
		}
		return response, nil
	})
	return l
}

func (l *lag) begin() { l.set(true) }
func (l *lag) end()   { l.set(false) }

func (l *lag) set(held bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, body := range l.watches {
		body.held.Store(held)
	}
}

func TestOneStandbyIsWarmWritesOnlyItsLeaseAndTakesOver(t *testing.T) {
	for name, end := range map[string]func(*process){"killed": (*process).kill, "stopped": func(p *process) { _ = p.stop() }} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(newNode("a"), newPod("web", "a"))
				var agents []*process
				for range 8 {
					agents = append(agents, w.start(agent.Config{}))
				}
				for len(agents) > 2 {
					w.wait(30 * time.Second)
					leader, standbys := agents[0], agents[1:]
					i := slices.IndexFunc(standbys, func(p *process) bool { return p.metric("plimsoll_agent_warm_standby") == 1 })
					if i < 0 {
						w.Fatal("no standby is warm")
					}
					standbys[0], standbys[i] = standbys[i], standbys[0]
					warm, cold := standbys[0], standbys[1:]
					w.wantWarm(warm, cold...)
					for _, p := range cold {
						if len(p.made("")) != len(p.made("/leases")) {
							w.Fatalf("a cold standby made the requests %q", p.made(""))
						}
					}
					for _, request := range warm.made("") {
						if !strings.HasPrefix(request, "GET ") && !strings.HasSuffix(request, "/leases") && !strings.HasSuffix(request, standbyLease) &&
							!strings.HasSuffix(request, agent.DefaultLeaseName) {
							w.Fatalf("the warm standby made the request %s", request)
						}
					}
					streams := len(w.streams())
					end(leader)
					w.wait(16 * time.Second)
					w.wantLeader(warm, cold...)
					if w.commit(anyChange); len(w.streams()) != streams+1 {
						w.Fatalf("%d streams were opened", len(w.streams())-streams)
					}
					agents = standbys
				}
			})
		})
	}
}

func TestAColdStandbyTakesOverIfTheWarmOneDiesToo(t *testing.T) {
	inWorld(t, func(w *world) {
		leader, warm := w.start(agent.Config{}), w.start(agent.Config{})
		w.wait(10 * time.Second)
		cold := w.start(agent.Config{})
		w.wantWarm(warm, cold)
		warm.kill()
		leader.kill()
		w.wait(20 * time.Second)
		w.wantLeader(cold)
		w.commit(anyChange)
	})
}

// A new leader that acted on a cache that lags could buy again for pods that have been placed, or
// remove a node that has since filled.
func TestAWarmCacheIsProvenFreshBeforeAnythingIsSent(t *testing.T) {
	const many = 600
	for name, c := range map[string]struct {
		pods int
		// lag is how long the watch stays behind once the leader has gone.
		lag       time.Duration
		busy      bool
		wantLists int32
	}{
		"few pods are listed again":                {pods: 1, lag: time.Hour, wantLists: 1},
		"a quiet watch that is up to date is kept": {pods: many},
		"a busy watch that is up to date is kept":  {pods: many, busy: true},
		"a watch that catches up is waited for":    {pods: many, lag: 4500 * time.Millisecond},
		"a watch that stays behind is replaced":    {pods: many, lag: time.Hour, wantLists: 1},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				for i := range c.pods {
					w.put(newPod(fmt.Sprint("pod-", i), ""))
				}
				leader := w.start(agent.Config{})
				var lag *lag
				standby := w.startWith(agent.Config{}, func(p *process) { lag = p.lagWatches("/pods") })
				w.wait(10 * time.Second)
				w.wantWarm(standby)
				lag.lists.Store(0)
				lag.begin()
				w.put(newPod("late", ""))
				w.remove(w.pod("pod-0"))
				_ = leader.stop()
				for began := time.Now(); time.Since(began) < 10*time.Second; w.wait(100 * time.Millisecond) {
					if time.Since(began) >= c.lag {
						lag.end()
					}
					if c.busy {
						w.put(newPod("busy", "", annotated("at", time.Now().String())))
					}
				}
				w.wantLeader(standby)
				var snapshot []string
				for _, request := range w.stream().received {
					for _, pod := range request.GetSnapshotChunk().GetPods() {
						snapshot = append(snapshot, pod.GetName())
					}
				}
				if len(w.streams()) != 2 || !slices.Contains(snapshot, "late") || slices.Contains(snapshot, "pod-0") {
					w.Errorf("the snapshot of stream %d is out of date", len(w.streams()))
				}
				if got := lag.lists.Load(); got != c.wantLists {
					w.Errorf("the pods were listed %d times, want %d", got, c.wantLists)
				}
				w.wantWarnings(standby)
			})
		})
	}
}

func TestAStandbyWithNoRightToItsLeaseStaysColdAndWarnsOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		oldChart := func(p *process) { p.through(forbidding(standbyLease)) }
		leader, standby := w.startWith(agent.Config{}, oldChart), w.startWith(agent.Config{}, oldChart)
		w.rounds(15 * time.Minute)
		if leader.logs.FilterMessageSnippet("stays cold").Len() > 0 {
			w.Error("the leader warned of a Lease that it has no use for")
		}
		w.wantWarnings(standby, "this standby stays cold")
		if len(standby.made("")) != len(standby.made("/leases")) || len(standby.made(standbyLease)) > 20 {
			w.Fatalf("the standby made %d requests for its Lease, and %q", len(standby.made(standbyLease)), standby.made("/api/"))
		}
		leader.kill()
		w.wait(15 * time.Second)
		w.wantLeader(standby)
		w.commit(anyChange)

		next := w.startWith(agent.Config{}, oldChart)
		w.wait(10 * time.Second)
		next.intercept.Store(nil)
		w.wait(time.Minute)
		w.wantWarm(next)
	})
}

func TestAnAPIServerThatRefusesEveryoneIsNotTakenForAMissingRight(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(agent.Config{})
		standby := w.startWith(agent.Config{}, func(p *process) { p.through(forbidding("")) })
		w.wait(20 * time.Second)
		standby.intercept.Store(nil)
		w.wait(10 * time.Second)
		w.wantWarm(standby)
		if standby.logs.FilterMessageSnippet("stays cold").Len() > 0 {
			w.Error("the standby warned of a missing right")
		}
	})
}
