package agent_test

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func unneeded(nodes ...string) func(*pb.Ledger) {
	return func(l *pb.Ledger) {
		manage(l, nodes...)
		for _, node := range nodes {
			l.Unneeded = append(l.Unneeded, &pb.Unneeded{Node: node, Since: timestamppb.Now()})
		}
	}
}

func TestSoftTaintsFollowTheLedger(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newNode("dry"), newNode("foreign"))
		p := w.start(agent.Config{})
		w.commit(func(l *pb.Ledger) {
			unneeded("a", "dry")(l)
			l.Unneeded[1].DryRun = true
			l.Unneeded = append(l.Unneeded, &pb.Unneeded{Node: "foreign"})
		})
		want := corev1.Taint{Key: keys.DeletionCandidateTaint, Value: strconv.FormatInt(time.Now().Unix(), 10), Effect: corev1.TaintEffectPreferNoSchedule}
		w.wait(time.Minute)
		if got := w.node("a").Spec.Taints; len(got) != 1 || got[0] != want || len(p.made("PATCH")) != 1 {
			w.Fatalf("the taints are %v after %q, want %v after one patch", got, p.made("PATCH"), want)
		}
		// Even its group has gone from the ledger.
		w.commit(func(l *pb.Ledger) { l.Unneeded, l.Groups = nil, nil })
		w.wait(time.Second)
		w.wantTaints("a")
	})
}

func TestSoftTaintsAreSpreadOutAndDelayNoRemoval(t *testing.T) {
	inWorld(t, func(w *world) {
		var names []string
		for i := range 100 {
			names = append(names, fmt.Sprint("idle-", i))
			w.put(newNode(names[i]))
		}
		w.put(newNode("a"))
		p := w.start(agent.Config{})
		w.commit(unneeded(names...))
		w.wait(time.Second)
		w.commit(removing("a"))
		w.wait(time.Second)
		w.wantTaints("a", keys.ToBeDeletedTaint)
		if patches := len(p.made("PATCH")); patches > 31 {
			w.Errorf("%d patches in two seconds", patches)
		}
		w.wait(15 * time.Second)
		for _, name := range names {
			w.wantTaints(name, keys.DeletionCandidateTaint)
		}
	})
}

func TestAnotherAutoscalersTaintsAreLiftedOnlyInGroupsThatPlimsollScales(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("member", tainted(keys.ToBeDeletedTaint), tainted(keys.DeletionCandidateTaint)), newNode("foreign", tainted(keys.ToBeDeletedTaint)))
		w.start(agent.Config{})
		plan := &pb.Plan{Status: &pb.Status{Groups: []*pb.GroupStatus{{Name: "general", DryRun: true}}}}
		w.round(w.stream(), plan, func(l *pb.Ledger) { manage(l, "member") })
		w.wait(time.Minute)
		w.wantTaints("member", keys.ToBeDeletedTaint, keys.DeletionCandidateTaint)

		w.round(w.stream(), &pb.Plan{Status: &pb.Status{Groups: []*pb.GroupStatus{{Name: "general"}}}}, nil)
		w.wait(time.Second)
		w.wantTaints("member")
		w.wantTaints("foreign", keys.ToBeDeletedTaint)
	})
}

func TestPolicyTaints(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("add"), newNode("has", tainted(keys.EscalatorTaint)), newNode("lift", tainted(keys.EscalatorTaint)),
			newNode("reborn"), newNode("foreign"))
		w.start(agent.Config{})
		change := func(node, uid string, add bool) *pb.TaintChange {
			return &pb.TaintChange{Node: node, NodeUid: uid, Add: add, Effect: "NoExecute", Time: &timestamppb.Timestamp{Seconds: 1234}}
		}
		w.commit(func(l *pb.Ledger) {
			manage(l, "add", "has", "lift", "reborn")
			l.TaintChanges = []*pb.TaintChange{
				change("add", "uid-add", true), change("has", "uid-has", true), change("lift", "uid-lift", false),
				change("reborn", "older", true), change("foreign", "uid-foreign", true),
			}
		})
		w.wait(time.Second)
		w.commit(func(l *pb.Ledger) { l.TaintChanges = nil })
		w.wait(time.Minute)
		for node, want := range map[string]string{"add": "=1234:NoExecute", "has": "=1:NoSchedule"} {
			if got := w.node(node).Spec.Taints; len(got) != 1 || got[0].ToString() != keys.EscalatorTaint+want {
				w.Errorf("node %s has %v, want %s", node, got, want)
			}
		}
		w.wantTaints("lift")
		w.wantTaints("reborn")
		w.wantTaints("foreign")
	})
}

func TestATaintSetAtTheSameMomentIsKept(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"))
		p := w.start(agent.Config{})
		var once sync.Once
		p.through(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if request.Method == http.MethodPatch {
				once.Do(func() { w.put(newNode("a", tainted("theirs"))) })
			}
			return next.RoundTrip(request)
		})
		w.commit(removing("a"))
		w.wait(time.Second)
		w.wantTaints("a", "theirs", keys.ToBeDeletedTaint)
	})
}

func TestNothingIsEvictedFromANodeThatCannotBeTainted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newPod("web", "a"))
		p := w.start(agent.Config{})
		p.through(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if request.Method == http.MethodPatch {
				return nil, errCut
			}
			return next.RoundTrip(request)
		})
		w.commit(removing("a"))
		w.wait(3 * time.Minute)
		w.wantPhase("a", failed, "could not be tainted")
		w.wantEvicted("web", false)
	})
}
