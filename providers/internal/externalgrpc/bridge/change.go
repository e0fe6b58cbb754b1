package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
	ext "github.com/plimsoll-dev/plimsoll/providers/internal/externalgrpc/externalpb"
)

// notAfter gives a change time to finish after Cluster Autoscaler's short timeout has passed.
func notAfter() *timestamppb.Timestamp { return timestamppb.New(time.Now().Add(2 * time.Minute)) }

// increase counts from the target that Cluster Autoscaler was shown, which is what it decided on.
func (b *bridge) increase(ctx context.Context, request *ext.ResizeRequest) (*ext.Empty, error) {
	_, group, err := b.group(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	defer b.forget()
	from := group.GetTargetSize()
	_, err = b.provider.Grow(ctx, &providerv1.GrowRequest{
		Group: group.GetName(), From: from, To: from + request.GetDelta(), Id: rand.Text(), NotAfter: notAfter(),
	})
	return &ext.Empty{}, err
}

func (b *bridge) decrease(ctx context.Context, request *ext.ResizeRequest) (*ext.Empty, error) {
	_, group, err := b.group(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	defer b.forget()
	return &ext.Empty{}, b.cancel(ctx, group, request.GetDelta())
}

func (b *bridge) cancel(ctx context.Context, group *providerv1.Group, delta int32) error {
	from := group.GetTargetSize()
	_, err := b.provider.CancelGrowth(ctx, &providerv1.CancelGrowthRequest{
		Group: group.GetName(), From: from, To: from + delta, Id: rand.Text(), NotAfter: notAfter(),
	})
	return err
}

func (b *bridge) deleteNodes(ctx context.Context, request *ext.DeleteRequest) (*ext.Empty, error) {
	s, group, err := b.group(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	var names []string
	slots := map[string]bool{}
	for _, node := range request.GetNodes() {
		switch m := s.members[node.GetProviderId()]; {
		case m.group != group:
			return nil, status.Errorf(codes.FailedPrecondition, "node %q (%s) is not in group %q", node.GetName(), node.GetProviderId(), group.GetName())
		case m.instance == nil:
			slots[node.GetProviderId()] = true
		default:
			names = append(names, m.instance.GetName())
		}
	}
	defer b.forget()
	var faults error
	if len(slots) > 0 {
		faults = b.cancel(ctx, group, -int32(len(slots)))
	}
	if len(names) == 0 {
		return &ext.Empty{}, faults
	}
	response, err := b.provider.DeleteInstances(ctx, &providerv1.DeleteInstancesRequest{
		Group: group.GetName(), Instances: names, Id: rand.Text(), NotAfter: notAfter(),
	})
	for _, result := range response.GetResults() {
		if outcome := result.GetOutcome(); outcome != providerv1.DeleteOutcome_DELETE_OUTCOME_DELETED && outcome != providerv1.DeleteOutcome_DELETE_OUTCOME_ALREADY_GONE {
			faults = errors.Join(faults, fmt.Errorf("instance %s: %s", result.GetInstance(), result.GetMessage()))
		}
	}
	return &ext.Empty{}, errors.Join(faults, err)
}
