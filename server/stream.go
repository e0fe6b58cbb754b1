package server

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	"github.com/plimsoll-dev/plimsoll/internal/contract/listing"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// How long an agent may keep the server waiting before its stream is ended.
const (
	helloTimeout = 30 * time.Second
	stallTimeout = 2 * time.Minute
)

// Sync serves one agent's stream.
func (s *Server) Sync(stream pb.DecisionService_SyncServer) error {
	if s.life.Err() != nil {
		return errClosed
	}
	ctx, leave := s.enter(stream.Context())
	defer leave()
	if err := s.streams.take("streams on one server"); err != nil {
		s.metrics.streamEnded("", err)
		return err
	}
	defer s.streams.release()

	requests := receive(ctx, stream)
	t, hello, err := s.greet(ctx, requests)
	if err != nil {
		err = streamStatus(err)
		s.metrics.streamEnded("", err)
		return err
	}
	err = streamStatus(s.serve(ctx, t, hello, requests, stream.Send))
	s.metrics.streamEnded(t.name, err)
	return err
}

func streamStatus(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return statusOf(err, codes.Internal)
}

type request struct {
	message *pb.SyncRequest
	err     error
}

// receive reads a stream until it fails. It decodes one message ahead, and leaves the rest to
// gRPC's flow control.
func receive(ctx context.Context, stream pb.DecisionService_SyncServer) <-chan request {
	requests := make(chan request)
	go func() {
		for {
			message, err := stream.Recv()
			select {
			case requests <- request{message, err}:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return requests
}

func (s *Server) greet(ctx context.Context, requests <-chan request) (*tenant, *pb.Hello, error) {
	select {
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	case <-time.After(helloTimeout):
		return nil, nil, status.Errorf(codes.DeadlineExceeded, "no hello came within %s", helloTimeout)
	case first := <-requests:
		if first.err != nil {
			return nil, nil, first.err
		}
		hello := first.message.GetHello()
		if hello == nil {
			return nil, nil, malformed("a stream must begin with a hello")
		}
		t, err := s.authorize(ctx, hello.GetCluster())
		return t, hello, err
	}
}

func (s *Server) serve(ctx context.Context, t *tenant, hello *pb.Hello, requests <-chan request, send func(*pb.SyncResponse) error) error {
	if err := t.streams.take("streams for one cluster"); err != nil {
		return err
	}
	s.metrics.streams.WithLabelValues(t.name).Inc()
	defer func() {
		t.streams.release()
		s.metrics.streams.WithLabelValues(t.name).Dec()
		if len(t.streams) == 0 {
			s.metrics.forget(t.name)
		}
	}()

	log := t.log.With(zap.String("agent", listing.Clip(hello.GetAgent())))
	log.Info("an agent connected", zap.String("version", listing.Clip(hello.GetVersion())), zap.Bool("dryRun", hello.GetDryRun()))
	defer log.Info("an agent's stream ended")
	if slices.ContainsFunc(hello.GetKinds(), func(kind pb.Kind) bool { return !deltas.Known(kind) }) {
		log.Warn("the agent watches kinds that this server does not know, so they are passed over; upgrade the server")
	}
	session := newSession(t, newMirror(s.maxObjects), hello.GetDryRun(), withHello(send), log)
	session.agentLacks = deltas.Lacking(hello)
	if len(session.agentLacks) > 0 {
		log.Info("the agent is of an earlier release, so fewer nodes can be drained", zap.Stringers("lacks", session.agentLacks))
	}
	return session.run(ctx, requests)
}

// withHello adds the server's hello to the first round. In a response of its own, an agent that
// does not know of it would take it for a round with no plan.
func withHello(send func(*pb.SyncResponse) error) func(*pb.SyncResponse) error {
	return func(response *pb.SyncResponse) error {
		if response.GetRound() == 1 {
			response.Hello = &pb.ServerHello{}
			for _, kind := range deltas.Kinds {
				response.Hello.Kinds = append(response.Hello.Kinds, kind.ID)
			}
		}
		return send(response)
	}
}
