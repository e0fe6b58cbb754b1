package server

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func TestTheFirstRoundCarriesTheServersHello(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := start(t, cluster("c")).connect(opening{})
		pass(time.Minute)
		rounds := a.seen()
		if got := rounds[0].GetHello().GetKinds(); len(got) != len(pb.Kind_name)-1 || rounds[0].GetPlan() == nil {
			t.Errorf("the first response is %v", rounds[0])
		}
		if rounds[1].GetHello() != nil {
			t.Error("the hello came again")
		}
	})
}

func TestANewerAgentIsServedOnTheKindsThatBothKnow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const newer = pb.Kind(999)
		cloud := newCloud(group("a", 0))
		r := start(t, cluster("c", cloud.as(t, "p")))
		unknown := &pb.Delta{WatchedKinds: []pb.Kind{newer}}
		unknown.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, 999, protowire.BytesType), "an object"))
		a := open(t, r.client(), &agent{ledger: emptyLedger()},
			hello(&pb.Hello{Kinds: []pb.Kind{pb.Kind_KIND_POD, newer}}), chunk(pods(pending("web", "a"))), chunk(unknown),
			countedEnd(1, 2), committed(emptyLedger(), 0))
		pass(time.Second)
		expectChanges(t, cloud, "grow a 0>1")
		if warnings := r.logs.FilterMessageSnippet("upgrade the server").Len(); a.end() != nil || warnings != 1 {
			t.Errorf("got %d warnings, and the end %v", warnings, a.end())
		}
	})
}

func TestAnOldSystemPodIsMovedOnlyByAnAgentThatKnowsTheTimeout(t *testing.T) {
	for want, features := range map[string][]pb.Feature{"BLOCKED_BY_POD": nil, "NOT_UNNEEDED_LONG_ENOUGH": deltas.Features()} {
		synctest.Test(t, func(t *testing.T) {
			dns := pending("dns", "a")
			snapshot := &pb.Delta{Nodes: nodes("a", 2), Pods: []*pb.Pod{dns}}
			dns.Namespace, dns.OwnerKind, dns.NodeName = "kube-system", "ReplicaSet", snapshot.GetNodes()[0].GetName()
			dns.CreatedUnix, dns.Spec.Requests = time.Now().Add(-2*time.Hour).Unix(), nil
			busy := pending("busy", "a")
			busy.NodeName = snapshot.GetNodes()[1].GetName()
			snapshot.Pods = append(snapshot.Pods, busy)
			r := start(t, cluster("c", newCloud(group("a", 2)).as(t, "p")))
			a := open(t, r.client(), &agent{ledger: emptyLedger()},
				hello(&pb.Hello{Features: features}), chunk(snapshot), snapshotEnd(4), committed(emptyLedger(), 0))
			pass(time.Second)
			if kept := a.lastPlan().GetStatus().GetKeptNodes(); kept[want] != 1 {
				t.Errorf("with the features %v the nodes are kept as %v, want one %s", features, kept, want)
			}
		})
	}
}

func countedEnd(objects, chunks int64) *pb.SyncRequest {
	return &pb.SyncRequest{Message: &pb.SyncRequest_SnapshotEnd{SnapshotEnd: &pb.SnapshotEnd{Objects: objects, Chunks: chunks}}}
}
