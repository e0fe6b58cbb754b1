package transport_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	"github.com/plimsoll-dev/plimsoll/internal/testing/testcert"
	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// echo answers GetInfo with the caller's name, and panics on Grow.
type echo struct {
	providerpb.UnimplementedProviderServiceServer
}

func (echo) GetInfo(ctx context.Context, _ *providerpb.GetInfoRequest) (*providerpb.GetInfoResponse, error) {
	name, _ := transport.PeerName(ctx)
	return &providerpb.GetInfoResponse{Name: name}, nil
}

func (echo) Grow(context.Context, *providerpb.GrowRequest) (*providerpb.GrowResponse, error) {
	panic("a secret")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serveOn(t *testing.T, listener net.Listener, options transport.ServerOptions) {
	t.Helper()
	server := must(transport.NewServer(options))
	providerpb.RegisterProviderServiceServer(server, echo{})
	done := make(chan error)
	go func() { done <- server.Serve(t.Context(), listener) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func serve(t *testing.T, options transport.ServerOptions) string {
	t.Helper()
	listener := must(transport.Listen(t.Context(), "127.0.0.1:0", options.Security))
	serveOn(t, listener, options)
	return listener.Addr().String()
}

// whoAmI asks over a new connection.
func whoAmI(t *testing.T, address string, security transport.Security, options ...grpc.DialOption) (string, error) {
	t.Helper()
	conn := must(transport.Dial(address, security, options...))
	defer conn.Close()
	info, err := providerpb.NewProviderServiceClient(conn).GetInfo(t.Context(), &providerpb.GetInfoRequest{})
	return info.GetName(), err
}

func TestMutualTLS(t *testing.T) {
	authority, stranger := testcert.NewAuthority(t), testcert.NewAuthority(t)
	address := serve(t, transport.ServerOptions{Security: authority.Issue("server", time.Hour), Authenticate: transport.RequireName})
	good := authority.Issue("prod", time.Hour)
	if name, err := whoAmI(t, address, good); err != nil || name != "prod" {
		t.Fatalf("a good certificate gave %q, %v", name, err)
	}

	foreign := stranger.Issue("prod", time.Hour)
	distrusting, misnamed := good, good
	distrusting.CAFile, foreign.CAFile = foreign.CAFile, good.CAFile
	misnamed.ServerName = "another.test"
	for name, security := range map[string]transport.Security{
		"plaintext":                      {},
		"a client of another authority":  foreign,
		"an expired client":              authority.Issue("prod", -time.Hour),
		"a server of another authority":  distrusting,
		"a server that has another name": misnamed,
	} {
		if _, err := whoAmI(t, address, security); status.Code(err) != codes.Unavailable {
			t.Errorf("%s: got %v, want no connection", name, err)
		}
	}

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(good.CAFile)))
	anonymous := grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots}))
	if _, err := whoAmI(t, address, good, anonymous); status.Code(err) != codes.Unavailable {
		t.Errorf("no certificate: got %v, want no connection", err)
	}
	if _, err := whoAmI(t, address, authority.Issue("", time.Hour)); status.Code(err) != codes.Unauthenticated {
		t.Errorf("no common name: got %v", err)
	}
}

func TestServerReloadsItsFiles(t *testing.T) {
	before, after := testcert.NewAuthority(t), testcert.NewAuthority(t)
	files := before.Issue("server", time.Hour)
	address := serve(t, transport.ServerOptions{Security: files})
	old, renewed := before.Issue("old", time.Hour), after.Issue("new", time.Hour)

	if err := os.WriteFile(files.KeyFile, []byte("half written"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := whoAmI(t, address, old); err != nil {
		t.Errorf("while the files are broken: %v", err)
	}
	after.Renew(files, "server", time.Hour)
	if _, err := whoAmI(t, address, renewed); err != nil {
		t.Errorf("the new authority's client: %v", err)
	}
	if _, err := whoAmI(t, address, old); err == nil {
		t.Error("the old authority's client was served")
	}
}

func TestAFailedReloadIsLoggedAndCountedWithNoHandshake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		registry, authority := prometheus.NewRegistry(), testcert.NewAuthority(t)
		reloader := transport.NewReloader(zap.New(core), registry)
		client, server := authority.Issue("client", time.Hour), authority.Issue("server", time.Hour)
		client.Reloader, server.Reloader = reloader, reloader
		defer must(transport.Dial("localhost:1", client)).Close()
		must(transport.NewServer(transport.ServerOptions{Security: server}))
		go func() { _ = reloader.Run(t.Context()) }()
		after := func(minutes int, failures float64, lines int) {
			t.Helper()
			time.Sleep(time.Duration(minutes) * time.Minute)
			synctest.Wait()
			if got := must(registry.Gather())[0].GetMetric()[0].GetCounter().GetValue(); got != failures || logs.Len() != lines {
				t.Fatalf("%v failures and the log %v, want %v and %d lines", got, logs.All(), failures, lines)
			}
		}
		after(2, 0, 0)
		must(0, os.WriteFile(client.KeyFile, []byte("half written"), 0o600))
		after(3, 3, 1)
		if line := logs.All()[0]; line.Level != zap.WarnLevel || line.ContextMap()["certificate"] != client.CertFile {
			t.Errorf("the log has %v", line)
		}
		authority.Renew(client, "client", time.Hour)
		after(2, 3, 2)
		must(0, os.Remove(server.CertFile))
		after(1, 4, 3)
	})
}

func TestConnectionEndsWithItsCertificateAndReturnsWithTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority := testcert.NewAuthority(t)
		listener := bufconn.Listen(1 << 16)
		serveOn(t, listener, transport.ServerOptions{Security: authority.Issue("server", 100*time.Hour)})
		files := authority.Issue("first", time.Minute)
		conn := must(transport.Dial("localhost:1", files,
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) })))
		defer conn.Close()
		ask := func() (string, error) {
			info, err := providerpb.NewProviderServiceClient(conn).GetInfo(t.Context(), &providerpb.GetInfoRequest{})
			return info.GetName(), err
		}

		if name, err := ask(); name != "first" {
			t.Fatalf("got %q, %v", name, err)
		}
		time.Sleep(2 * time.Minute)
		if name, err := ask(); err == nil {
			t.Fatalf("still served as %q after the certificate expired", name)
		}
		authority.Renew(files, "second", time.Hour)
		time.Sleep(10 * time.Second)
		if name, err := ask(); name != "second" {
			t.Fatalf("after renewal: got %q, %v", name, err)
		}
	})
}

// Dial connects to nothing until it is used, so these addresses are only parsed.
func TestPlaintextRule(t *testing.T) {
	// The wildcard address is not loopback, and with this port leads only to the test's own socket.
	own := must(net.Listen("tcp", "127.0.0.1:0"))
	defer own.Close()
	wildcard := strings.Replace(own.Addr().String(), "127.0.0.1", "0.0.0.0", 1)
	if _, err := transport.Dial(wildcard, transport.Security{}); err == nil || !strings.Contains(err.Error(), "--allow-plaintext") {
		t.Errorf("Dial = %v", err)
	}
	if _, err := transport.Listen(t.Context(), wildcard, transport.Security{}); err == nil || !strings.Contains(err.Error(), "--allow-plaintext") {
		t.Errorf("Listen = %v", err)
	}
	must(transport.Dial(wildcard, transport.Security{AllowPlaintext: true})).Close()
}

func TestBadFilesAreRefusedAtStart(t *testing.T) {
	good := testcert.NewAuthority(t).Issue("server", time.Hour)
	for want, security := range map[string]transport.Security{
		"needs all of":           {CertFile: good.CertFile, KeyFile: good.KeyFile},
		"has no PEM certificate": {CertFile: good.CertFile, KeyFile: good.KeyFile, CAFile: good.KeyFile},
		"absent.crt":             {CertFile: "absent.crt", KeyFile: good.KeyFile, CAFile: good.CAFile},
	} {
		if _, err := transport.NewServer(transport.ServerOptions{Security: security}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestUnixSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	killed := must(net.ListenUnix("unix", &net.UnixAddr{Name: "p.sock"}))
	killed.SetUnlinkOnClose(false)
	killed.Close()

	serveOn(t, must(transport.Listen(t.Context(), "unix:p.sock", transport.Security{})), transport.ServerOptions{})
	if _, err := transport.Listen(t.Context(), "unix:p.sock", transport.Security{}); err == nil {
		t.Error("a live socket was taken over")
	}
	for _, address := range []string{"unix:p.sock", "unix://" + must(filepath.Abs("p.sock"))} {
		if _, err := whoAmI(t, address, transport.Security{}); err != nil {
			t.Errorf("%s: %v", address, err)
		}
	}
	must(os.Create("notes")).Close()
	if _, err := transport.Listen(t.Context(), "unix:notes", transport.Security{}); err == nil {
		t.Error("a plain file was replaced")
	}
}

func TestPanicIsLoggedAndEndsOnlyItsCall(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	conn := must(transport.Dial(serve(t, transport.ServerOptions{Logger: zap.New(core)}), transport.Security{}))
	defer conn.Close()
	client := providerpb.NewProviderServiceClient(conn)

	must(client.GetInfo(t.Context(), &providerpb.GetInfoRequest{}))
	if logs.Len() > 0 {
		t.Errorf("a routine call logged %v", logs.All())
	}
	_, err := client.Grow(t.Context(), &providerpb.GrowRequest{})
	if status.Code(err) != codes.Internal || strings.Contains(err.Error(), "secret") || logs.FilterMessage("a call panicked").Len() != 1 {
		t.Errorf("got %v with the log %v", err, logs.All())
	}
	must(client.GetInfo(t.Context(), &providerpb.GetInfoRequest{}))
}

func TestHealthAndReflectionNeedNoAuthentication(t *testing.T) {
	refuse := func(context.Context) (context.Context, error) { return nil, status.Error(codes.Unauthenticated, "no") }
	address := serve(t, transport.ServerOptions{Authenticate: refuse})
	if _, err := whoAmI(t, address, transport.Security{}); status.Code(err) != codes.Unauthenticated {
		t.Errorf("the service gave %v", err)
	}
	conn := must(transport.Dial(address, transport.Security{}))
	defer conn.Close()
	service := providerpb.ProviderService_ServiceDesc.ServiceName
	health := must(healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{Service: service}))
	if health.GetStatus() != healthpb.HealthCheckResponse_SERVING {
		t.Errorf("health is %v", health)
	}
	stream := must(reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context()))
	if err := stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}}); err != nil {
		t.Fatal(err)
	}
	services := must(stream.Recv()).GetListServicesResponse().GetService()
	if !slices.ContainsFunc(services, func(s *reflectionpb.ServiceResponse) bool { return s.GetName() == service }) {
		t.Errorf("reflection lists %v", services)
	}
}

func TestMonitoring(t *testing.T) {
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().String()
	free.Close()
	var stuck, ready atomic.Bool
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		done <- transport.ServeMonitoring(ctx, address, transport.NewRegistry(), func() error {
			if stuck.Load() {
				return errors.New("stuck")
			}
			return nil
		}, func() error {
			if ready.Load() {
				return nil
			}
			return errors.New("warming up")
		})
	}()
	expect := func(path string, code int, text string) {
		t.Helper()
		response, err := http.Get("http://" + address + path)
		for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
			response, err = http.Get("http://" + address + path)
		}
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if body := string(must(io.ReadAll(response.Body))); response.StatusCode != code || !strings.Contains(body, text) {
			t.Errorf("%s gave %d %.100q", path, response.StatusCode, body)
		}
	}
	expect("/healthz", http.StatusOK, "ok")
	expect("/readyz", http.StatusServiceUnavailable, "warming up")
	ready.Store(true)
	expect("/readyz", http.StatusOK, "ok")
	stuck.Store(true)
	expect("/healthz", http.StatusServiceUnavailable, "stuck")
	expect("/metrics", http.StatusOK, "go_goroutines")
	stop()
	if err := <-done; err != nil {
		t.Error(err)
	}
}
