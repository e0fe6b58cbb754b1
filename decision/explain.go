package decision

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/internal/balance"
	"github.com/plimsoll-dev/plimsoll/decision/internal/demand/yunikorn"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// ExplainPod says what [Decide] would make of the pod NAMESPACE/NAME, and why.
func ExplainPod(c *Cluster, groups *pb.Groups, s settings.Settings, last *pb.Ledger, now time.Time, name string) (*pb.PodExplanation, error) {
	namespace, bare, _ := strings.Cut(name, "/")
	pod := c.index.Pods[index.Key{Namespace: namespace, Name: bare}]
	if pod == nil {
		return nil, fmt.Errorf("pod %s is not in the cluster, or has finished", name)
	}
	// The groups are judged before any pod is placed, so that the pod is not in its own way.
	before, err := newRound(c, groups, s, last, now)
	if err != nil {
		return nil, err
	}
	before.pending = nil
	before.useRoom()
	if node := before.fleet.Node(pod.Host.Name); node != nil && !slices.Contains(before.model.Displaced, pod) && !before.fleet.Expendable(pod) {
		before.model.RemovePod(before.model.Needs(pod), before.model.Nodes[node.Rank])
	}
	explanation := &pb.PodExplanation{Pod: name, Groups: before.packer.Verdicts(pod)}
	if !pod.Bound() {
		sim := before.fleet.AsItStands()
		needs := sim.Needs(pod)
		for _, node := range sim.Nodes {
			rule, detail := sim.Explain(needs, node)
			explanation.Nodes = append(explanation.Nodes, &pb.Verdict{Name: node.Name, Fits: rule == fit.Fits, Rule: string(rule), Detail: detail})
		}
	}
	r, err := newRound(c, groups, s, last, now)
	if err != nil {
		return nil, err
	}
	r.run()
	explanation.Placement, explanation.Unhelped = about(name, r.plan.GetPlacements()), about(name, r.plan.GetUnhelpedPods())
	if r.line == nil && !pod.Bound() && yunikorn.Concerns([]*index.Pod{pod}) {
		r.lineUp() // YuniKorn does not mark a pod that is over its quota, which is worth saying.
	}
	explanation.Summary = r.summary(pod, explanation)
	if r.line != nil && !pod.Bound() {
		explanation.Summary = strings.TrimSpace(explanation.Summary + " " + r.line.Describe(pod))
	}
	return explanation, nil
}

func about[T interface{ GetPod() string }](pod string, entries []T) (found T) {
	if at := slices.IndexFunc(entries, func(entry T) bool { return entry.GetPod() == pod }); at >= 0 {
		return entries[at]
	}
	return found
}

func (r *round) summary(pod *index.Pod, explanation *pb.PodExplanation) string {
	var fate string
	switch placement := explanation.GetPlacement(); {
	case explanation.GetUnhelped() != nil:
		fate = "gets no node: " + explanation.GetUnhelped().GetDetail()
	case placement.GetNewInGroup() != "":
		fate = "gets a new node of group " + placement.GetNewInGroup() + " (" + placement.GetNode() + ")"
	case strings.Contains(placement.GetNode(), "/"):
		fate = "waits for a node that is on its way (" + placement.GetNode() + ")"
	case placement != nil && r.fleet.Node(placement.GetNode()).Trouble != "":
		fate = "waits for node " + placement.GetNode() + ", which is still starting"
	case placement != nil:
		fate = "fits on node " + placement.GetNode()
	case pod.Bound():
		return "It is on node " + pod.Host.Name + "."
	case r.line != nil && r.line.Spare(pod) != "":
		return "It asks for no node: " + r.line.Spare(pod) + "."
	default:
		return "It asks for no node: " + notDemand(r.fleet, pod) + "."
	}
	if pod.Bound() {
		return "It must leave node " + pod.Host.Name + ", and " + fate + "."
	}
	return "It " + fate + "."
}

// ExplainNode says what [Decide] would make of the node, and why.
func ExplainNode(c *Cluster, groups *pb.Groups, s settings.Settings, last *pb.Ledger, now time.Time, name string) (*pb.NodeExplanation, error) {
	r, err := newRound(c, groups, s, last, now)
	if err != nil {
		return nil, err
	}
	node := r.fleet.Node(name)
	if node == nil {
		return nil, fmt.Errorf("node %s is not in the cluster", name)
	}
	r.run()
	explanation := r.planner.Explain(node)
	r.policy.Explain(node, explanation)
	return explanation, nil
}

// CompareGroups says whether two groups are similar enough to be balanced, and if not why.
func CompareGroups(c *Cluster, groups *pb.Groups, s settings.Settings, last *pb.Ledger, now time.Time, a, b string) (*pb.Similarity, error) {
	r, err := newRound(c, groups, s, last, now)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{a, b} {
		if r.fleet.Group(name) == nil {
			return nil, fmt.Errorf("there is no node group %s", name)
		}
	}
	differences := balance.Of(r.fleet, r.fleet.Model()).Differences(r.fleet.Group(a), r.fleet.Group(b))
	return &pb.Similarity{Similar: len(differences) == 0, Differences: differences}, nil
}
