package bridge

import (
	"cmp"
	"context"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/kube/templatenode"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
	ext "github.com/plimsoll-dev/plimsoll/providers/internal/externalgrpc/externalpb"
)

type pricedNode struct {
	allocatable corev1.ResourceList
	perHour     float64
}

func pricedNodeOf(group *providerv1.Group) pricedNode {
	return pricedNode{templatenode.New(group.GetName(), group.GetTemplate()).Status.Allocatable, group.GetPricePerHour()}
}

type period interface {
	GetStart() *timestamppb.Timestamp
	GetEnd() *timestamppb.Timestamp
	GetOldStart() *timestamppb.Timestamp
	GetOldEnd() *timestamppb.Timestamp
}

func priceOver(p period, perHour float64) (*ext.Price, error) {
	start, end := cmp.Or(p.GetStart(), p.GetOldStart()), cmp.Or(p.GetEnd(), p.GetOldEnd())
	if start == nil || end == nil {
		return nil, status.Error(codes.InvalidArgument, "a price needs a start and an end")
	}
	return &ext.Price{Price: perHour * end.AsTime().Sub(start.AsTime()).Hours()}, nil
}

func (b *bridge) nodePrice(ctx context.Context, request *ext.PriceRequest) (*ext.Price, error) {
	s, err := b.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	node := request.GetNode()
	group := cmp.Or(s.members[node.GetProviderId()].group, s.groups[node.GetAnnotations()[keys.NodeGroup]])
	if group == nil || group.PricePerHour == nil {
		return nil, status.Errorf(codes.Unimplemented, "the price of node %q is not known", node.GetName())
	}
	return priceOver(request, group.GetPricePerHour())
}

// podPrice is what the pod's largest share of a node costs, in the group where that is least. The
// price expander compares a growth's price with the sum of these, and buys nothing without them.
func (b *bridge) podPrice(ctx context.Context, request *ext.PodPriceRequest) (*ext.Price, error) {
	encoded := request.GetPod()
	if len(encoded) == 0 {
		encoded = request.GetOldPod()
	}
	var pod corev1.Pod
	if err := pod.Unmarshal(encoded); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "not a Pod: %v", err)
	}
	s, err := b.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	requests := resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
	least := math.Inf(1)
	for _, node := range s.priced {
		if share := largestShare(requests, node.allocatable); !math.IsInf(share, 1) {
			least = min(least, share*node.perHour)
		}
	}
	if math.IsInf(least, 1) {
		return nil, status.Errorf(codes.Unimplemented, "no group with a price has the resources of pod %q", pod.Name)
	}
	return priceOver(request, least)
}

// largestShare is infinite when the node lacks a resource.
func largestShare(requests, allocatable corev1.ResourceList) float64 {
	share := 0.0
	for name, request := range requests {
		if amount := allocatable[name]; request.Sign() > 0 {
			share = max(share, request.AsApproximateFloat64()/amount.AsApproximateFloat64())
		}
	}
	return share
}
