package scaleup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/demand"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/order"
	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func (p *Packer) unhelped() (list []*pb.UnhelpedPod) {
	waiting := reasons.Because(reasons.WaitingForNodes, "nodes were bought for pods like it, and it waits to see what room they leave")
	for _, eg := range p.podGroups {
		if eg.left() > 0 {
			list = demand.AppendUnhelped(list, eg.pods[eg.next:eg.wanted], p.why(eg.pods[eg.next]))
		}
		list = demand.AppendUnhelped(list, eg.pods[eg.wanted:], waiting)
	}
	for _, pod := range slices.SortedFunc(slices.Values(p.ineffective), index.OldestFirst) {
		node := p.purchases.records[pod.Replicas.Scheduling.Hash].GetFutileNode()
		list = demand.AppendUnhelped(list, []*index.Pod{pod}, reasons.Because(reasons.DidNotHelp,
			"node "+node+" was bought for it and stayed empty, so the scheduler must know of a rule that Plimsoll does not"))
	}
	return list
}

// refusal says why one more node of a group cannot be had for a pod. Its code may be a fit.Rule.
type refusal struct {
	reasons.Why
	group string
}

// Verdicts says for each group whether one more node could be had for the pod, and if not why.
func (p *Packer) Verdicts(pod *index.Pod) (verdicts []*pb.Verdict) {
	for _, r := range p.refusals(pod) {
		verdicts = append(verdicts, &pb.Verdict{Name: r.group, Fits: !r.Given(), Rule: string(r.Code), Detail: r.Detail})
	}
	return verdicts
}

// refusals has an entry for every group, with no reason for one that could grow.
func (p *Packer) refusals(pod *index.Pod) []refusal {
	needs := p.Model.Needs(pod)
	suited := p.suitedTo(&equivalenceGroup{needs: needs})
	refusals := make([]refusal, len(p.stocks))
	for id, g := range p.state.Groups {
		refusals[id] = refusal{p.refuse(g, needs, suited), g.Name}
	}
	return refusals
}

// refuse speaks for the group's zone that comes nearest to taking the pod.
func (p *Packer) refuse(g *clusterstate.Group, needs *fit.Needs, suited []*option) reasons.Why {
	s, blocked := p.stocks[g.ID], p.state.ScaleUpBlocked(g)
	if s == nil {
		return blocked
	}
	o := slices.MinFunc(s.options, func(a, b *option) int {
		return cmp.Or(order.TrueFirst(slices.Contains(suited, a), slices.Contains(suited, b)), cmp.Compare(a.inZone, b.inZone))
	})
	switch rule, detail := p.Model.ExplainNew(needs, o.template); {
	case rule != fit.Fits:
		return reasons.Because(reasons.Code(rule), detail)
	case !slices.Contains(suited, o):
		return reasons.Because(reasons.GPUNotNeeded, "it has GPUs, and a plain node can hold the pod")
	case blocked.Given():
		return blocked
	case o.detour() > len(s.options):
		detail := fmt.Sprintf("the pod needs zone %s, and the group's next %d nodes would go to its other zones", o.zone, o.detour())
		return reasons.Because(reasons.NoGroupFits, detail)
	case p.outOfReach(o):
		return reasons.Because(reasons.GroupAtMax, fmt.Sprintf("it is at its maximum of %d nodes", g.Max))
	}
	return p.Totals.Ceiling(o.share)
}

// telling are the reasons that an operator can do most about, first to last.
var telling = []reasons.Code{
	reasons.NotModelled, reasons.ClusterUnhealthy, reasons.ClusterLimit, reasons.GroupBackedOff, reasons.GroupAtMax, reasons.GroupUnavailable,
}

// why gives the most telling reason for which a pod gets no node, with the groups that it holds for.
func (p *Packer) why(pod *index.Pod) reasons.Why {
	refusals := p.refusals(pod)
	if len(refusals) == 0 {
		return reasons.Because(reasons.NoGroupFits, "there are no node groups")
	}
	why := reasons.Why{Code: reasons.NoGroupFits}
	for _, code := range telling {
		if with := slices.DeleteFunc(slices.Clone(refusals), func(r refusal) bool { return r.Code != code }); len(with) > 0 {
			why.Code, refusals = code, with
			break
		}
	}
	if why.Code == reasons.NotModelled || why.Code == reasons.ClusterUnhealthy {
		return refusals[0].Why
	}
	// A group that would do but for its size says more than one that the pod does not select.
	slices.SortStableFunc(refusals, func(a, b refusal) int {
		return order.TrueFirst(fit.Rule(a.Code) == fit.Resources, fit.Rule(b.Code) == fit.Resources)
	})
	const named = 3
	var parts []string
	for _, r := range refusals[:min(len(refusals), named)] {
		parts = append(parts, r.group+": "+cmp.Or(r.Detail, "a node would fit, but would upset other pods' spread"))
		why.Limits = append(why.Limits, r.Limits...)
	}
	if len(refusals) > named {
		parts = append(parts, fmt.Sprintf("and %d more groups", len(refusals)-named))
	}
	slices.Sort(why.Limits)
	why.Detail, why.Limits = strings.Join(parts, "; "), slices.Compact(why.Limits)
	return why
}
