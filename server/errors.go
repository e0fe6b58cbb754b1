package server

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plimsoll-dev/plimsoll/decision"
)

var errClosed = status.Error(codes.Unavailable, "the server is shutting down")

func malformed(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func tooLarge(what string, size, limit int) error {
	return exhausted("%s has %d bytes, and the limit is %d", what, size, limit)
}

// statusOf gives err the code that decision.proto promises for it, or else the fallback.
func statusOf(err error, fallback codes.Code) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	switch {
	case errors.Is(err, decision.ErrNewerLedger):
		return status.Error(codes.FailedPrecondition, err.Error())
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	}
	return status.Error(fallback, err.Error())
}
