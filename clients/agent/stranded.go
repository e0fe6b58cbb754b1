package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/actuator"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/report"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/watchdog"
	"github.com/plimsoll-dev/plimsoll/internal/kube/holdclient"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/kube/trim"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// A node is stranded when it has this install's hard taint, and the agent can neither finish its
// removal nor undo it.

const (
	// strandedGap keeps a busy cluster from being looked over once for every change to a node.
	strandedGap = time.Second
	// standDownStep bounds each thing that an agent does before it exits over its ledger.
	standDownStep = 30 * time.Second
)

// watchStranded is a dry run's. It may write nothing, so it tells only its log and its metrics.
func (l *leadership) watchStranded(ctx context.Context) {
	var told []string
	for {
		var names []string
		for name, node := range l.cache.Nodes() {
			if l.limits().OwnDrain(node) {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		l.metrics.Stranded(len(names))
		if len(names) > 0 && !slices.Equal(names, told) {
			l.Logger.Warn("nodes have Plimsoll's taint "+keys.ToBeDeletedTaint+", which a dry run cannot lift; "+
				"unless a live agent is removing them, end the dry run or untaint them", zap.Strings("nodes", names))
		}
		told = names
		select {
		case <-ctx.Done():
			return
		case <-l.cache.NodesChanged():
			pace.Sleep(ctx, strandedGap)
		}
	}
}

// standDown is the last act of a leader that cannot read its ledger. It undoes the drains that can
// safely be undone, tells of the others, and returns the cause with their names added.
func (a *agent) standDown(ctx context.Context, cause error) error {
	step := func(failure string, do func(context.Context) error) {
		ctx, cancel := context.WithTimeout(ctx, standDownStep)
		defer cancel()
		defer watchdog.Await(ctx)()
		if err := do(ctx); err != nil {
			a.Logger.Warn(failure, zap.Error(err))
		}
	}
	events := report.NewEvents(a.Client, a.Logger)
	var stranded []*pb.Node
	step("cannot undo every drain", func(ctx context.Context) (err error) {
		options := actuator.Options{Client: a.Client, Limits: a.limits(), Events: events, Log: a.Logger}
		stranded, err = actuator.New(options).UndoDrains(ctx)
		return err
	})
	step("cannot lift every hold", func(ctx context.Context) error {
		_, err := holdclient.LiftFrom(ctx, a.SteeringClient, func(node *corev1.Node) bool { return a.limits().Touch(trim.Node(node)) == nil })
		return err
	})
	var names []string
	for _, node := range stranded {
		names = append(names, node.GetName())
		events.Node(node.GetName(), node.GetUid(), corev1.EventTypeWarning, "ScaleDownStranded",
			"the node stays marked for removal until the ledger can be read or is deleted: "+cause.Error())
	}
	if len(names) > 0 {
		cause = fmt.Errorf("%w; until then the nodes %q keep the taint %s", cause, names, keys.ToBeDeletedTaint)
	}
	if !a.NoStatus {
		status := report.NewStatusWriter(a.Client, a.Namespace, a.StatusName, a.Logger)
		step("cannot write the status ConfigMap", func(ctx context.Context) error { return status.Halt(ctx, events, cause.Error()) })
	}
	step("cannot write events", events.Flush)
	return cause
}
