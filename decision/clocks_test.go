package decision_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func TestANodeDoesNotInheritTheClockOfItsName(t *testing.T) {
	for name, c := range map[string]struct{ withUID, reused bool }{
		"the same node":                    {true, false},
		"another node":                     {true, true},
		"the same node, on an older clock": {false, false},
		"another node, on an older clock":  {false, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			node := w.node(w.group("a", 4, 1))
			w.decide()
			if !c.withUID {
				w.ledger.GetUnneeded()[0].NodeUid = ""
			}
			if c.reused {
				node.Uid = "second"
				if !c.withUID {
					node.CreatedUnix = w.now.Add(9 * time.Minute).Unix()
				}
				w.putNode(node)
			}
			if w.after(10 * time.Minute); c.reused {
				w.wantKept(node, "NOT_UNNEEDED_LONG_ENOUGH")
			} else {
				w.wantRemoved(node)
			}
		})
	}
}

// Whoever calls Plan now and then runs no rounds in between, and still expects the time to count.
func TestOnlyALiveClockStartsAgainAfterAGap(t *testing.T) {
	w := newWorld(t)
	w.node(w.group("a", 4, 1))
	w.decide()
	for _, live := range []bool{false, true} {
		in := w.input()
		in.Now, in.Live = w.now.Add(time.Hour), live
		plan, _, err := w.cluster.Decide(in)
		must(t, err)
		if removed := len(plan.GetScaleDowns()) > 0; removed == live {
			t.Errorf("with live %v, the plan removes %v", live, plan.GetScaleDowns())
		}
	}
}

func TestAProposedReplacementStandsAnewAfterAGap(t *testing.T) {
	w := newWorld(t)
	w.settings.ReplaceNodes = true
	w.group("cheap", 4, 1)
	w.pod("web", 3000, w.node(w.group("dear", 4, 2)))
	w.decide()
	w.after(time.Hour)
	w.wantGrowth(nil)
	w.after(10 * time.Minute)
	w.wantGrowth(map[string]int{"cheap": 1})
}

func TestARefusalToDeleteAVanishedNodeWaitsAndPausesNothingElse(t *testing.T) {
	w := newWorld(t).eager()
	g := w.group("a", 4, 1)
	dead, other := w.node(g, func(n *pb.Node) { n.Ready = false }), w.node(g)
	job := w.pod("job", 3000, other)
	w.decide()
	g.Instances, g.TargetSize = g.GetInstances()[1:], 1
	w.after(time.Second)
	w.wantKept(dead, "BEING_REMOVED")

	w.ledger.GetRemovals()[0].Phase = pb.RemovalPhase_REMOVAL_PHASE_FAILED
	w.dropPod(job.GetName())
	w.after(time.Second)
	w.wantKept(dead, "NOT_MANAGED")
	w.wantRemoved(other)
	w.after(3*time.Minute - time.Second)
	w.wantKept(dead, "NOT_MANAGED")
	w.after(time.Second)
	w.wantKept(dead, "BEING_REMOVED")
}

// The agent would take a changed call for a new one.
func TestACallFromTheFutureExpiresUnchanged(t *testing.T) {
	w := newWorld(t)
	w.group("a", 4, 1)
	job := w.pod("job", 1000, nil)
	w.now = w.now.AddDate(1, 0, 0)
	w.decide()
	call := proto.CloneOf(w.wantCall("a", growCall))
	w.dropPod(job.GetName())
	w.after(-365 * 24 * time.Hour)
	w.after(w.settings.ProviderCallValidity)
	if now := w.wantCall("a", growCall); !proto.Equal(now, call) {
		t.Fatalf("the call %v has become %v", call, now)
	}
	w.after(time.Minute)
	w.wantCall("a", noCall)
}
