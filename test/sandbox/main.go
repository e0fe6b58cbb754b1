// Command sandbox runs a real control plane with Plimsoll attached until it is interrupted.
// Its arguments go to the server: go run ./test/sandbox --replace-nodes
package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/plimsoll-dev/plimsoll/test/rig"
)

//go:embed groups.yaml
var groups []byte

var impatient = []string{"--scan-interval=2s", "--scale-down-unneeded-time=20s", "--scale-down-delay-after-add=20s"}

const usage = `Usage: go run ./test/sandbox [SERVER FLAGS]

Runs a real control plane with fake nodes and Plimsoll attached, until it is interrupted.
The flags go to the server, such as --replace-nodes. "plimsoll server --help" lists them.
`

const welcome = `
Plimsoll is scaling a cluster of fake nodes. In another terminal:

  export KUBECONFIG=%q
  export PATH=%q:"$PATH":%q
  kubectl create deployment web --image=web --replicas=0
  kubectl set resources deployment web --requests=cpu=1
  kubectl scale deployment web --replicas=40
  kubectl get nodes --watch
  plimsoll status --namespace %s

Idle nodes go after 20 s. The logs are in %s. Ctrl-C ends it all.
`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Stdout, os.Args[1:]); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, serverFlags []string) error {
	if slices.ContainsFunc(serverFlags, asksForHelp) {
		_, err := io.WriteString(out, usage)
		return err
	}
	dir, err := newFolder()
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "Starting a control plane. The first run installs its programs, which takes some minutes.")
	cluster, err := rig.Start(ctx, dir)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	defer cluster.Stop()
	if err := attach(ctx, cluster, serverFlags); err != nil {
		return err
	}
	kubectl, err := rig.Program(ctx, "kubectl")
	if err != nil {
		return err
	}
	plimsoll, err := rig.Build(ctx, "plimsoll")
	if err != nil {
		return err
	}
	fmt.Fprintf(out, welcome, cluster.Kubeconfig, filepath.Dir(plimsoll), filepath.Dir(kubectl), rig.Namespace, dir)

	for cluster.Crashed() == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
	return cluster.Crashed()
}

func asksForHelp(arg string) bool {
	return slices.Contains([]string{"--help", "-help", "-h"}, arg)
}

// newFolder gives each run a folder of its own, so that a second sandbox leaves the first alone.
func newFolder() (string, error) {
	root, err := rig.Root()
	if err != nil {
		return "", err
	}
	parent := filepath.Join(root, ".sandbox")
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "")
}

func attach(ctx context.Context, cluster *rig.Cluster, serverFlags []string) error {
	if err := cluster.InstallAccounts(ctx); err != nil {
		return err
	}
	provider, err := cluster.StartProvider(ctx, groups, "--boot-delay=3s", "--ready-delay=3s")
	if err != nil {
		return err
	}
	server, err := cluster.StartServer(ctx, provider, append(impatient, serverFlags...)...)
	if err != nil {
		return err
	}
	_, err = cluster.StartAgent(ctx, "agent", server, "--steering")
	return err
}
