package compat

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Today's agent gets the release's proposals one by one. It must describe the cluster as the release's agent did,
// commit each proposal, and taint and evict the same.
func TestTodaysAgentFollowsTheRecordedServer(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		synctest.Test(t, func(t *testing.T) { replayToAgent(t, r) })
	})
}

func replayToAgent(t *testing.T, r release) {
	rounds := r.conversation().rounds(t)
	time.Sleep(time.Until(rounds[0].at))
	w := newWorld(t, r)
	synctest.Wait()
	s := &recordedServer{t: t, release: r, stream: newWire(t.Context()), objects: facts{}}
	go func() {
		if err := agent.Run(t.Context(), agent.Config{Client: must(w.Client(agentActor, nil)), Conn: s}); err != nil {
			t.Error(err)
		}
	}()

	opening, _ := rounds[0].before.requests()
	described := facts{}
	for _, request := range opening {
		r.describe(request.GetSnapshotChunk(), described)
	}
	s.listenUntil(func() []string { return described.brokenBy(s.objects) })
	for i, recorded := range rounds {
		// The agent itself moves a removal on, and the server answered that.
		_, stored := recorded.before.requests()
		s.listenUntil(func() []string { return s.lacks(stored) })
		number := uint64(i + 1)
		s.stream.in <- s.rebased(recorded.response, number)
		s.listenUntil(func() []string {
			if s.committed.GetRound() != number {
				return []string{fmt.Sprintf("round %d is not answered", recorded.response.GetRound())}
			}
			return s.lacks(recorded.response.GetProposal())
		})
		time.Sleep(500 * time.Millisecond) // The agent gathers changes for a moment before it acts on a ledger.
	}
	report(t, r.facts(t, "effects.txt").brokenBy(w.effects()))
}

// recordedServer reads the agent's messages as the release's server would.
type recordedServer struct {
	grpc.ClientConnInterface
	t       *testing.T
	release release
	stream  *wire

	greeted   bool
	counted   int
	sequence  uint64
	objects   facts
	committed *pb.Committed
}

func (s *recordedServer) NewStream(
	ctx context.Context, _ *grpc.StreamDesc, _ string, _ ...grpc.CallOption,
) (grpc.ClientStream, error) {
	return &wire{ctx: ctx, in: s.stream.in, out: s.stream.out}, nil
}

func (s *recordedServer) listenUntil(missing func() []string) {
	s.t.Helper()
	patience := time.After(time.Minute)
	for len(missing()) > 0 {
		select {
		case message := <-s.stream.out:
			s.hear(message.(*pb.SyncRequest))
		case <-patience:
			s.t.Fatal(asError(missing()))
		}
	}
}

// hear applies the rules by which the release's server ends a stream.
func (s *recordedServer) hear(request *pb.SyncRequest) {
	s.t.Helper()
	refuse := func(why string) { s.t.Fatalf("the release's server would end the stream: %s: %v", why, request) }
	switch {
	case len(s.release.seen(request).(map[string]any)) == 0:
		refuse("a message of a kind that it does not know")
	case s.greeted == (request.GetHello() != nil):
		refuse("the hello must come first, and once")
	case request.GetSnapshotEnd() != nil && request.GetSnapshotEnd().GetObjects() != int64(s.counted):
		refuse(fmt.Sprintf("it counted %d objects", s.counted))
	case request.GetDelta() != nil && request.GetDelta().GetSequence() != s.sequence+1:
		refuse("a gap in the deltas")
	}
	s.greeted = true
	s.counted += s.release.describe(request.GetSnapshotChunk(), s.objects)
	s.sequence = max(s.sequence, request.GetDelta().GetSequence())
	s.committed = cmp.Or(request.GetCommitted(), s.committed)
}

// describe adds the facts of each object that the release can see in a chunk, and returns how many there are.
func (r release) describe(chunk *pb.Delta, into facts) (objects int) {
	for kind, list := range r.seen(chunk).(map[string]any) {
		for _, object := range list.([]any) {
			name := object.(map[string]any)["name"]
			maps.Copy(into, valuesOf(fmt.Sprintf("snapshot %s %s ", kind, name), object).without(ofTheRun))
			objects++
		}
	}
	return objects
}

// lacks names what a recorded ledger has, and the agent's has not.
func (s *recordedServer) lacks(recorded *pb.Ledger) []string {
	return s.release.gist("", recorded).without(ofTheLeader).brokenBy(s.release.gist("", s.committed.GetLedger()))
}

// rebased is a recorded response, as if decided on the agent's ledger.
func (s *recordedServer) rebased(recorded *pb.SyncResponse, round uint64) *pb.SyncResponse {
	response, stored := proto.CloneOf(recorded), s.committed.GetLedger()
	proposal := response.GetProposal()
	response.Round = round
	proposal.Id, proposal.Epoch, proposal.Revision = stored.GetId(), stored.GetEpoch(), stored.GetRevision()
	for _, removal := range proposal.GetRemovals() {
		for _, own := range stored.GetRemovals() {
			if own.GetNode() == removal.GetNode() {
				removal.EvictingSince = own.GetEvictingSince()
			}
		}
	}
	return response
}
