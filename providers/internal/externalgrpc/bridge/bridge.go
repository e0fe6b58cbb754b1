// Package bridge serves Cluster Autoscaler's externalgrpc protocol on top of Plimsoll's provider
// contract.
package bridge

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
	ext "github.com/plimsoll-dev/plimsoll/providers/internal/externalgrpc/externalpb"
)

// bridge answers every read from one listing, which lasts until a Refresh or a change. Cluster
// Autoscaler asks about each node in each loop, and that must not reach the cloud.
type bridge struct {
	provider providerv1.ProviderServiceServer

	mu      sync.Mutex
	current *snapshot
	// generation keeps a listing that began before a change from being kept after it.
	generation int
}

type snapshot struct {
	// names leaves out the groups that could not be read: one failed call would make Cluster
	// Autoscaler abandon its loop for all groups.
	names  []string
	groups map[string]*providerv1.Group
	// members are the instances and the failed slots, by the id that Cluster Autoscaler knows.
	members map[string]member
	priced  []pricedNode
}

type member struct {
	group *providerv1.Group
	// instance is nil for a slot.
	instance *providerv1.Instance
}

// Register adds the externalgrpc service to a server.
func Register(server grpc.ServiceRegistrar, provider providerv1.ProviderServiceServer) {
	b := &bridge{provider: provider}
	ext.Register(server,
		ext.Refresh.Handle(b.refresh),
		ext.Cleanup.Handle(func(context.Context, *ext.Empty) (*ext.Empty, error) { return &ext.Empty{}, nil }),
		ext.GPULabel.Handle(b.gpuLabel),
		ext.AvailableGPUTypes.Handle(b.gpuTypes),
		ext.NodeGroups.Handle(b.nodeGroups),
		ext.NodeGroupForNode.Handle(b.owner),
		ext.NodePrice.Handle(b.nodePrice),
		ext.PodPrice.Handle(b.podPrice),
		ext.TargetSize.Handle(about[*ext.GroupRequest](b, target)),
		ext.Nodes.Handle(about[*ext.GroupRequest](b, instances)),
		ext.TemplateNodeInfo.Handle(about[*ext.GroupRequest](b, template)),
		ext.GetOptions.Handle(about(b, options)),
		ext.IncreaseSize.Handle(b.increase),
		ext.DecreaseTargetSize.Handle(b.decrease),
		ext.DeleteNodes.Handle(b.deleteNodes),
	)
}

// about makes a handler of a function of the group that the request names.
func about[Request interface{ GetId() string }, Response any](b *bridge, answer func(*providerv1.Group, Request) (Response, error)) func(context.Context, Request) (Response, error) {
	return func(ctx context.Context, request Request) (none Response, _ error) {
		_, group, err := b.group(ctx, request.GetId())
		if err != nil {
			return none, err
		}
		return answer(group, request)
	}
}

func (b *bridge) forget() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current = nil
	b.generation++
}

func (b *bridge) snapshot(ctx context.Context) (*snapshot, error) {
	b.mu.Lock()
	s, generation := b.current, b.generation
	b.mu.Unlock()
	if s != nil {
		return s, nil
	}
	s = &snapshot{groups: map[string]*providerv1.Group{}, members: map[string]member{}}
	for token, more := "", true; more; more = token != "" {
		page, err := b.provider.ListGroups(ctx, &providerv1.ListGroupsRequest{PageToken: token})
		if err != nil {
			return nil, err
		}
		for _, group := range page.GetGroups() {
			s.add(group)
		}
		token = page.GetNextPageToken()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if generation == b.generation {
		b.current = s
	}
	return s, nil
}

func (s *snapshot) add(group *providerv1.Group) {
	s.groups[group.GetName()] = group
	if group.GetError() != "" {
		return
	}
	s.names = append(s.names, group.GetName())
	if group.PricePerHour != nil {
		s.priced = append(s.priced, pricedNodeOf(group))
	}
	for _, instance := range group.GetInstances() {
		s.members[instanceID(instance)] = member{group, instance}
	}
	for _, id := range failedSlots(group) {
		s.members[id] = member{group: group}
	}
}

func instanceID(instance *providerv1.Instance) string {
	return cmp.Or(instance.GetProviderId(), "plimsoll://instance/"+instance.GetName())
}

// failedSlots names the slots that will not be filled. The protocol can report a failure only as
// an instance's, which Cluster Autoscaler then deletes.
func failedSlots(group *providerv1.Group) []string {
	if group.GetGrowthFailure() == nil {
		return nil
	}
	unfilled := group.GetTargetSize()
	for _, instance := range group.GetInstances() {
		if instance.GetState() != providerv1.InstanceState_INSTANCE_STATE_DELETING {
			unfilled--
		}
	}
	var ids []string
	for i := range unfilled {
		ids = append(ids, fmt.Sprintf("plimsoll://placeholder/%s/%d", group.GetName(), i))
	}
	return ids
}

func (b *bridge) group(ctx context.Context, name string) (*snapshot, *providerv1.Group, error) {
	s, err := b.snapshot(ctx)
	if err != nil {
		return nil, nil, err
	}
	group := s.groups[name]
	if group == nil {
		return nil, nil, status.Errorf(codes.NotFound, "no group is named %q", name)
	}
	if group.GetError() != "" {
		return nil, nil, status.Errorf(codes.Unavailable, "group %q cannot be read: %s", name, group.GetError())
	}
	return s, group, nil
}

func (b *bridge) refresh(ctx context.Context, _ *ext.Empty) (*ext.Empty, error) {
	b.forget()
	_, err := b.snapshot(ctx)
	return &ext.Empty{}, err
}

func (b *bridge) gpuLabel(ctx context.Context, _ *ext.Empty) (*ext.Label, error) {
	info, err := b.provider.GetInfo(ctx, &providerv1.GetInfoRequest{})
	return &ext.Label{Label: info.GetGpuLabel()}, err
}

func (b *bridge) gpuTypes(ctx context.Context, _ *ext.Empty) (*ext.GpuTypes, error) {
	info, err := b.provider.GetInfo(ctx, &providerv1.GetInfoRequest{})
	types := map[string]*ext.Empty{}
	for _, name := range info.GetGpuTypes() {
		types[name] = &ext.Empty{}
	}
	return &ext.GpuTypes{Types: types}, err
}

func (b *bridge) nodeGroups(ctx context.Context, _ *ext.Empty) (*ext.Groups, error) {
	s, err := b.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	response := &ext.Groups{}
	for _, name := range s.names {
		response.Groups = append(response.Groups, limits(s.groups[name]))
	}
	return response, nil
}

func (b *bridge) owner(ctx context.Context, request *ext.OwnerRequest) (*ext.Owner, error) {
	s, err := b.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return &ext.Owner{Group: limits(s.members[request.GetNode().GetProviderId()].group)}, nil
}
