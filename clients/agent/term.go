package agent

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/act"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/guard"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/keeper"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/link"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/mirror"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/report"
	"github.com/plimsoll-dev/plimsoll/internal/process/version"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// refusalPause delays the answer to a proposal that was turned down, as the same may follow at once.
const refusalPause = time.Second

// term is one spell as the leader, or the whole life of a dry run.
type term struct {
	*agent
	keeper *keeper.Keeper
	mirror *mirror.Mirror
	// actor is nil in a dry run.
	actor     *act.Actor
	reporters []func(*pb.Plan, report.Outcome)
}

// serve works until ctx ends or the ledger is lost, and leaves nothing running.
func (a *agent) serve(ctx context.Context, k *keeper.Keeper) error {
	claimed, _ := k.Current()
	a.Logger.Info("leading", zap.String("identity", a.Identity), zap.Uint64("epoch", claimed.GetEpoch()), zap.Bool("dryRun", a.DryRun))
	a.metrics.Leading(true)
	defer a.metrics.Leading(false)

	t := &term{agent: a, keeper: k, mirror: mirror.New(mirror.Options{
		Client: a.Client, Log: a.Logger, AgentNodes: a.AgentNodes, Untouchable: a.limits().Touch,
		PriorityNamespace: a.PriorityNamespace, YuniKornNamespace: a.YuniKornNamespace,
	})}
	t.reporters = append(t.reporters, a.metrics.Round, (&report.Journal{Log: a.Logger}).Round)
	loops := []func(context.Context){(&link.Link{
		Server: pb.NewDecisionServiceClient(a.Conn),
		Hello:  &pb.Hello{Cluster: a.Cluster, Agent: a.Identity, Version: version.String(), DryRun: a.DryRun},
		Mirror: t.mirror, Keeper: k, Metrics: a.metrics, Log: a.Logger, Round: t.round,
	}).Run}
	if !a.DryRun {
		loops = append(loops, t.addWriters()...)
	}

	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { t.mirror.Run(ctx) })
	running.Go(func() {
		// Nothing is sent or done on a part of the cluster.
		if t.mirror.Wait(ctx) {
			for _, loop := range loops {
				running.Go(func() { loop(ctx) })
			}
		}
	})
	return k.Guard(ctx)
}

func (a *agent) limits() guard.Limits {
	return guard.Limits{Nodes: a.ManagedNodes, MaxRemovals: a.MaxConcurrentRemovals}
}

// addWriters sets up everything that writes to the cluster, and returns its loops.
func (t *term) addWriters() []func(context.Context) {
	events := report.NewEvents(t.Client, t.Logger)
	t.actor = act.New(act.Options{
		Client: t.Client, Keeper: t.keeper, Mirror: t.mirror, Events: events, Metrics: t.metrics, Log: t.Logger,
		Limits: t.limits(), Namespace: t.Namespace,
	})
	loops := []func(context.Context){events.Run, t.actor.Run}
	announcer := &report.Announcer{Events: events, Pod: t.mirror.Pod}
	if !t.NoStatus {
		announcer.Status = report.NewStatusWriter(t.Client, t.Namespace, t.StatusName, t.Logger)
		t.reporters = append(t.reporters, announcer.Status.Round)
		loops = append(loops, announcer.Status.Run)
	}
	t.reporters = append(t.reporters, announcer.Round, func(plan *pb.Plan, _ report.Outcome) { t.actor.Observe(plan.GetStatus()) })
	return loops
}

func (t *term) round(ctx context.Context, response *pb.SyncResponse) {
	outcome, err := t.settle(ctx, response.GetProposal())
	if ctx.Err() != nil || errors.Is(err, keeper.ErrLost) {
		return
	}
	for _, reporter := range t.reporters {
		reporter(response.GetPlan(), outcome)
	}
	if err != nil {
		if outcome == report.Failed {
			t.metrics.APIError()
		}
		t.Logger.Warn("did not commit the server's proposal", zap.String("result", string(outcome)), zap.Error(err))
		pace.Sleep(ctx, refusalPause)
	}
}

// settle commits the proposal whole, or not at all.
func (t *term) settle(ctx context.Context, proposal *pb.Ledger) (report.Outcome, error) {
	stored, _ := t.keeper.Current()
	switch {
	case proposal == nil:
		return report.Unchanged, nil
	case !guard.Follows(stored, proposal):
		return report.Stale, nil
	}
	if err := t.mirror.Stale(); err != nil {
		return report.Failed, err
	}
	deleted, err := guard.Proposal(stored, proposal, t.mirror.Nodes())
	if err != nil {
		return report.Rejected, err
	}
	// Only the actor marks a node drained, so a dry run never has one to look at.
	if len(deleted) > 0 {
		if err := t.actor.LastLook(ctx, deleted, stored.GetDrainRules()); err != nil {
			return report.Failed, err
		}
	}
	outcome := report.Stale
	err = t.keeper.Commit(ctx, func(current *pb.Ledger) *pb.Ledger {
		// A drain may have committed since the proposal was checked.
		if outcome = report.Stale; !guard.Follows(current, proposal) {
			return nil
		}
		outcome = report.Committed
		return proto.CloneOf(proposal)
	})
	if err != nil {
		return report.Failed, err
	}
	return outcome, nil
}
