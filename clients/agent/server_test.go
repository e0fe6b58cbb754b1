package agent_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// server holds agents to the protocol, and records what they send.
type server struct {
	pb.UnimplementedDecisionServiceServer
	t *testing.T

	mu      sync.Mutex
	streams []*stream
}

type stream struct {
	grpc   pb.DecisionService_SyncServer
	hangUp context.CancelFunc
	rounds uint64
	// hello goes with the first round.
	hello *pb.ServerHello

	received  []*pb.SyncRequest
	objects   int
	complete  bool
	sequence  uint64
	pods      map[string]*pb.Pod
	nodes     map[string]*pb.Node
	committed *pb.Ledger
}

func (s *server) Sync(grpc pb.DecisionService_SyncServer) error {
	ctx, hangUp := context.WithCancel(grpc.Context())
	defer hangUp()
	st := &stream{grpc: grpc, hangUp: hangUp, pods: map[string]*pb.Pod{}, nodes: map[string]*pb.Node{}}
	s.mu.Lock()
	s.streams = append(s.streams, st)
	s.mu.Unlock()
	go func() {
		defer hangUp()
		for {
			request, err := grpc.Recv()
			if err != nil {
				return
			}
			s.mu.Lock()
			if !st.take(request) {
				s.t.Errorf("message %d is out of order: %v", len(st.received), request)
			}
			s.mu.Unlock()
		}
	}()
	<-ctx.Done()
	return status.Error(codes.Unavailable, "the server hung up")
}

func (st *stream) take(request *pb.SyncRequest) (inOrder bool) {
	st.received = append(st.received, request)
	switch {
	case len(st.received) == 1:
		return request.GetHello() != nil
	case request.GetSnapshotChunk() != nil:
		st.apply(request.GetSnapshotChunk())
		return !st.complete
	case request.GetSnapshotEnd() != nil:
		st.complete = true
		return request.GetSnapshotEnd().GetObjects() == int64(st.objects)
	case request.GetDelta() != nil:
		st.apply(request.GetDelta().GetDelta())
		st.sequence++
		return st.complete && request.GetDelta().GetSequence() == st.sequence
	default:
		st.committed = request.GetCommitted().GetLedger()
		return st.complete && st.committed != nil
	}
}

func (st *stream) apply(d *pb.Delta) {
	for _, key := range d.GetRemovals() {
		switch key.GetKind() {
		case pb.Kind_KIND_POD:
			delete(st.pods, key.GetName())
		case pb.Kind_KIND_NODE:
			delete(st.nodes, key.GetName())
		}
	}
	for _, pod := range d.GetPods() {
		st.pods[pod.GetName()] = pod
	}
	for _, node := range d.GetNodes() {
		st.nodes[node.GetName()] = node
	}
	st.objects += len(d.GetPods()) + len(d.GetNodes()) + len(d.GetDaemonSets()) + len(d.GetBudgets()) + len(d.GetNamespaces()) +
		len(d.GetVolumes()) + len(d.GetClaims()) + len(d.GetStorageClasses()) + len(d.GetCsiNodes()) + len(d.GetConfigMaps())
}

func (w *world) streams() []*stream {
	w.server.mu.Lock()
	defer w.server.mu.Unlock()
	return slices.Clone(w.server.streams)
}

// stream returns the newest stream. Read it only while the agent is idle, as after a wait.
func (w *world) stream() *stream {
	w.Helper()
	streams := w.streams()
	if len(streams) == 0 {
		w.Fatal("no agent has connected")
	}
	return streams[len(streams)-1]
}

// round sends a plan and, unless edit is nil, a proposal. It waits for the answer, and reports
// whether that is the proposal with the next revision.
func (w *world) round(st *stream, plan *pb.Plan, edit func(*pb.Ledger)) (accepted bool) {
	w.Helper()
	w.server.mu.Lock()
	st.rounds++
	response := &pb.SyncResponse{Round: st.rounds, Plan: plan, Proposal: proto.CloneOf(st.committed)}
	response.Hello, st.hello = st.hello, nil
	w.server.mu.Unlock()
	if edit == nil {
		response.Proposal = nil
	} else {
		edit(response.Proposal)
	}
	if err := st.grpc.Send(response); err != nil {
		w.Fatal(err)
	}
	w.wait(0)
	if edit == nil {
		return false
	}
	for range 30 {
		if answer := w.answer(st); answer != nil {
			response.Proposal.Revision++
			return proto.Equal(answer, response.GetProposal())
		}
		w.wait(time.Second)
	}
	return false
}

func (w *world) answer(st *stream) *pb.Ledger {
	w.server.mu.Lock()
	defer w.server.mu.Unlock()
	for _, request := range st.received {
		if request.GetCommitted().GetRound() == st.rounds {
			return request.GetCommitted().GetLedger()
		}
	}
	return nil
}

func (w *world) propose(edit func(*pb.Ledger)) (accepted bool) {
	w.Helper()
	return w.round(w.stream(), &pb.Plan{}, edit)
}

func (w *world) commit(edit func(*pb.Ledger)) {
	w.Helper()
	if !w.propose(edit) {
		w.Fatal("the proposal was not committed")
	}
}
