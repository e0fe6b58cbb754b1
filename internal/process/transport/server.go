package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/selector"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
)

// shutdownGrace is how long calls in progress may take to finish when a server stops.
const shutdownGrace = 10 * time.Second

// ServerOptions configure a [Server]. Every field may be left out.
type ServerOptions struct {
	Security Security
	Logger   *zap.Logger
	// Metrics receives the grpc_server_* series.
	Metrics prometheus.Registerer
	// Authenticate admits or refuses each call, other than those for health and reflection.
	Authenticate auth.AuthFunc
	// Throttle limits each client's bytes, calls and connections. It needs TLS to tell clients apart.
	Throttle bool
	// GRPC options come after the server's own, so their interceptors are the innermost.
	GRPC []grpc.ServerOption
}

// Server is a gRPC server with health, reflection and the shared interceptors.
type Server struct {
	grpc   *grpc.Server
	health *health.Server
}

// NewServer returns a server on which services can be registered.
func NewServer(o ServerOptions) (*Server, error) {
	creds, err := o.Security.credentials()
	if err != nil {
		return nil, err
	}
	if o.Logger == nil {
		o.Logger = zap.NewNop()
	}
	if o.Authenticate == nil {
		o.Authenticate = func(ctx context.Context) (context.Context, error) { return ctx, nil }
	}
	metrics := grpcprom.NewServerMetrics(grpcprom.WithServerHandlingTimeHistogram())
	if o.Metrics != nil {
		if err := o.Metrics.Register(metrics); err != nil {
			return nil, fmt.Errorf("register the gRPC metrics: %w", err)
		}
	}
	calls := callLogger(o.Logger)
	logged := []logging.Option{logging.WithLogOnEvents(logging.FinishCall), logging.WithLevels(levelOf)}
	recovered := recovery.WithRecoveryHandler(func(cause any) error {
		o.Logger.Error("a call panicked", zap.Any("cause", cause), zap.Stack("stack"))
		return status.Error(codes.Internal, "internal error; see the server's log")
	})
	guarded := selector.MatchFunc(func(_ context.Context, call interceptors.CallMeta) bool {
		return !strings.HasPrefix(call.Service, "grpc.")
	})

	first := []grpc.ServerOption{grpc.Creds(creds)}
	if o.Throttle && o.Security.TLS() {
		first = (&throttle{TransportCredentials: creds, log: o.Logger}).options()
	}
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(MaxMessageBytes),
		grpc.ConnectionTimeout(10 * time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2, PermitWithoutStream: true}),
		// Metrics and logs come first, so that they see refusals and panics as the client does.
		// Recovery comes before authentication, so that it covers that too.
		grpc.ChainUnaryInterceptor(
			metrics.UnaryServerInterceptor(),
			logging.UnaryServerInterceptor(calls, logged...),
			recovery.UnaryServerInterceptor(recovered),
			selector.UnaryServerInterceptor(auth.UnaryServerInterceptor(o.Authenticate), guarded),
		),
		grpc.ChainStreamInterceptor(
			metrics.StreamServerInterceptor(),
			logging.StreamServerInterceptor(calls, logged...),
			recovery.StreamServerInterceptor(recovered),
			selector.StreamServerInterceptor(auth.StreamServerInterceptor(o.Authenticate), guarded),
		),
	}
	s := &Server{grpc: grpc.NewServer(slices.Concat(first, options, o.GRPC)...), health: health.NewServer()}
	healthpb.RegisterHealthServer(s.grpc, s.health)
	reflection.Register(s.grpc)
	return s, nil
}

// RegisterService adds a service and reports it healthy. It makes Server a grpc.ServiceRegistrar.
func (s *Server) RegisterService(service *grpc.ServiceDesc, implementation any) {
	s.grpc.RegisterService(service, implementation)
	s.health.SetServingStatus(service.ServiceName, healthpb.HealthCheckResponse_SERVING)
}

// Serve answers calls until ctx ends, gives those in progress some time to finish, and returns nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	served := make(chan error, 1)
	go func() { served <- s.grpc.Serve(listener) }()
	select {
	case err := <-served:
		s.grpc.Stop()
		return fmt.Errorf("serve gRPC on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}

	s.health.Shutdown()
	// GracefulStop waits for handlers even after Stop, and a handler may ignore its context.
	drained := make(chan struct{})
	go func() {
		s.grpc.GracefulStop()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(shutdownGrace):
		go s.grpc.Stop()
		return nil
	}
	if err := <-served; err != nil && !errors.Is(err, grpc.ErrServerStopped) {
		return fmt.Errorf("serve gRPC on %s: %w", listener.Addr(), err)
	}
	return nil
}

// levelOf keeps routine calls out of the info log.
func levelOf(code codes.Code) logging.Level {
	if code == codes.OK || code == codes.Canceled {
		return logging.LevelDebug
	}
	return max(logging.LevelWarn, logging.DefaultServerCodeToLevel(code))
}

// callLogger writes the middleware's lines, which hold no message bodies, to log.
func callLogger(log *zap.Logger) logging.Logger {
	levels := map[logging.Level]zapcore.Level{
		logging.LevelDebug: zapcore.DebugLevel,
		logging.LevelWarn:  zapcore.WarnLevel,
		logging.LevelError: zapcore.ErrorLevel,
	}
	sugar := log.Sugar()
	return logging.LoggerFunc(func(_ context.Context, level logging.Level, message string, fields ...any) {
		sugar.Logw(levels[level], message, fields...)
	})
}
