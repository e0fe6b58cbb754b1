package transport

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// What one client may bring, over all its connections. Calls and handshakes count as the bytes that
// take about as long to receive. The burst is small, since it is read at the expense of others' rounds.
const (
	throttleBytesPerSecond = 32 << 20
	throttleBurst          = 4 << 20
	callBytes              = 128 << 10
	handshakeBytes         = 1 << 20
)

// These bound what a client can hold open, whatever the service: health checks and unread answers too.
const (
	maxConnections        = 32
	maxCallsPerConnection = 32
)

// throttle slows the reading of each client's connections, by the name in its certificate. What gRPC
// does before a handler runs costs time too, even for a call that is then refused.
type throttle struct {
	credentials.TransportCredentials
	log *zap.Logger
	// clients are by name. There are only as many as the authority has issued.
	clients sync.Map
}

type throttledClient struct {
	limiter     *rate.Limiter
	connections chan struct{}
	complain    rate.Sometimes
}

func (t *throttle) client(name string) *throttledClient {
	stored, found := t.clients.Load(name)
	if !found {
		stored, _ = t.clients.LoadOrStore(name, &throttledClient{
			limiter:     rate.NewLimiter(throttleBytesPerSecond, throttleBurst),
			connections: make(chan struct{}, maxConnections),
			complain:    rate.Sometimes{Interval: time.Minute},
		})
	}
	return stored.(*throttledClient)
}

func (t *throttle) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, auth, err := t.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	name, _ := nameIn(auth)
	client := t.client(name)
	select {
	case client.connections <- struct{}{}:
	default:
		client.complain.Do(func() {
			t.log.Warn("a client has too many connections, so new ones are closed", zap.String("client", name), zap.Int("limit", maxConnections))
		})
		_ = conn.Close()
		return nil, nil, errors.New("too many connections")
	}
	// A connection keeps its place while it waits to read, so a client's debt is bounded too.
	client.limiter.ReserveN(time.Now(), handshakeBytes)
	open, end := context.WithCancel(context.Background())
	context.AfterFunc(open, func() { <-client.connections })
	return &throttledConn{Conn: conn, limiter: client.limiter, open: open, end: end}, auth, nil
}

func (t *throttle) countCall(ctx context.Context) {
	name, _ := PeerName(ctx)
	t.client(name).limiter.ReserveN(time.Now(), callBytes)
}

// options come before all other interceptors, which may refuse a call.
func (t *throttle) options() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.Creds(t),
		grpc.MaxConcurrentStreams(maxCallsPerConnection),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			t.countCall(ctx)
			return handle(ctx, request)
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			t.countCall(stream.Context())
			return handle(service, stream)
		}),
	}
}

// throttledConn waits after each read until its client is out of debt.
type throttledConn struct {
	net.Conn
	limiter *rate.Limiter
	open    context.Context
	end     context.CancelFunc
}

func (c *throttledConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if n > 0 && c.limiter.WaitN(c.open, n) != nil {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *throttledConn) Close() error {
	c.end()
	return c.Conn.Close()
}
