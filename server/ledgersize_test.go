package server

import (
	"crypto/rand"
	"slices"
	"sort"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// padded returns a ledger of about that size. A round keeps its id as it is.
func padded(size int) *pb.Ledger {
	l := emptyLedger()
	l.Id = strings.Repeat("x", size)
	return l
}

func TestALedgerThatAnAgentCanStoreIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large, cloud := padded(ledger.FirstServerMaxBytes+1), newCloud(group("a", 0))
		must(ledger.Encode(large))
		a := start(t, cluster("c", cloud.as(t, "p"))).connect(opening{snapshot: pods(pending("web", "a")), ledger: large})
		pass(time.Second)
		expectChanges(t, cloud, "grow a 0>1")
		if err := a.end(); err != nil {
			t.Error(err)
		}
	})
}

// bulky is a group whose template takes some kilobytes, even compressed. A growth puts it in the ledger.
func bulky(name string) *providerpb.Group {
	g := group(name, 0)
	for range 200 {
		g.Template.Labels[rand.Text()+rand.Text()] = rand.Text() + rand.Text()
	}
	return g
}

// incompressible returns a ledger that is within two kilobytes of what a ConfigMap can hold.
func incompressible() *pb.Ledger {
	var noise strings.Builder
	for noise.Len() < 2<<20 {
		noise.WriteString(rand.Text())
	}
	l := emptyLedger()
	thousands := sort.Search(noise.Len()/1000, func(n int) bool {
		l.Id = noise.String()[:n*1000]
		return ledger.CheckSize(l) != nil
	})
	l.Id = noise.String()[:(thousands-3)*1000]
	return l
}

func TestAProposalTooLargeToStoreHaltsScalingAndNotTheStream(t *testing.T) {
	nearlyFull := func() *pb.Ledger { return padded(ledger.MaxBytes - 1000) }
	for name, stored := range map[string]func() *pb.Ledger{"as a message": nearlyFull, "compressed": incompressible} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud := newCloud(bulky("a"), group("b", 0))
				r := start(t, cluster("c", cloud.as(t, "p")))
				a := r.connect(opening{snapshot: pods(pending("web", "a")), ledger: stored()})
				pass(15 * time.Second)
				expectChanges(t, cloud)
				plan := a.lastPlan()
				if a.end() != nil || !strings.Contains(plan.GetStatus().GetHalted(), "too large") || len(plan.GetScaleUps()) > 0 ||
					slices.ContainsFunc(a.seen(), func(r round) bool { return r.GetProposal() != nil }) {
					t.Fatalf("the stream ended with %v, after the plan %v", a.end(), plan)
				}
				if r.metric("proposals_total", "too_large") != 2 || r.logs.FilterMessage("cannot propose the round's ledger").Len() != 1 {
					t.Errorf("%v rounds were counted, and the log is %v", r.metric("proposals_total", "too_large"), r.logs.All())
				}

				answer := must(r.client().Plan(t.Context(), &pb.PlanRequest{Snapshot: pods(pending("web", "a")), Ledger: a.stored()}))
				if warnings := answer.GetPlan().GetWarnings(); !strings.Contains(strings.Join(warnings, " "), "too large") {
					t.Errorf("Plan warns %q of a ledger of %d bytes", warnings, proto.Size(answer.GetLedger()))
				}

				a.change(pods(pending("web", "b")))
				pass(10 * time.Second)
				expectChanges(t, cloud, "grow b 0>1")
				if halted := a.lastPlan().GetStatus().GetHalted(); halted != "" {
					t.Errorf("still halted: %s", halted)
				}
			})
		})
	}
}
