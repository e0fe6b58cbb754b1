// Package externalpb is Cluster Autoscaler's externalgrpc protocol: its messages and its methods.
package externalpb

import (
	"context"

	"google.golang.org/grpc"
)

const serviceName = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"

// The protocol's methods.
const (
	Refresh            Method[Empty, Empty]                    = "Refresh"
	Cleanup            Method[Empty, Empty]                    = "Cleanup"
	GPULabel           Method[Empty, Label]                    = "GPULabel"
	AvailableGPUTypes  Method[Empty, GpuTypes]                 = "GetAvailableGPUTypes"
	NodeGroups         Method[Empty, Groups]                   = "NodeGroups"
	NodeGroupForNode   Method[OwnerRequest, Owner]             = "NodeGroupForNode"
	NodePrice          Method[PriceRequest, Price]             = "PricingNodePrice"
	PodPrice           Method[PodPriceRequest, Price]          = "PricingPodPrice"
	TargetSize         Method[GroupRequest, Target]            = "NodeGroupTargetSize"
	Nodes              Method[GroupRequest, Instances]         = "NodeGroupNodes"
	TemplateNodeInfo   Method[GroupRequest, Template]          = "NodeGroupTemplateNodeInfo"
	GetOptions         Method[OptionsRequest, OptionsResponse] = "NodeGroupGetOptions"
	IncreaseSize       Method[ResizeRequest, Empty]            = "NodeGroupIncreaseSize"
	DecreaseTargetSize Method[ResizeRequest, Empty]            = "NodeGroupDecreaseTargetSize"
	DeleteNodes        Method[DeleteRequest, Empty]            = "NodeGroupDeleteNodes"
)

// The classes of an [Error].
const (
	ClassOutOfResources = 1
	ClassOther          = 99
)

// Method is a unary method, by name.
type Method[Request, Response any] string

func (m Method[Request, Response]) fullName() string { return "/" + serviceName + "/" + string(m) }

// Call invokes the method.
func (m Method[Request, Response]) Call(ctx context.Context, conn grpc.ClientConnInterface, request *Request) (*Response, error) {
	response := new(Response)
	if err := conn.Invoke(ctx, m.fullName(), request, response); err != nil {
		return nil, err
	}
	return response, nil
}

// Handle binds the method to a function, for [Register].
func (m Method[Request, Response]) Handle(serve func(context.Context, *Request) (*Response, error)) grpc.MethodDesc {
	return grpc.MethodDesc{
		MethodName: string(m),
		Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			request := new(Request)
			if err := decode(request); err != nil {
				return nil, err
			}
			if intercept == nil {
				return serve(ctx, request)
			}
			return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: m.fullName()}, func(ctx context.Context, _ any) (any, error) {
				return serve(ctx, request)
			})
		},
	}
}

// Register serves the given methods. The others answer Unimplemented.
func Register(server grpc.ServiceRegistrar, methods ...grpc.MethodDesc) {
	server.RegisterService(&grpc.ServiceDesc{ServiceName: serviceName, Methods: methods}, nil)
}
