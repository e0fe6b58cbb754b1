package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll-dev/plimsoll/test/rig"
)

type clusterAutoscaler struct {
	kwokCloud
	binary     string
	flags      []string
	process    *rig.Process
	monitoring string
}

// unhindered lifts the caps that would have Cluster Autoscaler wait or give a partial answer. It
// sleeps one scan interval before its first round, and stops while many new nodes are starting.
var unhindered = []string{
	"--scan-interval=1s", "--ok-total-unready-count=1000000",
	"--leader-elect=false", "--kube-client-qps=1000", "--kube-client-burst=1000",
	"--max-binpacking-time=1h", "--max-nodegroup-binpacking-duration=1h", "--salvo-scale-up-budget=1h",
}

func (a *clusterAutoscaler) String() string {
	return strings.Join(append([]string{"Cluster Autoscaler"}, a.flags...), " ")
}

func (a *clusterAutoscaler) start(_ context.Context, t *trial) error {
	config, err := t.WriteFile("externalgrpc.yaml", fmt.Appendf(nil, "address: %q\ngrpc_timeout: 1m\n", a.provider.Address))
	if err != nil {
		return err
	}
	a.monitoring = rig.FreeAddress()
	wiring := []string{"--kubeconfig=" + t.Kubeconfig, "--address=" + a.monitoring, "--cloud-provider=externalgrpc", "--cloud-config=" + config}
	a.process, err = t.Run("cluster-autoscaler", a.binary, slices.Concat(unhindered, t.workload.flags, a.flags, wiring)...)
	return err
}

func (a *clusterAutoscaler) account(ctx context.Context, t *trial, r *result) error {
	metrics, err := rig.Scrape(ctx, a.monitoring)
	memory, memoryErr := a.process.PeakMemory()
	if err := errors.Join(err, memoryErr); err != nil {
		return err
	}
	r.peakMemory = memory
	const steps = "cluster_autoscaler_function_duration_seconds"
	e := effort{rounds: metrics.Count(steps, "function=main"), roundSeconds: metrics.Sum(steps, "function=main")}
	for _, step := range []string{"filterOutSchedulable", "scaleUp", "findUnneeded"} {
		e.decideSeconds += metrics.Sum(steps, "function="+step)
	}
	return a.bill(ctx, t, r, e)
}
