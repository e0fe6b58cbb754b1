// Package stream is the agent's stream to the server: the cluster and the committed ledger go up,
// and proposals and plans come down.
package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/clustercache"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/ledgerstore"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/report"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/watchdog"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	// batchWindow gathers a burst of changes into one delta.
	batchWindow = 50 * time.Millisecond
	// silenceLimit ends a stream whose server answers pings and decides nothing.
	silenceLimit = 5 * time.Minute
	// refusedPause follows an error that an operator has to mend.
	refusedPause = 15 * time.Second
	// backlog lets the server go on sending while the agent is busy sending too.
	backlog = 16
)

// Client keeps one stream open.
type Client struct {
	Server  pb.DecisionServiceClient
	Hello   *pb.Hello
	Cache   *clustercache.Cache
	Store   *ledgerstore.Store
	Metrics *report.Metrics
	Log     *zap.Logger
	// Round deals with a response. When it returns, any proposal has been committed or turned down.
	Round func(ctx context.Context, response *pb.SyncResponse)
}

// Run connects, again whenever it must, until ctx ends.
func (c *Client) Run(ctx context.Context) {
	retry := pace.Backoff{First: 250 * time.Millisecond, Max: 3 * time.Second}
	lastLogged := ""
	for c.Cache.Wait(ctx) {
		s := &session{Client: c}
		err := s.run(ctx)
		c.Metrics.Connected(false)
		if ctx.Err() != nil {
			return
		}
		c.Metrics.StreamError()
		if s.answered {
			retry.Reset()
		}
		if s.answered || err.Error() != lastLogged {
			lastLogged = err.Error()
			c.Log.Warn("no stream to the server; trying again", zap.Error(err))
		}
		pause := retry.Next()
		switch status.Code(err) {
		case codes.Unauthenticated, codes.PermissionDenied, codes.ResourceExhausted, codes.FailedPrecondition:
			pause += refusedPause
		default:
		}
		if !pace.Sleep(ctx, pause) {
			return
		}
	}
}

// session is one stream. One goroutine sends, so the order of its messages is the order of its code.
type session struct {
	*Client
	stream pb.DecisionService_SyncClient
	feed   *clustercache.Feed
	// await begins a wait for the server, which the limit on its silence ends.
	await    func() (done func())
	sequence uint64
	answered bool
	// superseded is closed when the ledger that was last sent is no longer the committed one.
	superseded <-chan struct{}
}

// run always returns an error.
func (s *session) run(ctx context.Context) (err error) {
	ctx, done := watchdog.Watch(ctx, watchdog.Stream, "sending the cluster")
	defer done()
	streamCtx, cancel := context.WithCancelCause(ctx)
	s.await = func() func() { return watchdog.Await(streamCtx) }
	var receiver sync.WaitGroup
	defer receiver.Wait()
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(fmt.Errorf("the server has sent nothing for %s", silenceLimit)) })
	defer silence.Stop()

	waited := s.await()
	s.stream, err = s.Server.Sync(streamCtx)
	waited()
	if err != nil {
		return err
	}
	responses := make(chan *pb.SyncResponse, backlog)
	receiver.Go(func() {
		for streamCtx.Err() == nil {
			response, err := s.stream.Recv()
			if err != nil {
				cancel(fmt.Errorf("the stream ended: %w", err))
				return
			}
			silence.Reset(silenceLimit)
			select {
			case responses <- response:
			case <-streamCtx.Done():
			}
		}
	})
	// A commit is not cut short by the end of the stream, so rounds get the outer context.
	if err := s.converse(ctx, streamCtx.Done(), responses); err != nil && !errors.Is(err, io.EOF) {
		cancel(fmt.Errorf("sending: %w", err))
	}
	defer s.await()()
	<-streamCtx.Done() // After io.EOF it is Recv that learns why.
	return context.Cause(streamCtx)
}

func (s *session) converse(ctx context.Context, ended <-chan struct{}, responses <-chan *pb.SyncResponse) error {
	started := time.Now()
	snapshot, feed := s.Cache.Snapshot()
	defer feed.Close()
	s.feed = feed
	err := s.sendSnapshot(snapshot)
	if err == nil {
		s.Metrics.SnapshotSent(time.Since(started))
		err = s.sendCommitted(0)
	}
	var flush <-chan time.Time
	for err == nil {
		next := func() error { return nil }
		waited := s.await()
		select {
		case <-ended:
			next = func() error { return io.EOF }
		case response := <-responses:
			next = func() error { return s.respond(ctx, response) }
		case <-s.superseded:
			next = func() error { return s.sendCommitted(0) }
		case <-feed.Changed():
			if flush == nil {
				flush = time.After(batchWindow)
			}
		case <-flush:
			flush, next = nil, s.sendChanges
		}
		waited()
		err = next()
	}
	return err
}

func (s *session) send(request *pb.SyncRequest) error {
	defer s.await()()
	return s.stream.Send(request)
}

func (s *session) respond(ctx context.Context, response *pb.SyncResponse) error {
	if !s.answered {
		s.answered = true
		s.Metrics.Connected(true)
		s.Log.Info("the server is deciding for this cluster")
		unknown := s.feed.ServerKnows(response.GetHello().GetKinds())
		if len(unknown) > 0 {
			s.Log.Warn("the server does not know some kinds, so their features are off; upgrade it", zap.Strings("kinds", unknown))
		}
	}
	s.Round(ctx, response)
	if response.GetProposal() == nil {
		return nil
	}
	return s.sendCommitted(response.GetRound())
}

func (s *session) sendSnapshot(snapshot clustercache.Batch) error {
	if err := s.send(&pb.SyncRequest{Message: &pb.SyncRequest_Hello{Hello: s.Hello}}); err != nil {
		return err
	}
	end := &pb.SnapshotEnd{Objects: int64(snapshot.BaselineObjects())}
	for chunk := range snapshot.Chunks() {
		end.Chunks++
		if err := s.send(&pb.SyncRequest{Message: &pb.SyncRequest_SnapshotChunk{SnapshotChunk: chunk}}); err != nil {
			return err
		}
	}
	return s.send(&pb.SyncRequest{Message: &pb.SyncRequest_SnapshotEnd{SnapshotEnd: end}})
}

func (s *session) sendChanges() error {
	for chunk := range s.feed.Take().Chunks() {
		s.sequence++
		delta := &pb.NumberedDelta{Sequence: s.sequence, Delta: chunk}
		if err := s.send(&pb.SyncRequest{Message: &pb.SyncRequest_Delta{Delta: delta}}); err != nil {
			return err
		}
	}
	return nil
}

// sendCommitted first sends every change seen up to the commit, so that the server never decides
// on a ledger that is newer than its cluster.
func (s *session) sendCommitted(round uint64) error {
	committed := &pb.Committed{Round: round}
	committed.Ledger, s.superseded = s.Store.Current()
	s.Metrics.LedgerSize(s.Store.Size())
	if err := s.sendChanges(); err != nil {
		return err
	}
	return s.send(&pb.SyncRequest{Message: &pb.SyncRequest_Committed{Committed: committed}})
}
