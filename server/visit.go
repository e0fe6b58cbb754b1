package server

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plimsoll-dev/plimsoll/server/internal/turns"
)

// windUp is how long a visit that was ended has to return, before its client is answered without it.
const windUp = time.Second

var errPanicked = status.Error(codes.Internal, "internal error; see the server's log")

// visit is one stream or one Plan call, with what it has taken.
type visit struct {
	ctx context.Context
	// end ends it from any goroutine, with the error that its client gets.
	end context.CancelCauseFunc
	// tenant is set once it is known.
	tenant atomic.Pointer[tenant]
	// background work gives way to the cluster's rounds.
	background bool

	// held is its part of the cluster's memory.
	held     int
	releases []func()
}

// host runs serve on a goroutine of its own, so that a panic, or work that does not stop, still
// gives the client an answer. What the visit took is given back only when serve has returned. host
// also returns the cluster's name, if that became known.
func (s *Server) host(ctx context.Context, serve func(*visit) error) (cluster string, err error) {
	if s.life.Err() != nil {
		return "", errClosed
	}
	v := &visit{}
	v.ctx, v.end = context.WithCancelCause(ctx)
	defer v.end(nil)
	defer context.AfterFunc(s.life, func() { v.end(errClosed) })()

	served := make(chan error, 1)
	go func() {
		err := contain(s.log, func() error { return serve(v) })
		v.leave()
		served <- err
	}()
	select {
	case err = <-served:
	case <-v.ctx.Done():
		select {
		case err = <-served:
		case <-time.After(windUp):
			err = context.Cause(v.ctx)
		}
	}
	if t := v.tenant.Load(); t != nil {
		cluster = t.name
		if errors.Is(err, errPanicked) {
			s.metrics.aborted.WithLabelValues(cluster, abortedByPanic).Inc()
		}
	}
	return cluster, err
}

// contain turns a panic into an error. Outside gRPC's own goroutines, one would end the process.
func contain(log *zap.Logger, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			log.Error("recovered from a panic", zap.Any("cause", cause), zap.Stack("stack"))
			err = errPanicked
		}
	}()
	return work()
}

// take holds one of the slots until the visit is over.
func (v *visit) take(from slots, what string) error {
	err := from.take(what)
	if err == nil {
		v.releases = append(v.releases, from.release)
	}
	return err
}

func (v *visit) leave() {
	if v.held > 0 {
		_ = v.hold(0) // Less is never refused.
	}
	for _, release := range slices.Backward(v.releases) {
		release()
	}
}

// within ends the visit if wait, which is for the client to do something, takes longer than limit.
func (v *visit) within(limit time.Duration, something string, wait func() error) error {
	late := time.AfterFunc(limit, func() {
		v.end(status.Errorf(codes.DeadlineExceeded, "the client did not %s within %s", something, limit))
	})
	defer late.Stop()
	return wait()
}

// compute runs work in the cluster's turns on the processor, and ends the visit if it takes too many,
// or too much memory.
func (v *visit) compute(work func(context.Context) error) error {
	t := v.tenant.Load()
	abort := func(reason string, err error) {
		t.metrics.aborted.WithLabelValues(t.name, reason).Inc()
		v.end(err)
	}
	return t.processor.Run(v.ctx, turns.Terms{
		Background: v.background, Limit: t.maxDecisionTime, MaxBytes: int64(t.maxBytes),
		Overrun: func() {
			abort(abortedByDeadline, exhausted("the decision was ended after %s of computing, which is the server's --max-decision-time", t.maxDecisionTime))
		},
		Overgrown: func() {
			abort(abortedByMemory, exhausted("the decision was ended as it took more than %d MiB, which is the server's --max-cluster-mib", t.maxBytes>>20))
		},
	}, work)
}
