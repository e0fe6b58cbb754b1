package transport_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	"github.com/plimsoll-dev/plimsoll/internal/testing/testcert"
	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// throttled starts a server that throttles, and returns a way to connect to it under a name.
func throttled(t *testing.T) func(name string) *grpc.ClientConn {
	authority, listener := testcert.NewAuthority(t), bufconn.Listen(1<<16)
	serveOn(t, listener, transport.ServerOptions{Security: authority.Issue("server", time.Hour), Throttle: true})
	return func(name string) *grpc.ClientConn {
		conn := must(transport.Dial("localhost:1", authority.Issue(name, time.Hour),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) })))
		t.Cleanup(func() { conn.Close() })
		return conn
	}
}

func greet(t *testing.T, conn *grpc.ClientConn) error {
	_, err := providerpb.NewProviderServiceClient(conn).GetInfo(t.Context(), &providerpb.GetInfoRequest{})
	return err
}

func TestThrottleSlowsOnlyTheClientThatFloods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial, began := throttled(t), time.Now()
		noisy := dial("noisy")
		// Past the burst, the bytes take half a second and the calls nearly one.
		large := &providerpb.ListGroupsRequest{PageToken: strings.Repeat("x", 1<<20)}
		for range 20 {
			_, _ = providerpb.NewProviderServiceClient(noisy).ListGroups(t.Context(), large)
		}
		for range 200 {
			if err := greet(t, noisy); err != nil {
				t.Fatal(err)
			}
		}
		flooded := time.Now()
		if took := flooded.Sub(began); took < 1200*time.Millisecond || took > 2*time.Second {
			t.Errorf("the flood took %s on the virtual clock", took)
		}
		if err := greet(t, dial("quiet")); err != nil || time.Since(flooded) > 0 {
			t.Errorf("another client waited %s and got %v", time.Since(flooded), err)
		}
		if err := greet(t, dial("noisy")); err != nil || time.Since(flooded) == 0 {
			t.Errorf("a new connection escaped the throttle, or got %v", err)
		}
	})
}

func TestThrottleLimitsEachClientsConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dial := throttled(t)
		var last *grpc.ClientConn
		for range 32 {
			last = dial("noisy")
			if err := greet(t, last); err != nil {
				t.Fatal(err)
			}
		}
		extra := dial("noisy")
		if noisy, quiet := greet(t, extra), greet(t, dial("quiet")); noisy == nil || quiet != nil {
			t.Errorf("one connection too many got %v, and another client %v", noisy, quiet)
		}
		last.Close()
		time.Sleep(5 * time.Second)
		if err := greet(t, extra); err != nil {
			t.Errorf("a closed connection keeps its place: %v", err)
		}
	})
}
