package server

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Register adds the service to a gRPC server. Prefer it to the generated RegisterDecisionServiceServer,
// with which gRPC reads and decodes each request before any limit of the cluster's is checked. A
// unary interceptor is therefore shown an empty request.
func (s *Server) Register(with grpc.ServiceRegistrar) {
	service := pb.DecisionService_ServiceDesc
	service.Methods = []grpc.MethodDesc{{MethodName: "Plan", Handler: s.handlePlan}}
	service.Streams = []grpc.StreamDesc{{StreamName: "Sync", Handler: s.handleSync, ServerStreams: true, ClientStreams: true}}
	with.RegisterService(&service, s)
}

// reader returns a call's next message, still encoded.
type reader func() ([]byte, error)

// undecoded receives into a message that has no fields, and so keeps every byte as it came.
func undecoded(receive func(any) error) reader {
	return func() ([]byte, error) {
		message := &emptypb.Empty{}
		err := receive(message)
		return message.ProtoReflect().GetUnknown(), err
	}
}

func (s *Server) handleSync(_ any, stream grpc.ServerStream) error {
	return s.sync(stream.Context(), undecoded(stream.RecvMsg), func(response *pb.SyncResponse) error { return stream.SendMsg(response) })
}

func (s *Server) handlePlan(_ any, ctx context.Context, receive func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
	handle := func(ctx context.Context, _ any) (any, error) { return s.plan(ctx, undecoded(receive)) }
	if intercept == nil {
		return handle(ctx, nil)
	}
	return intercept(ctx, &pb.PlanRequest{}, &grpc.UnaryServerInfo{Server: s, FullMethod: pb.DecisionService_Plan_FullMethodName}, handle)
}

// Sync serves one agent's stream. Like Plan it encodes each request again, so that the same limits
// hold however the service was registered.
func (s *Server) Sync(stream pb.DecisionService_SyncServer) error {
	return s.sync(stream.Context(), func() ([]byte, error) {
		request, err := stream.Recv()
		if err != nil {
			return nil, err
		}
		return proto.Marshal(request)
	}, stream.Send)
}

// Plan decides once on a snapshot, and changes nothing.
func (s *Server) Plan(ctx context.Context, request *pb.PlanRequest) (*pb.PlanResponse, error) {
	return s.plan(ctx, func() ([]byte, error) { return proto.Marshal(request) })
}
