package server

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

func growth(group string, from, to int32) *pb.GroupRecord {
	return &pb.GroupRecord{Name: group, Call: &pb.Call{
		Id: "call-" + group, Kind: pb.CallKind_CALL_KIND_GROW, From: from, To: to, NotAfter: timestamppb.New(time.Now().Add(30 * time.Second)),
	}}
}

func deletion(group string, instances ...string) *pb.GroupRecord {
	record := growth(group, 0, 0)
	record.Call.Kind = pb.CallKind_CALL_KIND_DELETE_INSTANCES
	for _, name := range instances {
		record.Call.Instances = append(record.Call.Instances, &pb.CallInstance{Name: name, ProviderId: "fake://" + name})
	}
	return record
}

func ledgerWith(records ...*pb.GroupRecord) *pb.Ledger {
	ledger := emptyLedger()
	ledger.Groups = records
	return ledger
}

func TestNothingIsSentBeforeTheCommit(t *testing.T) {
	for name, c := range map[string]conduct{"ignored": ignores, "rejected": rejects, "replaced": meddles} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud := newCloud(group("a", 0))
				r := start(t, cluster("c", cloud.as(t, "p")))
				a := r.connect(opening{snapshot: pods(pending("web", "a")), conduct: c})
				pass(20 * time.Second)
				expectChanges(t, cloud)
				if most := map[conduct]int{ignores: 1, rejects: 8, meddles: 51}[c]; len(a.seen()) > most {
					t.Errorf("%d rounds ran, want at most %d", len(a.seen()), most)
				}

				a.behave(commits)
				pass(time.Minute)
				expectChanges(t, cloud, "grow a 0>1")
				if got := r.metric("provider_calls_total", "c", "p", "Grow", "OK"); got != 1 {
					t.Errorf("the metric counts %v growths", got)
				}
			})
		})
	}
}

func TestUnknownOutcomeIsRepeatedUnchanged(t *testing.T) {
	for name, fault := range map[string]faults{"fails": {before: failWith(codes.Unavailable)}, "hangs": {before: hang}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud := newCloud(group("a", 0))
				cloud.inject(fault)
				a := start(t, cluster("c", cloud.as(t, "p"))).connect(opening{snapshot: pods(pending("web", "a"))})
				pass(10 * time.Second)
				cloud.inject(faults{})
				pass(time.Minute)

				changes, ids, _ := cloud.seen()
				if len(ids) < 2 || len(ids) > 8 || len(slices.Compact(ids)) != 1 || !slices.Equal(slices.Compact(changes), []string{"grow a 0>1"}) {
					t.Errorf("the provider got %q with the ids %q", changes, ids)
				}
				if got := statusIn(a.lastPlan(), "a"); got.GetTargetSize() != 1 || got.GetBackoffUntil() != nil {
					t.Errorf("the group ended as %v", got)
				}
			})
		})
	}
}

func TestListingSettlesALostAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(group("a", 0))
		cloud.inject(faults{after: failWith(codes.Unavailable)})
		start(t, cluster("c", cloud.as(t, "p"))).connect(opening{snapshot: pods(pending("web", "a"))})
		pass(time.Minute)
		expectChanges(t, cloud, "grow a 0>1")
	})
}

func TestAnotherServerFinishesTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(group("a", 0))
		cloud.inject(faults{before: hang})
		c, snapshot := cluster("c", cloud.as(t, "p")), pods(pending("web", "a"))
		first := start(t, c)
		a := first.connect(opening{snapshot: snapshot})
		pass(time.Second)
		first.server.Close()
		cloud.inject(faults{})

		start(t, c).connect(opening{snapshot: snapshot, ledger: a.stored()})
		pass(time.Minute)
		expectChanges(t, cloud, "grow a 0>1", "grow a 0>1")
		if _, ids, _ := cloud.seen(); ids[0] != ids[1] {
			t.Errorf("the ids differ: %q", ids)
		}
	})
}

func TestRefusalBacksTheGroupOffAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(group("a", 0))
		cloud.inject(faults{before: failWith(codes.ResourceExhausted)})
		a := start(t, cluster("c", cloud.as(t, "p"))).connect(opening{snapshot: pods(pending("web", "a"))})
		pass(100 * time.Millisecond)
		if got := statusIn(a.lastPlan(), "a"); got.GetBackoffUntil() == nil || !strings.Contains(got.GetBackoffMessage(), "injected") {
			t.Errorf("the group is %v", got)
		}
		pass(4 * time.Minute)
		expectChanges(t, cloud, "grow a 0>1")
	})
}

func TestARefusalThatCouldBeOvertakenWaitsForTheCallToExpire(t *testing.T) {
	for _, earlier := range []string{"this stream", "another stream"} {
		t.Run(earlier, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dear, pod := group("dear", 0), pending("web", "")
				dear.PricePerHour, pod.Spec.Constraints = new(2.0), nil
				cloud := newCloud(group("cheap", 0), dear)
				r := start(t, cluster("c", cloud.as(t, "p")))
				cloud.inject(faults{before: failWith(codes.Unavailable)})
				a := r.connect(opening{snapshot: pods(pod)})
				pass(100 * time.Millisecond)
				cloud.inject(faults{before: failWith(codes.ResourceExhausted)})
				if earlier == "another stream" {
					a.hangUp()
					a = r.connect(opening{snapshot: pods(pod), ledger: a.stored()})
				}
				pass(5 * time.Second)
				cloud.inject(faults{})
				pass(29 * time.Second)
				expectChanges(t, cloud, "grow cheap 0>1", "grow cheap 0>1")
				pass(2 * time.Second)
				expectChanges(t, cloud, "grow cheap 0>1", "grow cheap 0>1", "grow dear 0>1")
				if got := statusIn(a.lastPlan(), "cheap"); !strings.Contains(got.GetBackoffMessage(), "injected") {
					t.Errorf("the group is %v", got)
				}
			})
		})
	}
}

func TestStatusTable(t *testing.T) {
	want := map[codes.Code]string{codes.OK: "done", codes.Aborted: "stale", codes.FailedPrecondition: "stale"}
	for _, code := range []codes.Code{
		codes.OutOfRange, codes.ResourceExhausted, codes.NotFound, codes.InvalidArgument,
		codes.PermissionDenied, codes.Unauthenticated, codes.Unimplemented,
	} {
		want[code] = "refused"
	}
	for code := range codes.Code(20) {
		if got := describe(outcomeOf(&pb.Call{Id: "id"}, failWith(code)(t.Context()))); got != want[code] {
			t.Errorf("%v is %q, want %q", code, got, want[code])
		}
	}
}

// describe is empty for an unknown outcome.
func describe(o outcome) string {
	switch {
	case !o.known && o.refusal == nil:
		return ""
	case o.refusal == nil:
		return "done"
	case o.refusal.GetStale():
		return "stale"
	}
	return "refused"
}

func TestDeleteResults(t *testing.T) {
	const (
		unknown = providerpb.DeleteOutcome_DELETE_OUTCOME_UNSPECIFIED
		deleted = providerpb.DeleteOutcome_DELETE_OUTCOME_DELETED
		gone    = providerpb.DeleteOutcome_DELETE_OUTCOME_ALREADY_GONE
		refused = providerpb.DeleteOutcome_DELETE_OUTCOME_REFUSED
	)
	type results = []*providerpb.DeleteResult
	for _, tc := range []struct {
		results results
		want    string
	}{
		{results{{Instance: "x", Outcome: deleted}, {Instance: "y", Outcome: gone}}, "done"},
		{results{{Instance: "x", Outcome: deleted}, {Instance: "y", Outcome: refused}}, "refused"},
		{results{{Instance: "x", Outcome: refused}, {Instance: "y", Outcome: unknown}}, ""},
		{results{{Instance: "x", Outcome: deleted}, {Instance: "y", Outcome: 99}}, ""},
		{results{{Instance: "x", Outcome: deleted}, {Instance: "z", Outcome: deleted}}, ""},
		{results{{Instance: "x", Outcome: refused}}, ""},
	} {
		cloud := newCloud(group("a", 0))
		cloud.inject(faults{results: func([]string) results { return tc.results }})
		from := start(t, cluster("c", cloud.as(t, "p"))).server.tenants["c"].scopes[0].provider
		if got := describe(from.send(t.Context(), "a", deletion("a", "x", "y").GetCall())); got != tc.want {
			t.Errorf("%v is %q, want %q", tc.results, got, tc.want)
		}
	}
}

func TestEmptyNodeIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(group("a", 1))
		c := cluster("c", cloud.as(t, "p"))
		c.Settings.ScanInterval = time.Hour // So that only the plan's wake can start the round.
		start(t, c).connect(opening{snapshot: &pb.Delta{Nodes: nodes("a", 1)}})
		pass(c.Settings.ScaleDownUnneededTime - time.Second)
		expectChanges(t, cloud)
		pass(3 * time.Second)
		expectChanges(t, cloud, "delete a a-0")
	})
}

func TestRefusedDeletionKeepsTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(group("a", 1))
		cloud.inject(faults{results: func(names []string) []*providerpb.DeleteResult {
			return []*providerpb.DeleteResult{{Instance: names[0], Outcome: providerpb.DeleteOutcome_DELETE_OUTCOME_REFUSED, Message: "protected"}}
		}})
		a := start(t, cluster("c", cloud.as(t, "p"))).connect(opening{snapshot: &pb.Delta{Nodes: nodes("a", 1)}})
		pass(12 * time.Minute)
		expectChanges(t, cloud, "delete a a-0")
		if ledger := a.stored(); len(ledger.GetRemovals()) > 0 || ledger.GetGroups()[0].GetLastFailure() == nil {
			t.Errorf("the ledger is %v", ledger)
		}
	})
}

func TestOverdueSlotsAreCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(group("a", 0))
		start(t, cluster("c", cloud.as(t, "p"))).connect(opening{snapshot: pods(pending("web", "a"))})
		pass(17 * time.Minute)
		expectChanges(t, cloud, "cancel a 1>0", "grow a 0>1")
	})
}

// The dispatcher is tried alone, since a decision would drop most of these calls first.
func TestOnlyOpenCallsAreDispatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud()
		r := start(t, cluster("c", cloud.as(t, "p")))
		tenant := r.server.tenants["c"]
		expired, refused, undated, novel := growth("expired", 0, 1), growth("refused", 0, 1), growth("undated", 0, 1), growth("novel", 0, 1)
		expired.Call.NotAfter, refused.Call.Refused, undated.Call.NotAfter, novel.Call.Kind = timestamppb.Now(), true, nil, 9
		usable := map[string]*providerClient{}
		for _, name := range []string{"expired", "refused", "undated", "novel", "open"} {
			usable[name] = tenant.scopes[0].provider
		}

		d := newDispatcher(tenant, tenant.log)
		d.follow(ledgerWith(expired, refused, undated, novel, growth("open", 0, 1), growth("unusable", 0, 1)))
		d.dispatch(t.Context(), usable)
		d.dispatch(t.Context(), usable)
		(<-d.answers).record(time.Now())
		pass(10 * time.Second)
		d.dispatch(t.Context(), usable)
		pass(time.Second)
		expectChanges(t, cloud, "grow open 0>1")
		if got := r.metric("provider_calls_total"); got != 1 {
			t.Errorf("%v calls were attempted", got)
		}
	})
}

func TestDryRunCallsNoProvider(t *testing.T) {
	for _, asker := range []string{"agent", "cluster", "group"} {
		t.Run(asker, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud := newCloud(group("a", 0), group("b", 0))
				c := cluster("c", cloud.as(t, "p"))
				c.Settings.DryRun = asker == "cluster"
				if asker != "cluster" {
					// An agent's dry run wins even over a group that opts out.
					c.Settings.NodeGroups = map[string]settings.Group{"a": {DryRun: new(asker == "group")}, "b": {DryRun: new(asker == "group")}}
				}
				a := start(t, c).connect(opening{
					hello: &pb.Hello{DryRun: asker == "agent"}, snapshot: pods(pending("web", "a")), ledger: ledgerWith(growth("b", 0, 5)),
				})
				pass(time.Minute)
				expectChanges(t, cloud)
				if ups := a.lastPlan().GetScaleUps(); len(ups) != 1 || !ups[0].GetDryRun() {
					t.Errorf("the plan grows %v", ups)
				}
			})
		})
	}
}

func TestAGroupInDryRunIsLeftWhileOthersScale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(group("dry-busy", 0), group("dry-idle", 1), group("live-busy", 0), group("live-idle", 1))
		c := cluster("c", cloud.as(t, "p"))
		c.Settings.ScaleDownDelayAfterAdd = 0
		c.Settings.NodeGroups = map[string]settings.Group{"dry-busy": {DryRun: new(true)}, "dry-idle": {DryRun: new(true)}}
		a := start(t, c).connect(opening{snapshot: &pb.Delta{
			Nodes: slices.Concat(nodes("dry-idle", 1), nodes("live-idle", 1)),
			Pods:  []*pb.Pod{pending("one", "dry-busy"), pending("two", "live-busy")},
		}})
		pass(c.Settings.ScaleDownUnneededTime + time.Minute)
		expectChanges(t, cloud, "delete live-idle live-idle-0", "grow live-busy 0>1")
		ups, downs := a.lastPlan().GetScaleUps(), a.lastPlan().GetScaleDowns()
		if len(ups) != 1 || ups[0].GetGroup() != "dry-busy" || !ups[0].GetDryRun() || len(downs) != 1 || downs[0].GetNode() != "dry-idle-0" || !downs[0].GetDryRun() {
			t.Errorf("the plan reports %v and %v", ups, downs)
		}
		for _, round := range a.seen() {
			if slices.ContainsFunc(round.GetProposal().GetRemovals(), func(r *pb.Removal) bool { return r.GetGroup() == "dry-idle" }) {
				t.Fatalf("a proposal drains a node of a group in dry run: %v", round.GetProposal())
			}
		}
	})
}
