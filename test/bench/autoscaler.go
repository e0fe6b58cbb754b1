package main

import (
	"context"
	"fmt"

	"github.com/plimsoll-dev/plimsoll/test/rig"
)

// autoscaler is one side of the comparison.
type autoscaler interface {
	fmt.Stringer
	// prepare sets up its cloud, off the clock.
	prepare(context.Context, *trial) error
	start(context.Context, *trial) error
	// account adds what it has bought and spent to a result.
	account(context.Context, *trial, *result) error
}

// effort is what an autoscaler that drives the kwok provider has spent since it started.
type effort struct {
	rounds int
	// roundSeconds covers whole rounds, and decideSeconds the simulation of pods on nodes in them.
	roundSeconds, decideSeconds float64
	calls, resizes              int
}

// kwokCloud is the kwok provider, which Plimsoll and Cluster Autoscaler both drive.
type kwokCloud struct{ provider *rig.Component }

func (k *kwokCloud) prepare(ctx context.Context, t *trial) (err error) {
	if err := t.InstallAccounts(ctx); err != nil {
		return err
	}
	k.provider, err = t.StartProvider(ctx, t.workload.groupsText, "--externalgrpc",
		"--boot-delay="+t.boot.register.String(), "--ready-delay="+t.boot.ready.String())
	return err
}

// bill prices the provider's targets, so machines that are empty or still on the way count.
func (k *kwokCloud) bill(ctx context.Context, t *trial, r *result, e effort) error {
	if e.rounds == 0 {
		return fmt.Errorf("it finished no round\n%s", t.Logs(10))
	}
	metrics, err := rig.Scrape(ctx, k.provider.Monitoring)
	if err != nil {
		return err
	}
	const handled = "grpc_server_handled_total"
	e.calls = int(metrics.Sum(handled) - metrics.Sum(handled, "grpc_service=grpc.health.v1.Health"))
	e.resizes = int(metrics.Sum(handled, "grpc_method=Grow") + metrics.Sum(handled, "grpc_method=NodeGroupIncreaseSize"))
	r.effort = &e

	groups, err := k.provider.Groups(ctx)
	if err != nil {
		return err
	}
	for _, g := range groups {
		r.nodes += int(g.GetTargetSize())
		r.price += float64(g.GetTargetSize()) * g.GetPricePerHour()
	}
	return nil
}
