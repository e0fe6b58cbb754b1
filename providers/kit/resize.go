package kit

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/internal/contract/pin"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// longestChange frees a group from a hung backend when a request's not_after is far away.
const longestChange = 10 * time.Minute

// request is what the three changing calls have in common.
type request interface {
	GetGroup() string
	GetId() string
	GetNotAfter() *timestamppb.Timestamp
}

func (s *service) Grow(ctx context.Context, req *providerv1.GrowRequest) (*providerv1.GrowResponse, error) {
	from, to := req.GetFrom(), req.GetTo()
	if from < 0 || to <= from {
		return nil, status.Errorf(codes.InvalidArgument, "from %d to %d is not a growth", from, to)
	}
	if err := pin.Check(ctx, s.process); err != nil {
		return nil, err
	}
	group, release, err := s.begin(ctx, req)
	if err != nil {
		return nil, err
	}
	defer release()
	switch target := group.GetTargetSize(); {
	case target >= to:
		return &providerv1.GrowResponse{TargetSize: target}, nil
	case target != from:
		return nil, staleError(group, from)
	case to > group.GetMaxSize():
		return nil, status.Errorf(codes.OutOfRange, "%d is above the maximum of group %q, %d", to, group.GetName(), group.GetMaxSize())
	}
	err = change(ctx, req, func(ctx context.Context) error {
		return s.refusals.try(req, func() error { return s.backend.Grow(ctx, group, to) })
	})
	if err != nil {
		return nil, err
	}
	return &providerv1.GrowResponse{TargetSize: to}, nil
}

func (s *service) CancelGrowth(ctx context.Context, req *providerv1.CancelGrowthRequest) (*providerv1.CancelGrowthResponse, error) {
	canceler, ok := s.backend.(GrowthCanceler)
	if !ok {
		return nil, status.Error(codes.Unimplemented, "this plugin cannot cancel a growth")
	}
	from, to := req.GetFrom(), req.GetTo()
	if to < 0 || to >= from {
		return nil, status.Errorf(codes.InvalidArgument, "from %d to %d is not a cancellation", from, to)
	}
	group, release, err := s.begin(ctx, req)
	if err != nil {
		return nil, err
	}
	defer release()
	switch target := group.GetTargetSize(); {
	case target <= to:
		return &providerv1.CancelGrowthResponse{TargetSize: target}, nil
	case target != from:
		return nil, staleError(group, from)
	case to < group.GetMinSize():
		return nil, status.Errorf(codes.OutOfRange, "%d is below the minimum of group %q, %d", to, group.GetName(), group.GetMinSize())
	case int(to) < machines(group):
		return nil, status.Errorf(codes.FailedPrecondition, "group %q has %d machines, so a target of %d would remove one", group.GetName(), machines(group), to)
	}
	if err := change(ctx, req, func(ctx context.Context) error { return canceler.CancelGrowth(ctx, group, to) }); err != nil {
		return nil, err
	}
	return &providerv1.CancelGrowthResponse{TargetSize: to}, nil
}

// begin checks a request, locks its group and reads it.
func (s *service) begin(ctx context.Context, req request) (group *providerv1.Group, release func(), err error) {
	switch {
	case req.GetGroup() == "":
		return nil, nil, status.Error(codes.InvalidArgument, "group is required")
	case req.GetId() == "":
		return nil, nil, status.Error(codes.InvalidArgument, "id is required")
	case !req.GetNotAfter().IsValid():
		return nil, nil, status.Error(codes.InvalidArgument, "a valid not_after is required")
	}
	unlock, err := s.locks.acquire(ctx, req.GetGroup())
	if err != nil {
		return nil, nil, err
	}
	// Deferred, so that a backend that panics does not leave its group locked.
	defer func() {
		if group == nil {
			unlock()
		}
	}()
	group, err = s.group(ctx, req.GetGroup())
	return group, unlock, err
}

// change runs a write unless the request has expired. The caller's hanging up does not cancel it:
// the lock would go while the cloud was still acting, and a repeat would read the old target.
func change(ctx context.Context, req request, write func(context.Context) error) error {
	notAfter := req.GetNotAfter().AsTime()
	left := time.Until(notAfter)
	if left <= 0 {
		return status.Errorf(codes.FailedPrecondition, "the request expired at %s", notAfter.Format(time.RFC3339))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(left, longestChange))
	defer cancel()
	return write(ctx)
}

func staleError(group *providerv1.Group, from int32) error {
	return status.Errorf(codes.Aborted, "the target of group %q is %d, not %d", group.GetName(), group.GetTargetSize(), from)
}

// machines counts the instances that fill a slot of the target.
func machines(group *providerv1.Group) int {
	n := 0
	for _, instance := range group.GetInstances() {
		if instance.GetState() != providerv1.InstanceState_INSTANCE_STATE_DELETING {
			n++
		}
	}
	return n
}
