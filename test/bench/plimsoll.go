package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-dev/plimsoll/test/rig"
)

// countPatience is how long the agent's count of steered pods may lag behind their landing.
const countPatience = 30 * time.Second

type plimsoll struct {
	kwokCloud
	serverFlags, agentFlags []string
	server, agent           *rig.Component
}

func (p *plimsoll) String() string {
	return strings.Join(slices.Concat([]string{"Plimsoll"}, p.agentFlags, p.serverFlags), " ")
}

func (p *plimsoll) prepare(ctx context.Context, t *trial) error {
	// Nothing is compiled on the clock.
	if _, err := rig.Build(ctx, "plimsoll"); err != nil {
		return err
	}
	return p.kwokCloud.prepare(ctx, t)
}

func (p *plimsoll) start(ctx context.Context, t *trial) (err error) {
	if p.server, err = t.StartServer(ctx, p.provider, slices.Concat(t.workload.flags, p.serverFlags)...); err != nil {
		return err
	}
	p.agent, err = t.StartAgent(ctx, "agent", p.server, p.agentFlags...)
	return err
}

func (p *plimsoll) account(ctx context.Context, t *trial, r *result) error {
	metrics, err := rig.Scrape(ctx, p.server.Monitoring)
	serverMemory, serverErr := p.server.PeakMemory()
	agentMemory, agentErr := p.agent.PeakMemory()
	if err := errors.Join(err, serverErr, agentErr); err != nil {
		return err
	}
	r.peakMemory = serverMemory + agentMemory
	const rounds = "plimsoll_server_round_duration_seconds"
	if err := p.bill(ctx, t, r, effort{
		rounds:        metrics.Count(rounds),
		roundSeconds:  metrics.Sum(rounds),
		decideSeconds: metrics.Sum("plimsoll_server_decision_duration_seconds"),
	}); err != nil {
		return err
	}
	r.claimed, err = p.landings(ctx, r.steered)
	return err
}

// landings is the agent's own count, once that covers the pods which were seen to be steered.
func (p *plimsoll) landings(ctx context.Context, steered int) (share, error) {
	const counter = "plimsoll_steered_pods_total"
	for deadline := time.Now().Add(countPatience); ; time.Sleep(time.Second) {
		metrics, err := rig.Scrape(ctx, p.agent.Monitoring)
		if err != nil {
			return share{}, fmt.Errorf("reading %s: %w", counter, err)
		}
		s := share{part: int(metrics.Sum(counter, "landed=as_planned")), whole: int(metrics.Sum(counter))}
		if s.whole >= steered || time.Now().After(deadline) {
			return s, nil
		}
	}
}
