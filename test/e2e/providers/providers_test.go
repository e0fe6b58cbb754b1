//go:build e2e

// Package providers tests the plugins as processes.
package providers

import (
	"net"
	"strings"
	"testing"

	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
	"github.com/plimsoll-dev/plimsoll/test/rig"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func build(t *testing.T, name string) string {
	t.Helper()
	program, err := rig.Build(t.Context(), name)
	must(t, err)
	return program
}

func root(t *testing.T) string {
	t.Helper()
	dir, err := rig.Root()
	must(t, err)
	return dir
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := rig.Output(t.Context(), program, args...)
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func kubectl(t *testing.T, c *rig.Cluster, args ...string) string {
	t.Helper()
	out, err := c.Kubectl(t.Context(), args...)
	must(t, err)
	return string(out)
}

func write(t *testing.T, ps *rig.Processes, name, text string) string {
	t.Helper()
	path, err := ps.WriteFile(name, []byte(text))
	must(t, err)
	return path
}

// serve runs a program and returns once it listens on the address.
func serve(t *testing.T, ps *rig.Processes, name, address, program string, args ...string) *rig.Process {
	t.Helper()
	process, err := ps.Run(name, program, args...)
	must(t, err)
	must(t, ps.Wait(t.Context(), func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	return process
}

// startPlugin runs one of the project's plugins and returns its address.
func startPlugin(t *testing.T, ps *rig.Processes, name string, args ...string) (string, *rig.Process) {
	t.Helper()
	address := rig.FreeAddress()
	return address, serve(t, ps, name, address, build(t, "plimsoll-provider-"+name), append(args, "--listen", address)...)
}

func dial(t *testing.T, address string) providerv1.ProviderServiceClient {
	t.Helper()
	conn, err := transport.Dial(address, transport.Security{})
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return providerv1.NewProviderServiceClient(conn)
}

func conform(t *testing.T, address, group, other string, flags ...string) {
	t.Helper()
	report := output(t, build(t, "plimsoll"), append([]string{
		"conformance", "--address", address, "--group", group, "--other-group", other,
		"--create-and-delete-machines", "--timeout", rig.Patience.String(),
	}, flags...)...)
	t.Log(report)
	if !strings.Contains(report, "ok    delete-foreign") || !strings.Contains(report, " 0 failed") {
		t.Error("the suite did not run to its end")
	}
}
