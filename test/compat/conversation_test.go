package compat

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// conversation is the messages between a release's agent, server and plugin. Its file has a line for each:
// the time, the type and the JSON.
type conversation []utterance

type utterance struct {
	at      time.Time
	message proto.Message
}

func (r release) conversation() (c conversation) {
	for line := range strings.Lines(string(r.read("conversation.txt"))) {
		parts := strings.SplitN(line, " ", 3)
		message := newMessage(protoreflect.FullName(parts[1]))
		c = append(c, utterance{must(time.Parse(time.RFC3339, parts[0])), receive(r, []byte(parts[2]), message)})
	}
	return c
}

func (c conversation) text() []byte {
	var text bytes.Buffer
	for _, u := range c {
		fmt.Fprintf(&text, "%s %s ", u.at.UTC().Format(time.RFC3339Nano), proto.MessageName(u.message))
		check(json.Compact(&text, must(protojson.Marshal(u.message))))
		text.WriteByte('\n')
	}
	return text.Bytes()
}

func newMessage(name protoreflect.FullName) proto.Message {
	return must(protoregistry.GlobalTypes.FindMessageByName(name)).New().Interface()
}

// round is a proposal that the agent committed, and what led to it.
type round struct {
	at time.Time
	// before is the conversation up to the listing on which the server decided.
	before   conversation
	response *pb.SyncResponse
	// calls are the requests to the plugin that followed.
	calls []proto.Message
}

func (c conversation) rounds(t *testing.T) (rounds []round) {
	listed := 0
	for i, u := range c {
		switch message := u.message.(type) {
		case *providerpb.ListGroupsResponse:
			listed = i
		case *pb.SyncResponse:
			rounds = append(rounds, round{at: c[listed].at, before: c[:listed+1], response: message})
		case *providerpb.GrowRequest, *providerpb.DeleteInstancesRequest:
			rounds[len(rounds)-1].calls = append(rounds[len(rounds)-1].calls, message)
		}
	}
	if len(rounds) == 0 {
		t.Fatal("no round is recorded")
	}
	return rounds
}

// requests returns what the agent said of the cluster, and the last ledger that it sent.
func (c conversation) requests() (cluster []*pb.SyncRequest, stored *pb.Ledger) {
	for _, u := range c {
		switch request, _ := u.message.(*pb.SyncRequest); {
		case request.GetCommitted() != nil:
			stored = request.GetCommitted().GetLedger()
		case request != nil:
			cluster = append(cluster, request)
		}
	}
	return cluster, stored
}

// pruned keeps the file small. It leaves out each round that changed nothing, with its listing.
func (c conversation) pruned() (kept conversation) {
	listed := 0
	for i, u := range c {
		switch message := u.message.(type) {
		case *providerpb.ListGroupsRequest, *providerpb.GetInfoRequest:
			continue
		case *providerpb.ListGroupsResponse:
			listed = len(kept)
		case *pb.SyncResponse:
			if !c[i:].commits(message) {
				kept = slices.Delete(kept, listed, listed+1)
				continue
			}
		}
		kept = append(kept, u)
	}
	return kept
}

func (c conversation) commits(response *pb.SyncResponse) bool {
	return response.GetProposal() != nil && slices.ContainsFunc(c, func(u utterance) bool {
		request, _ := u.message.(*pb.SyncRequest)
		return request.GetCommitted().GetRound() == response.GetRound() &&
			proto.Equal(request.GetCommitted().GetLedger(), committed(response.GetProposal()))
	})
}

// committed is a proposal as an agent stores it.
func committed(proposal *pb.Ledger) *pb.Ledger {
	stored := proto.CloneOf(proposal)
	stored.Revision++
	return stored
}

var (
	timestamp = regexp.MustCompile(`^"\d{4}-\d\d-\d\dT`)
	ofTheRun  = regexp.MustCompile(`(\.id|Unix)$`)
)

// gist is a message as the release reads it, less the ids and times, which no two runs share.
func (r release) gist(path string, message proto.Message) facts {
	f := valuesOf(path, r.seen(message))
	for name, value := range f {
		if timestamp.MatchString(value) || ofTheRun.MatchString(name) {
			f[name] = "set"
		}
	}
	return f
}

// recorder notes the messages that pass through its proxies.
type recorder struct {
	t     *testing.T
	mu    sync.Mutex
	heard conversation
}

func (rec *recorder) conversation() conversation {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.Clone(rec.heard)
}

// proxy returns an address that leads to the given one.
func (rec *recorder) proxy(address string) string {
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, client grpc.ServerStream) error {
		path, _ := grpc.MethodFromServerStream(client)
		name := protoreflect.FullName(strings.ReplaceAll(path[1:], "/", "."))
		method := must(protoregistry.GlobalFiles.FindDescriptorByName(name)).(protoreflect.MethodDescriptor)
		upstream, err := conn.NewStream(client.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, path)
		if err != nil {
			return err
		}
		go func() {
			_ = rec.relay(method.Input(), client.RecvMsg, upstream.SendMsg) // The other direction reports a failure.
			_ = upstream.CloseSend()
		}()
		return rec.relay(method.Output(), upstream.RecvMsg, client.SendMsg)
	}))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(listener) }()
	rec.t.Cleanup(func() {
		server.Stop()
		conn.Close()
	})
	return listener.Addr().String()
}

func (rec *recorder) relay(kind protoreflect.MessageDescriptor, receive, send func(any) error) error {
	for {
		message := newMessage(kind.FullName())
		switch err := receive(message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		rec.mu.Lock()
		rec.heard = append(rec.heard, utterance{time.Now(), message})
		rec.mu.Unlock()
		if err := send(message); err != nil {
			return err
		}
	}
}

// wire is the end of a stream that today's server or agent holds. The test holds its channels.
type wire struct {
	grpc.ServerStream
	grpc.ClientStream
	ctx     context.Context
	in, out chan proto.Message
}

func newWire(ctx context.Context) *wire {
	return &wire{ctx: ctx, in: make(chan proto.Message, 1000), out: make(chan proto.Message, 1000)}
}

func (w *wire) Context() context.Context { return w.ctx }
func (w *wire) CloseSend() error         { return nil }

func (w *wire) SendMsg(message any) error {
	w.out <- proto.Clone(message.(proto.Message))
	return nil
}

func (w *wire) RecvMsg(into any) error {
	select {
	case message := <-w.in:
		proto.Merge(into.(proto.Message), message)
		return nil
	case <-w.ctx.Done():
		return w.ctx.Err()
	}
}
