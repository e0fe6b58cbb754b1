package main

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func runServerCommand(ctx context.Context, args ...string) error {
	cmd := newServerCommand()
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	cmd.SetArgs(append([]string{"--metrics-address="}, args...))
	return cmd.ExecuteContext(ctx)
}

// ownWildcardAddress is not a loopback address, yet leads only to a socket of the test's own.
func ownWildcardAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return strings.Replace(listener.Addr().String(), "127.0.0.1", "0.0.0.0", 1)
}

func TestServerRefusesToStart(t *testing.T) {
	t.Chdir(t.TempDir())
	wildcard := ownWildcardAddress(t)
	for args, want := range map[string]string{
		"--listen=" + wildcard:                   "--allow-plaintext",
		"--provider=far=" + wildcard:             "--provider-allow-plaintext",
		"--provider=unix:":                       "needs a path",
		"--tls-cert-file=tls.crt":                "needs all of",
		"--max-streams=0":                        "above zero",
		"--scan-interval=0s":                     "scan-interval",
		"--clusters=absent.yaml":                 "absent.yaml",
		"--clusters=a.yaml --provider=unix:sock": "clusters provider",
	} {
		// Were it to start, it would stop at once.
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := runServerCommand(ctx, append([]string{"--listen=127.0.0.1:0"}, strings.Fields(args)...)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestServerSendsItsAgentsAwayWhenItStops(t *testing.T) {
	t.Chdir(t.TempDir())
	const address = "unix:server.sock"
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopped := make(chan error, 1)
	go func() {
		defer stop()
		stopped <- runServerCommand(ctx, "--listen="+address)
	}()

	conn, err := transport.Dial(address, transport.Security{})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	client := pb.NewDecisionServiceClient(conn)
	if _, err := client.Plan(ctx, &pb.PlanRequest{}, grpc.WaitForReady(true)); err != nil {
		t.Fatal(err)
	}
	stream, err := client.Sync(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, request := range []*pb.SyncRequest{
		{Message: &pb.SyncRequest_Hello{}}, {Message: &pb.SyncRequest_SnapshotEnd{}},
		{Message: &pb.SyncRequest_Committed{Committed: &pb.Committed{Ledger: &pb.Ledger{Format: 1}}}},
	} {
		if err := stream.Send(request); err != nil {
			t.Fatal(err)
		}
	}
	if _, err = stream.Recv(); err != nil {
		t.Fatal(err)
	}

	stop()
	for err == nil {
		_, err = stream.Recv()
	}
	if status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "shutting down") {
		t.Errorf("the stream ended with %v", err)
	}
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}
