package decision

import (
	"slices"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/internal/balance"
	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/demand/yunikorn"
	"github.com/plimsoll-dev/plimsoll/decision/internal/disruption"
	"github.com/plimsoll-dev/plimsoll/decision/internal/escalator"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/limits"
	"github.com/plimsoll-dev/plimsoll/decision/internal/scaleup"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// round is the steps of one decision, and what each leaves for the next.
type round struct {
	fleet   *clusterstate.State
	plan    *pb.Plan
	pending []*index.Pod
	policy  *escalator.Policy
	// queues is nil when they are not known, and line when no pod of YuniKorn asks for a node.
	queues *yunikorn.Config
	line   *yunikorn.Admission

	model   *clusterstate.Model
	totals  *limits.Totals
	sets    *balance.Sets
	packer  *scaleup.Packer
	planner *disruption.Planner
}

func newRound(c *Cluster, groups *pb.Groups, s settings.Settings, last *pb.Ledger, now time.Time) (*round, error) {
	if err := checkFormat(last); err != nil {
		return nil, err
	}
	if err := checkRanges(s); err != nil {
		return nil, err
	}
	policy, err := c.escalator.of(s.EscalatorConfig, parseEscalator)
	if err != nil {
		return nil, err
	}
	r := &round{fleet: clusterstate.Build(c.index, groups, policy.Settings(s), last, now), plan: &pb.Plan{Status: new(pb.Status)}}
	if r.queues, err = c.queuesOf(r.fleet); err != nil {
		return nil, err
	}
	r.policy = escalator.New(policy, r.fleet)
	for _, pod := range c.index.Unbound.Pods {
		if notDemand(r.fleet, pod) == "" {
			r.pending = append(r.pending, pod)
		}
	}
	return r, nil
}

// notDemand says why an unbound pod asks for no node, or nothing if it does.
func notDemand(f *clusterstate.State, pod *index.Pod) string {
	delay := f.Settings.NewPodScaleUpDelay
	if annotation := pod.Replicas.Annotations[keys.PodScaleUpDelay]; annotation != "" {
		if own, err := time.ParseDuration(annotation); err == nil {
			delay = max(delay, own)
		}
	}
	switch {
	case pod.Deleted != 0:
		return "it is being deleted"
	case f.Nominee(pod) != nil:
		return "the scheduler is making room for it on node " + pod.Nominated
	case !pod.Unschedulable:
		return "the scheduler has not marked it Unschedulable"
	case pod.Replicas.Daemon:
		return "it belongs to a DaemonSet"
	case f.Expendable(pod):
		return "its priority is below --expendable-pods-priority-cutoff"
	case delay > 0 && !f.Reached(time.Unix(pod.Created, 0).Add(delay)):
		return "it is younger than its scale-up delay"
	}
	return ""
}

func (r *round) run() *pb.Ledger {
	f := r.fleet
	if yunikorn.Concerns(r.pending) {
		r.lineUp()
	}
	for again := true; again; again = r.revise() {
		for r.useRoom(); r.reprieve(); {
			r.useRoom()
		}
		r.buy()
	}
	r.policy.Commit(r.plan)
	r.packer.Record(r.plan)
	if r.line != nil {
		r.line.Record(r.plan)
	}
	r.planner = disruption.New(f, r.model, r.totals, r.sets, r.plan)
	r.policy.Reap(r.planner)
	r.planner.Run()
	r.policy.WithholdDryMode(r.plan)
	next := f.Finish()
	r.report()
	return next
}

// buy finds a place for the pods that useRoom left over: on tainted nodes, on those that the policy
// or a minimum asks for, and then on nodes of their own.
func (r *round) buy() {
	if r.policy.Active() {
		if r.policy.Reconcile(r.model, r.pending, r.packer.Unplaced()) {
			r.useRoom()
		}
		for r.policy.UntaintForPending(r.packer.Unplaced()) {
			r.useRoom()
		}
	}
	r.totals.Report(r.plan.Status)
	for _, g := range r.fleet.Groups {
		nodes := r.policy.Order(g)
		if r.fleet.Settings.EnforceNodeGroupMinSize {
			nodes = max(nodes, g.Min-g.Target)
		}
		r.packer.Order(g, nodes)
	}
	r.packer.Buy()
}

// useRoom places the pending and displaced pods on a fresh model, buying nothing.
func (r *round) useRoom() {
	r.model, r.totals = r.fleet.Model(), limits.Of(r.fleet)
	r.sets = balance.Of(r.fleet, r.model)
	r.packer = scaleup.New(r.fleet, r.model, r.totals, r.sets, slices.Concat(r.pending, r.model.Displaced))
	r.packer.UseRoom()
}

// reprieve undoes the drains of the nodes that a homeless pod is on or could use, and reports
// whether there were any.
func (r *round) reprieve() (undone bool) {
	var homeless []*index.Pod
	for _, node := range r.fleet.Nodes {
		if node.Removal.GetPhase() != pb.RemovalPhase_REMOVAL_PHASE_DRAINING || node.Group == nil || node.Taint(keys.EscalatorTaint) != nil ||
			node.Taint(keys.EscalatorForceTaint) != nil || node.Removal.GetReason() == "unready" {
			continue
		}
		if homeless == nil {
			// A gang may yet be withdrawn, and a drain that is undone stays so.
			if homeless = r.packer.Unplaced(); r.line != nil {
				homeless = r.line.WithoutGangs(homeless)
			}
		}
		room, before := r.model.Vector(node.Node.GetAllocatable()), len(homeless)
		for _, pod := range node.Pods {
			if pod.Deleted == 0 {
				room.Add(r.model.Needs(pod).Request, -1)
			}
		}
		template := r.model.Templates[node.Group.ID]
		homeless = slices.DeleteFunc(homeless, func(pod *index.Pod) bool {
			if pod.Host == node.Host {
				return true
			}
			needs := r.model.Needs(pod)
			if template == nil || node.Node.GetUnschedulable() || !room.Holds(needs.Request) || r.model.CheckNew(needs, template) != fit.Fits {
				return false
			}
			room.Add(needs.Request, -1)
			return true
		})
		if len(homeless) < before {
			r.fleet.Reprieve(node)
			undone = true
		}
	}
	return undone
}
