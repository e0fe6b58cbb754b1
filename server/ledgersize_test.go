package server

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// padded returns a ledger of about that size. A round keeps its id as it is.
func padded(size int) *pb.Ledger {
	l := emptyLedger()
	l.Id = strings.Repeat("x", size)
	return l
}

// The first release's agent sends such a ledger as it is.
func TestALedgerOverTheLimitIsServedAndMended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large, cloud := emptyLedger(), newCloud(group("a", 0))
		for i := range 1400 {
			g := group(fmt.Sprint("empty-", i), 0)
			cloud.groups = append(cloud.groups, g)
			large.Groups = append(large.Groups, &pb.GroupRecord{Name: g.GetName(), Learned: &pb.NodeTemplate{
				Labels: map[string]string{"long": strings.Repeat("x", 5500)},
			}})
		}
		must(ledger.Encode(large))
		a := start(t, cluster("c", cloud.as(t, "p"))).connect(opening{snapshot: pods(pending("web", "a")), ledger: large})
		pass(time.Second)
		expectChanges(t, cloud, "grow a 0>1")
		if err := cmp.Or(a.end(), ledger.CheckSize(a.stored(), ledger.Proposable)); err != nil || a.lastPlan().GetStatus().GetLedgerShed() == "" {
			t.Errorf("got %v, and it sheds %q", err, a.lastPlan().GetStatus().GetLedgerShed())
		}
	})
}

// No round sheds the id, so this reaches the last guard.
func TestALedgerThatCannotBeMendedHaltsScalingAndNotTheStream(t *testing.T) {
	var noise strings.Builder
	for noise.Len() < 1300<<10 {
		noise.WriteString(rand.Text())
	}
	for name, id := range map[string]string{"as a message": strings.Repeat("x", ledger.Proposable.Bytes().Encoded), "compressed": noise.String()} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud, stored := newCloud(group("a", 0)), emptyLedger()
				stored.Id = id
				r := start(t, cluster("c", cloud.as(t, "p")))
				a := r.connect(opening{snapshot: pods(pending("web", "a")), ledger: stored})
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
			})
		})
	}
}
