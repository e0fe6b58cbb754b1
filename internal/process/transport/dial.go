package transport

import (
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
)

// MaxMessageBytes is the largest message that a link accepts. It leaves room for a snapshot of
// 150,000 pods in one unary call.
const MaxMessageBytes = 128 << 20

// A silent peer is given up after their sum, which keeps a failover under 20 seconds.
const (
	pingAfter   = 10 * time.Second
	pingTimeout = 5 * time.Second
)

// Dial returns a client for address. It connects on first use, and again whenever it must.
// The options come after its own.
func Dial(address string, security Security, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	at, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	if err := security.permit(at); err != nil {
		return nil, err
	}
	creds, err := security.credentials()
	if err != nil {
		return nil, err
	}
	all := []grpc.DialOption{
		grpc.WithTransportCredentials(creds),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout}),
		// gRPC's own backoff grows to two minutes, for which a cluster would not scale.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 200 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 3 * time.Second},
			MinConnectTimeout: 10 * time.Second,
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessageBytes)),
	}
	if security.ServerName != "" {
		all = append(all, grpc.WithAuthority(security.ServerName))
	}
	// Passthrough looks the host up afresh for each connection.
	target := "passthrough:///" + at.address
	if at.network == "unix" {
		target = "unix:" + at.address
	}
	conn, err := grpc.NewClient(target, append(all, options...)...)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", address, err)
	}
	return conn, nil
}
