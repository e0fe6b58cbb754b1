package server

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	"github.com/plimsoll-dev/plimsoll/internal/testing/stall"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

type requests = []*pb.SyncRequest

type badStream struct {
	requests requests
	code     codes.Code
	words    string
}

// badStreams are for a server that allows three objects.
func badStreams() []badStream {
	begun := func(more ...*pb.SyncRequest) requests { return append(requests{hello(nil)}, more...) }
	whole := func(more ...*pb.SyncRequest) requests { return append(begun(snapshotEnd(0)), more...) }
	two, others := &pb.Delta{Nodes: nodes("x", 2)}, &pb.Delta{Nodes: nodes("y", 2)}
	return []badStream{
		{requests{chunk(two)}, codes.InvalidArgument, "must begin with a hello"},
		{requests{hello(&pb.Hello{Cluster: "other"})}, codes.PermissionDenied, `no cluster "other"`},
		{begun(hello(nil)), codes.InvalidArgument, "second hello"},
		{begun(&pb.SyncRequest{}), codes.InvalidArgument, "empty"},
		{begun(chunk(two), snapshotEnd(3)), codes.InvalidArgument, "counts 3 objects"},
		{begun(chunk(two), countedEnd(2, 2)), codes.InvalidArgument, "counts 2 chunks"},
		{begun(chunk(pods(&pb.Pod{}))), codes.InvalidArgument, "name"},
		{begun(delta(1, two)), codes.InvalidArgument, "before the snapshot's end"},
		{begun(committed(emptyLedger(), 0)), codes.InvalidArgument, "before the snapshot's end"},
		{whole(chunk(two)), codes.InvalidArgument, "after the snapshot's end"},
		{whole(snapshotEnd(0)), codes.InvalidArgument, "twice"},
		{whole(delta(1, two), delta(3, two)), codes.InvalidArgument, "3 came where 2 was due"},
		{whole(delta(1, nil), delta(1, nil)), codes.InvalidArgument, "1 came where 2 was due"},
		{whole(committed(emptyLedger(), 9)), codes.InvalidArgument, "round 9"},
		{whole(committed(emptyLedger(), 0), committed(&pb.Ledger{Format: 1, Id: "ledger"}, 0)), codes.InvalidArgument, "revision 0"},
		{whole(committed(&pb.Ledger{Format: 1000}, 0)), codes.FailedPrecondition, "newer"},
		{begun(chunk(two), chunk(others)), codes.ResourceExhausted, "more than 3 objects"},
		{whole(delta(1, two), delta(2, others)), codes.ResourceExhausted, "more than 3 objects"},
		{nil, codes.DeadlineExceeded, "no hello"},
		{begun(chunk(two)), codes.DeadlineExceeded, "rest of its snapshot"},
		{whole(), codes.DeadlineExceeded, "its ledger"},
		{whole(delta(1, pods(pending("web", "a"))), committed(emptyLedger(), 0)), codes.DeadlineExceeded, "answer to the proposal"},
	}
}

func TestBadStreamEndsAlone(t *testing.T) {
	huge := &pb.Ledger{Priorities: strings.Repeat("x", ledger.MaxBytes)}
	for _, tc := range append(badStreams(), badStream{requests{hello(nil), snapshotEnd(0), committed(huge, 0)}, codes.ResourceExhausted, "the ledger has"}) {
		synctest.Test(t, func(t *testing.T) {
			cloud := newCloud(group("a", 0))
			r := startWith(t, Config{Clusters: []Cluster{cluster("c", cloud.as(t, "p"))}, MaxObjects: 3}, transport.Security{})
			client := r.client()
			good := connect(t, client, opening{})
			bad := open(t, client, &agent{conduct: ignores}, tc.requests...)
			pass(time.Second)
			if tc.code == codes.DeadlineExceeded {
				pass(stallTimeout)
			}
			if err := bad.end(); status.Code(err) != tc.code || !strings.Contains(err.Error(), tc.words) {
				t.Errorf("got %v, want %v with %q", err, tc.code, tc.words)
			}
			if r.metric("streams_ended_total", tc.code.String()) != 1 {
				t.Errorf("%s: the metric missed it", tc.words)
			}
			good.change(pods(pending("web", "a")))
			pass(2 * time.Second)
			expectChanges(t, cloud, "grow a 0>1")
		})
	}
}

func TestNothingIsDecidedOnAPartialCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, cluster("c", newCloud(group("a", 0)).as(t, "p")))
		a := open(t, r.client(), &agent{ledger: emptyLedger()})
		for _, request := range (requests{hello(nil), chunk(pods(pending("web", "a"))), snapshotEnd(1), committed(emptyLedger(), 0)}) {
			pass(20 * time.Second)
			if len(a.seen()) > 0 {
				t.Fatalf("a round ran before %v", request)
			}
			_ = a.stream.Send(request)
		}
		pass(0)
		if len(a.seen()) == 0 {
			t.Error("no round ran at once")
		}
	})
}

func TestStreamLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startWith(t, Config{Clusters: []Cluster{cluster("c"), cluster("d")}, MaxStreams: maxStreamsPerCluster + 1}, transport.Security{})
		join := func(name, want string) *agent {
			t.Helper()
			a := r.connect(opening{hello: &pb.Hello{Cluster: name}})
			pass(time.Second)
			err := a.end()
			if (err == nil) != (want == "") || err != nil && (status.Code(err) != codes.ResourceExhausted || !strings.Contains(err.Error(), want)) {
				t.Fatalf("got %v, want %q", err, want)
			}
			return a
		}
		for range maxStreamsPerCluster {
			join("c", "")
		}
		join("c", "8 streams for one cluster")
		last := join("d", "")
		join("d", "9 streams on one server")
		last.hangUp()
		pass(time.Second)
		join("d", "")
	})
}

func TestOversizedMessageIsRefused(t *testing.T) {
	r := start(t, cluster("c"))
	_, err := r.client().Plan(t.Context(), &pb.PlanRequest{}, grpc.ForceCodec(oversized{}))
	if status.Code(err) != codes.ResourceExhausted {
		t.Errorf("got %v", err)
	}
}

// oversized encodes any message as one byte too many.
type oversized struct{}

func (oversized) Name() string                { return "proto" }
func (oversized) Marshal(any) ([]byte, error) { return make([]byte, transport.MaxMessageBytes+1), nil }
func (oversized) Unmarshal([]byte, any) error { return nil }

func TestCloseSendsAgentsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(group("a", 0))
		r := start(t, cluster("c", cloud.as(t, "p")))
		idle := r.connect(opening{})
		pass(time.Second)
		cloud.inject(listFault(hang))
		listing, silent := r.connect(opening{}), open(t, r.client(), &agent{})
		pass(time.Second)
		r.server.Close()
		late := r.connect(opening{})
		pass(0)
		for i, a := range []*agent{idle, listing, silent, late} {
			if status.Code(a.end()) != codes.Unavailable {
				t.Errorf("stream %d ended with %v", i, a.end())
			}
		}
	})
}

// script is a stream that plays requests a second apart and encodes what it is sent.
type script struct {
	grpc.ServerStream
	t    *testing.T
	data []byte
}

func (s *script) Context() context.Context { return s.t.Context() }

func (s *script) Send(response *pb.SyncResponse) error {
	if _, err := proto.Marshal(response); err != nil {
		s.t.Errorf("a response cannot be encoded: %v", err)
	}
	return nil
}

func (s *script) Recv() (*pb.SyncRequest, error) {
	select {
	case <-time.After(time.Second):
	case <-s.t.Context().Done():
	}
	encoded, size := protowire.ConsumeBytes(s.data)
	request := &pb.SyncRequest{}
	if size < 0 || proto.Unmarshal(encoded, request) != nil {
		return nil, io.EOF
	}
	s.data = s.data[size:]
	return request, nil
}

// FuzzSync holds that no stream makes the handler panic, hang, fail in an undocumented way, or
// reach a group that is not its cluster's.
func FuzzSync(f *testing.F) {
	busy := ledgerWith(deletion("a", "a-0", "theirs-0"), growth("b", 0, 2), growth("theirs", 1, 9))
	busy.Removals = []*pb.Removal{{Node: "a-0", NodeUid: "a-0", Group: "a", Instance: "a-0", Phase: pb.RemovalPhase_REMOVAL_PHASE_DELETING}}
	good := requests{
		hello(nil), chunk(&pb.Delta{Nodes: nodes("a", 1)}), snapshotEnd(1), committed(busy, 0),
		delta(1, pods(pending("web", "b"))), committed(busy, 1), committed(busy, 2),
	}
	for _, tc := range append(badStreams(), badStream{requests: good}) {
		var data []byte
		for _, request := range tc.requests {
			data = protowire.AppendBytes(data, must(proto.Marshal(request)))
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		stall.Limit(t)
		synctest.Test(t, func(t *testing.T) {
			cloud := newCloud(group("a", 1), group("b", 0), group("theirs", 1))
			server := must(New(Config{Clusters: []Cluster{cluster("c", cloud.as(t, "p", "a", "b"))}, MaxObjects: 3}))
			defer server.Close()
			if err := server.Sync(&script{t: t, data: data}); status.Code(err) == codes.Internal || status.Code(err) == codes.Unknown {
				t.Errorf("the stream ended with %v", err)
			}
			if changes, _, _ := cloud.seen(); strings.Contains(strings.Join(changes, " "), " theirs ") {
				t.Errorf("the provider got %q", changes)
			}
		})
	})
}
