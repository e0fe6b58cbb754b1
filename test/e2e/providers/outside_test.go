//go:build e2e

package providers

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	"github.com/plimsoll-dev/plimsoll/internal/testing/testcert"
	"github.com/plimsoll-dev/plimsoll/test/rig"
)

func tlsFlags(files transport.Security) []string {
	return []string{"--tls-cert-file", files.CertFile, "--tls-key-file", files.KeyFile, "--tls-ca-file", files.CAFile}
}

func TestTheGuidesPluginBuildsInAnotherModuleAndConforms(t *testing.T) {
	guide, err := os.ReadFile(filepath.Join(root(t), "docs", "plugins.md"))
	must(t, err)
	_, listing, _ := strings.Cut(string(guide), "```go\n")
	listing, _, _ = strings.Cut(listing, "```")

	const module = "github.com/plimsoll-dev/plimsoll"
	ps := rig.NewProcesses(t)
	write(t, ps, "main.go", listing)
	// With this module's versions, nothing is fetched or compiled again.
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(root(t), name))
		must(t, err)
		write(t, ps, name, string(text))
	}
	output(t, "go", "-C", ps.Dir, "mod", "edit", "-module", "example.com/plugin", "-require", module+"@v0.0.0", "-replace", module+"="+root(t))
	output(t, "go", "-C", ps.Dir, "build", "-o", "plugin", ".")

	address, metrics := rig.FreeAddress(), rig.FreeAddress()
	authority := testcert.NewAuthority(t)
	client := authority.Issue("server", time.Hour)
	serve(t, ps, "example", address, filepath.Join(ps.Dir, "plugin"),
		append(tlsFlags(authority.Issue("plugin", time.Hour)), "--listen", address, "--metrics-address", metrics)...)
	conform(t, address, "small", "large", tlsFlags(client)...)

	for want, args := range map[string][]string{
		"--create-and-delete-machines": append(tlsFlags(client), "--group", "small"),
		"name a scratch group":         append(tlsFlags(client), "--create-and-delete-machines"),
		"GetInfo":                      {"--read-only"}, // It has no certificate.
	} {
		_, err := rig.Output(t.Context(), build(t, "plimsoll"), append([]string{"conformance", "--address", address}, args...)...)
		if _, message, _ := strings.Cut(fmt.Sprint(err), "\n"); !strings.Contains(message, want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
	conn, err := transport.Dial(address, client)
	must(t, err)
	defer conn.Close()
	health, err := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{})
	if health.GetStatus() != healthv1.HealthCheckResponse_SERVING {
		t.Errorf("the health check answered %v, %v", health, err)
	}
	page, err := rig.Get(t.Context(), "http://"+metrics+"/metrics")
	must(t, err)
	if !strings.Contains(string(page), `grpc_server_handled_total{grpc_code="Aborted",grpc_method="Grow"`) {
		t.Errorf("the metrics do not count the stale growths:\n%s", page)
	}
}

func TestTypeScript(t *testing.T) {
	client := filepath.Join(root(t), "clients", "typescript")
	output(t, "make", "-C", root(t), "typescript")
	example := func(name string) string { return filepath.Join(client, "dist", "examples", name+".js") }

	ps, provider, server := rig.NewProcesses(t), rig.FreeAddress(), rig.FreeAddress()
	_, port, err := net.SplitHostPort(provider)
	must(t, err)
	serve(t, ps, "provider", provider, "node", example("provider"), port)
	conform(t, provider, "small", "large")

	serve(t, ps, "server", server, build(t, "plimsoll"), "server", "--listen", server, "--metrics-address=", "--provider", provider)
	if got := output(t, "node", example("plan"), "http://"+server, "10"); got != "general: 0 -> 3\n" {
		t.Errorf("the plan example printed %q", got)
	}
}
