package compat

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/files/config"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	"github.com/plimsoll-dev/plimsoll/server"
)

// Today's server takes over from the release's at each round in turn, as in an upgrade. It must propose all that the
// release's did, and make the same calls.
func TestTodaysServerAnswersTheRecordedAgent(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		for _, recorded := range r.conversation().rounds(t) {
			t.Run(fmt.Sprint("round ", recorded.response.GetRound()), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { replayToServer(t, r, recorded) })
			})
		}
	})
}

func replayToServer(t *testing.T, r release, recorded round) {
	time.Sleep(time.Until(recorded.at))
	plugin := &recordedPlugin{answers: recorded.before}
	service := must(server.New(server.Config{Clusters: []server.Cluster{{
		Name:      "compat",
		Settings:  must(config.ApplyFile(settings.Default(), r.path("inputs/hurried.yaml"))),
		Providers: []server.Provider{{Name: "kwok", Conn: plugin}},
	}}}))
	defer service.Close()
	stream, ended := newWire(t.Context()), make(chan error, 1)
	go func() {
		ended <- service.Sync(&grpc.GenericServerStream[pb.SyncRequest, pb.SyncResponse]{ServerStream: stream})
	}()
	commit := func(ledger *pb.Ledger, round uint64) {
		answer := &pb.Committed{Ledger: ledger, Round: round}
		stream.in <- &pb.SyncRequest{Message: &pb.SyncRequest_Committed{Committed: answer}}
	}
	nextRound := func() (response *pb.SyncResponse) {
		for response.GetRound() == 0 {
			select {
			case <-time.After(time.Minute):
				t.Fatal("no round came")
			case message := <-stream.out:
				response = message.(*pb.SyncResponse)
			case err := <-ended:
				t.Fatalf("the stream ended: %v", err)
			}
		}
		return response
	}

	requests, stored := recorded.before.requests()
	for _, request := range requests {
		stream.in <- request
	}
	commit(stored, 0)
	response := nextRound()
	if response.GetProposal().GetId() != stored.GetId() {
		t.Fatalf("the proposal does not follow the stored ledger: %v", response.GetProposal())
	}
	report(t, r.gist("proposal", recorded.response.GetProposal()).brokenBy(r.gist("proposal", response.GetProposal())))
	report(t, shapeOf("plan", r.seen(recorded.response.GetPlan())).without(ofTheClock).
		brokenBy(shapeOf("plan", r.seen(response.GetPlan()))))

	commit(committed(response.GetProposal()), response.GetRound())
	nextRound()
	for _, call := range recorded.calls {
		name := string(proto.MessageName(call).Name())
		report(t, r.gist(name, call).brokenBy(r.gist(name, plugin.received(call))))
	}
}

// Deciding takes no time on a fake clock.
var ofTheClock = regexp.MustCompile(`^plan\.stats`)

// recordedPlugin gives the last recorded answer of the type that is asked for, or else an empty one.
type recordedPlugin struct {
	grpc.ClientConnInterface
	answers  conversation
	requests sync.Map
}

func (p *recordedPlugin) Invoke(_ context.Context, _ string, request, answer any, _ ...grpc.CallOption) error {
	p.requests.LoadOrStore(proto.MessageName(request.(proto.Message)), request)
	for _, u := range slices.Backward(p.answers) {
		if proto.MessageName(u.message) == proto.MessageName(answer.(proto.Message)) {
			proto.Merge(answer.(proto.Message), u.message)
			break
		}
	}
	return nil
}

// received returns the first request of the same type, or an empty one.
func (p *recordedPlugin) received(like proto.Message) proto.Message {
	request, _ := p.requests.LoadOrStore(proto.MessageName(like), newMessage(proto.MessageName(like)))
	return request.(proto.Message)
}
