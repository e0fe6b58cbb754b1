package agent_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func TestAColdStandbyOnlyWaitsAndThenResumesWithin20Seconds(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newPod("web", "a"))
		leader, standby := w.start(agent.Config{}), w.start(agent.Config{NoWarmStandby: true})
		w.wait(time.Minute)
		if len(standby.made("")) != len(standby.made("/leases/plimsoll-agent"))-len(standby.made(standbyLease)) || len(w.streams()) != 1 {
			w.Fatalf("the standby made the requests %q", standby.made(""))
		}
		w.commit(removing("a"))
		w.wait(time.Second)
		before := w.stored()
		leader.kill()
		w.wait(20 * time.Second)
		w.wantEvicted("web", true)
		if after := w.stream().committed; after.GetId() != before.GetId() || after.GetEpoch() != before.GetEpoch()+1 {
			w.Errorf("the ledger went from %v to %v", before, after)
		}
	})
}

func TestALeaderThatStopsHandsOverAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		leader, standby := w.start(agent.Config{}), w.start(agent.Config{})
		if err := leader.stop(); err != nil {
			w.Fatal(err)
		}
		w.wait(3 * time.Second)
		if standby.metric("plimsoll_agent_leader") != 1 {
			w.Error("the standby does not lead")
		}
	})
}

// takeLedger does what a new leader does first, while the old one still holds the Lease.
func (w *world) takeLedger(edit func(*pb.Ledger)) {
	taken, configMap := w.stored(), w.ledgerMap()
	taken.Epoch++
	taken.Revision++
	edit(taken)
	data, err := ledger.Encode(taken)
	if err != nil {
		w.Fatal(err)
	}
	configMap.BinaryData[ledger.Key] = data
	w.put(configMap)
}

func TestADeposedLeaderCommitsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(agent.Config{})
		w.takeLedger(func(*pb.Ledger) {})
		if w.propose(anyChange) || w.stored().GetPriorities() != "" {
			w.Error("the old leader's proposal was stored")
		}
	})
}

func TestADeposedLeaderEvictsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newPod("first", "a"), newPod("second", "a"), newBudget("web", 1, 2))
		w.start(agent.Config{})
		w.commit(removing("a"))
		w.wait(21 * time.Second)
		w.takeLedger(func(l *pb.Ledger) { l.Removals = nil })
		w.remove(newBudget("web", 0, 0))
		w.wait(time.Minute)
		w.wantEvicted("second", false)
	})
}

func TestADeposedLeaderLeavesItsSuccessorsTaint(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.start(agent.Config{})
		w.takeLedger(removing("a"))
		w.put(newNode("a", tainted(keys.ToBeDeletedTaint), func(node *corev1.Node) { node.Annotations[keys.Tainted] = "true" }))
		w.wait(time.Second / 2)
		w.wantTaints("a", keys.ToBeDeletedTaint)
		if len(p.made("GET /api/v1/nodes/a")) == 0 {
			w.Error("the old leader never took the taint for a stale one")
		}
	})
}

func TestADeletedLedgerIsReplacedAndItsTaintsLifted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"))
		w.start(agent.Config{})
		w.commit(removing("a", empty))
		w.wait(10 * time.Second)
		old := w.stored()
		w.remove(w.ledgerMap())
		w.wait(15 * time.Second)
		if fresh := w.stream().committed; fresh.GetId() == old.GetId() || len(fresh.GetRemovals()) > 0 {
			w.Errorf("the server has the ledger %v", fresh)
		}
		w.wantTaints("a")
	})
}

func TestALedgerThatCannotBeReadIsLeftAsItIs(t *testing.T) {
	for name, c := range map[string]struct {
		key, data string
		want      error
	}{
		"newer":          {ledger.Key, "plimsoll-ledger 2\nanything", ledger.ErrNewer},
		"damaged":        {ledger.Key, "plimsoll-ledger 1\nanything", ledger.ErrDamaged},
		"someone else's": {"other", "anything", ledger.ErrDamaged},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(&corev1.ConfigMap{
					ObjectMeta: metav1.ObjectMeta{Namespace: ledger.DefaultNamespace, Name: ledger.DefaultName},
					BinaryData: map[string][]byte{c.key: []byte(c.data)},
				})
				version := w.ledgerMap().ResourceVersion
				if err := w.start(agent.Config{}).stop(); !errors.Is(err, c.want) {
					w.Errorf("the agent ended with %v, want %v", err, c.want)
				}
				if w.ledgerMap().ResourceVersion != version || len(w.streams()) > 0 {
					w.Error("the agent went ahead")
				}
			})
		})
	}
}

func TestALedgerOverTheLimitIsNotCommitted(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.start(agent.Config{})
		padding := func(share ledger.Share) func(*pb.Ledger) {
			return func(l *pb.Ledger) { l.Priorities = strings.Repeat("x", share.Bytes().Encoded) }
		}
		if got := w.propose(padding(ledger.Whole)); got || len(w.streams()) != 1 {
			w.Errorf("committed: %t, on %d streams", got, len(w.streams()))
		}
		if p.logs.FilterMessage("did not commit the server's proposal").Len() == 0 {
			w.Error("the refusal was not logged")
		}
		w.commit(padding(ledger.Proposable))
	})
}

func isLedgerWrite(request *http.Request) bool {
	return request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, ledger.DefaultName)
}

func TestACommitWhoseAnswerIsLostStillCounts(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.start(agent.Config{})
		p.through(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			response, err := next.RoundTrip(request)
			if err == nil && isLedgerWrite(request) {
				return nil, errors.Join(errCut, response.Body.Close())
			}
			return response, err
		})
		w.commit(anyChange)
		if got := p.metric("plimsoll_agent_proposals_total", "result=committed"); got != 1 {
			w.Errorf("%v commits were counted", got)
		}
	})
}

func TestNothingIsDoneForAProposalThatWasNotStored(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"))
		p := w.start(agent.Config{})
		p.through(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if isLedgerWrite(request) {
				return nil, errCut
			}
			return next.RoundTrip(request)
		})
		if w.propose(removing("a")) {
			w.Error("the server was told of a commit")
		}
		w.wait(time.Minute)
		w.wantTaints("a")
	})
}

func TestALabelOnTheLedgerIsKeptAndStopsNoCommit(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(agent.Config{})
		configMap := w.ledgerMap()
		configMap.Labels = map[string]string{"backup": "true"}
		w.put(configMap)
		w.commit(anyChange)
		if w.ledgerMap().Labels["backup"] != "true" {
			w.Error("the label is gone")
		}
	})
}

func TestTheAgentOutlastsTheAPIServer(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.start(agent.Config{})
		p.through(func(*http.Request, http.RoundTripper) (*http.Response, error) { return nil, errCut })
		w.wait(agent.DefaultLeaseDuration)
		if p.metric("plimsoll_agent_leader") != 0 {
			w.Error("the agent leads on after its Lease ran out")
		}
		w.put(newNode("meanwhile"))
		w.wait(5 * time.Minute)
		p.intercept.Store(nil)
		w.wait(5 * time.Second)
		w.commit(anyChange)
		if w.stream().nodes["meanwhile"] == nil {
			w.Error("the server lacks the new node")
		}
	})
}

func TestADryRunOnlyReads(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newNode("b", tainted(keys.ToBeDeletedTaint)), newPod("web", "a"), newPod("pending", ""))
		p := w.start(agent.Config{DryRun: true})
		plan := &pb.Plan{
			Status:       &pb.Status{UnschedulablePods: 1, Groups: []*pb.GroupStatus{{Name: "general"}}},
			UnhelpedPods: []*pb.UnhelpedPod{{Pod: "default/pending"}},
		}
		if !w.round(w.stream(), plan, func(l *pb.Ledger) { removing("a")(l); unneeded("b")(l) }) {
			w.Error("the ledger is not kept in memory")
		}
		if p.metric("cluster_autoscaler_unschedulable_pods_count", "type=unschedulable") != 1 {
			w.Error("the plan is not reported")
		}
		if w.propose(deletingMachine("a")) {
			w.Error("a deletion was accepted")
		}
		w.wait(time.Minute)
		if all := p.made(""); len(all) != len(p.made("GET ")) || len(p.made("leases")) > 0 || !w.stream().received[0].GetHello().GetDryRun() {
			w.Errorf("the agent made the requests %q", all)
		}
	})
}

func TestAConfigThatIsNotValid(t *testing.T) {
	for want, config := range map[string]agent.Config{
		"whole number of seconds": {LeaseDuration: 1500 * time.Millisecond},
		"at least 1":              {MaxConcurrentRemovals: -1},
		"from 1s to 1m":           {SteeringTimeout: time.Hour},
		"at least 1 a second":     {SteeringQPS: -1},
		"cannot share":            {StatusName: ledger.DefaultName},
		"name of a namespace":     {YuniKornNamespace: "Not One"},
		"name of a ConfigMap":     {LedgerName: "a/b"},
	} {
		inWorld(t, func(w *world) {
			if err := w.start(config).stop(); err == nil || !strings.Contains(err.Error(), want) {
				w.Errorf("got %v, want an error about %q", err, want)
			}
		})
	}
}
