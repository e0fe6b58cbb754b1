package scaleup

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/order"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Record writes the packing into the plan and its growth into the ledger.
func (p *Packer) Record(plan *pb.Plan) {
	names, inGroup := make([]string, len(p.model.Nodes)), make([]string, len(p.model.Nodes))
	asked, numbered, askedOf := make([]*option, len(p.model.Nodes)), map[*option]int{}, map[*option]int{}
	for _, node := range p.bought {
		o := node.option
		names[node.ID], inGroup[node.ID] = o.Name+"/"+strconv.Itoa(numbered[o]), o.Name
		numbered[o]++
	}
	wave, number := p.wave()
	for _, node := range wave {
		if o := node.option; o.CanCall() {
			asked[node.ID] = o
			askedOf[o]++
		}
	}
	for _, o := range p.options {
		if o == nil || o.bought == 0 {
			continue
		}
		up := Growth(o.Group, o.bought)
		if !o.DryRun {
			up.Deferred = int32(o.bought - askedOf[o])
		}
		if plan.ScaleUps = append(plan.ScaleUps, up); askedOf[o] > 0 {
			p.state.Buy(o.Group, askedOf[o])
		}
	}
	placements := make([]pb.Placement, len(p.placed))
	plan.Placements = slices.Grow(plan.Placements, len(p.placed))
	for i, placed := range p.placed {
		one, id := &placements[i], placed.node.ID
		one.Pod, one.Node, one.NewInGroup = placed.pod.Key().String(), cmp.Or(names[id], placed.node.Name), inGroup[id]
		plan.Placements = append(plan.Placements, one)
	}
	for id, pod := range p.podsByNode() {
		if pod != nil && id < len(p.state.Nodes) {
			p.model.Awaited[id] = pod
		}
	}
	p.recordUnhelped(plan)
	p.recordPurchases(asked, wave, number)
}

// Growth describes a group's growth for the plan.
func Growth(g *clusterstate.Group, nodes int) *pb.ScaleUp {
	return &pb.ScaleUp{Group: g.Name, From: new(int32(g.Target)), To: int32(g.Target + nodes), PricePerHour: g.Price(nodes), DryRun: g.DryRun}
}

// The reasons for which a pod is unhelped, besides those that bar a group.
const (
	noGroupFits     = "NO_GROUP_FITS"
	groupAtMax      = "GROUP_AT_MAX"
	clusterLimit    = "CLUSTER_LIMIT"
	gpuNotNeeded    = "GPU_NOT_NEEDED"
	waitingForNodes = "WAITING_FOR_NODES"
	didNotHelp      = "NEW_NODE_DID_NOT_HELP"
)

func (p *Packer) recordUnhelped(plan *pb.Plan) {
	add := func(pods []*index.Pod, reason, detail string) {
		for _, pod := range pods {
			plan.UnhelpedPods = append(plan.UnhelpedPods, &pb.UnhelpedPod{Pod: pod.Key().String(), Reason: reason, Detail: detail})
		}
	}
	for _, k := range p.podGroups {
		if k.left() > 0 {
			reason, detail := summarise(p.Verdicts(k.pods[k.next]))
			add(k.pods[k.next:k.wanted], reason, detail)
		}
		add(k.pods[k.wanted:], waitingForNodes, "nodes were bought for pods like it, and it waits to see what room they leave")
	}
	slices.SortFunc(p.ineffective, index.OldestFirst)
	for i, pod := range p.ineffective {
		record := p.purchases.records[pod.Replicas.Scheduling.Hash]
		add(p.ineffective[i:i+1], didNotHelp, fmt.Sprintf("node %s was bought for it and stayed empty, so the scheduler must know of a rule that Plimsoll does not", record.GetFutileNode()))
	}
}

// Verdicts says for each group whether one more node could be had for the pod, and if not why.
func (p *Packer) Verdicts(pod *index.Pod) []*pb.Verdict {
	needs := p.model.Needs(pod)
	suited := p.suitedTo(&equivalenceGroup{needs: needs})
	var verdicts []*pb.Verdict
	for _, g := range p.state.Groups {
		verdict, o := &pb.Verdict{Name: g.Name}, p.options[g.ID]
		verdicts = append(verdicts, verdict)
		if o != nil {
			if rule, detail := p.model.ExplainNew(needs, o.template); rule != fit.Fits {
				verdict.Rule, verdict.Detail = string(rule), detail
				continue
			}
		}
		switch reason, detail := p.state.ScaleUpBlocked(g); {
		case o != nil && !slices.Contains(suited, o):
			verdict.Rule, verdict.Detail = gpuNotNeeded, "it has GPUs, and a plain node can hold the pod"
		case reason != "":
			verdict.Rule, verdict.Detail = reason, detail
		case o.bought >= o.Room():
			verdict.Rule, verdict.Detail = groupAtMax, fmt.Sprintf("it is at its maximum of %d nodes", g.Max)
		case p.totals.Ceiling(o.share) != "":
			verdict.Rule, verdict.Detail = clusterLimit, "another node would pass "+p.totals.Ceiling(o.share)
		default:
			verdict.Fits = true
		}
	}
	return verdicts
}

// summarise gives the reason that an operator can do most about, with the groups that it holds for.
func summarise(verdicts []*pb.Verdict) (reason, detail string) {
	if len(verdicts) == 0 {
		return noGroupFits, "there are no node groups"
	}
	reason = noGroupFits
	for _, telling := range []string{string(fit.NotModelled), clusterstate.ClusterUnhealthy, clusterLimit, clusterstate.GroupBackedOff, groupAtMax, clusterstate.GroupUnavailable} {
		if with := slices.DeleteFunc(slices.Clone(verdicts), func(v *pb.Verdict) bool { return v.GetRule() != telling }); len(with) > 0 {
			reason, verdicts = telling, with
			break
		}
	}
	if reason == string(fit.NotModelled) || reason == clusterstate.ClusterUnhealthy {
		return reason, verdicts[0].GetDetail()
	}
	// A group that would do but for its size says more than one that the pod does not select.
	slices.SortStableFunc(verdicts, func(a, b *pb.Verdict) int {
		return order.TrueFirst(a.GetRule() == string(fit.Resources), b.GetRule() == string(fit.Resources))
	})
	const named = 3
	var parts []string
	for _, verdict := range verdicts[:min(len(verdicts), named)] {
		parts = append(parts, verdict.GetName()+": "+cmp.Or(verdict.GetDetail(), "a node would fit, but would upset other pods' spread"))
	}
	if len(verdicts) > named {
		parts = append(parts, fmt.Sprintf("and %d more groups", len(verdicts)-named))
	}
	return reason, strings.Join(parts, "; ")
}
