package server

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

func given(listings ...*providerpb.Group) *pb.Groups {
	groups := &pb.Groups{}
	for _, listing := range listings {
		groups.Groups = append(groups.Groups, &pb.Group{Listing: listing})
	}
	return groups
}

func TestPlanDecidesAndChangesNothing(t *testing.T) {
	cloud := newCloud(group("a", 0))
	client := start(t, cluster("c", cloud.as(t, "p"))).client()
	snapshot := pods(pending("one", "a"), pending("two", "a"))
	small := group("a", 0)
	small.MaxSize = 1
	withHeldBack := given(group("a", 0))
	withHeldBack.Groups = append(withHeldBack.Groups, &pb.Group{Listing: &providerpb.Group{Name: "b"}, Unavailable: "away"})
	for _, tc := range []struct {
		request *pb.PlanRequest
		want    int32
	}{
		{&pb.PlanRequest{Config: "max-nodes-total: 1"}, 1},
		{&pb.PlanRequest{}, 2},
		{&pb.PlanRequest{Groups: given(small)}, 1},
		{&pb.PlanRequest{Groups: withHeldBack}, 2},
		{&pb.PlanRequest{Ledger: emptyLedger(), Now: &timestamppb.Timestamp{Seconds: 1000}}, 2},
	} {
		tc.request.Snapshot = snapshot
		response, err := client.Plan(t.Context(), tc.request)
		ups := response.GetPlan().GetScaleUps()
		if err != nil || len(ups) != 1 || ups[0].GetTo() != tc.want || response.GetPlan().GetStats().GetDecideSeconds() <= 0 {
			t.Fatalf("%v gave %v, %v", tc.request, response, err)
		}
		if expiry := response.GetLedger().GetGroups()[0].GetCall().GetNotAfter(); tc.request.GetNow() != nil && expiry.GetSeconds() != 1030 {
			t.Errorf("the call expires at %v, which does not follow the request's time", expiry)
		}
	}
	expectChanges(t, cloud)
}

func TestPlanRefusals(t *testing.T) {
	client := start(t, cluster("c")).client()
	for _, tc := range []struct {
		request *pb.PlanRequest
		code    codes.Code
		words   string
	}{
		{&pb.PlanRequest{Cluster: "other"}, codes.PermissionDenied, "no cluster"},
		{&pb.PlanRequest{Config: "escalator-config: policy.yaml"}, codes.InvalidArgument, "name files"},
		{&pb.PlanRequest{Config: "expander: dearest"}, codes.InvalidArgument, "dearest"},
		{&pb.PlanRequest{Config: strings.Repeat("#", maxConfigBytes+1)}, codes.ResourceExhausted, "config has"},
		{&pb.PlanRequest{Snapshot: pods(&pb.Pod{})}, codes.InvalidArgument, "name"},
		{&pb.PlanRequest{Groups: given(nil)}, codes.InvalidArgument, "group 1 has no name"},
		{&pb.PlanRequest{Groups: given(&providerpb.Group{Name: "a"})}, codes.InvalidArgument, "no template"},
		{&pb.PlanRequest{Groups: given(group("a", 0), group("a", 0))}, codes.InvalidArgument, "twice"},
		{&pb.PlanRequest{Now: &timestamppb.Timestamp{Nanos: -1}}, codes.InvalidArgument, "now:"},
		{&pb.PlanRequest{Ledger: &pb.Ledger{Format: 1000}}, codes.FailedPrecondition, "newer"},
	} {
		if _, err := client.Plan(t.Context(), tc.request); status.Code(err) != tc.code || !strings.Contains(err.Error(), tc.words) {
			t.Errorf("got %v, want %v with %q", err, tc.code, tc.words)
		}
	}
}

func TestABadObjectFromAnyAgentIsSetAside(t *testing.T) {
	client := start(t, cluster("c", newCloud(group("a", 0)).as(t, "p"))).client()
	negative, gang := pending("negative", "a"), pending("gang", "a")
	negative.Spec.Requests.Memory = -1
	gang.Annotations = map[string]string{keys.YuniKornTaskGroups: strings.Repeat(" ", 1<<20)}
	response, err := client.Plan(t.Context(), &pb.PlanRequest{Snapshot: pods(negative, gang, pending("web", "a"))})
	if plan := response.GetPlan(); err != nil || len(plan.GetSetAside()) != 2 || len(plan.GetScaleUps()) != 1 || plan.GetScaleUps()[0].GetTo() != 1 {
		t.Errorf("got %v, %v", plan, err)
	}
}
