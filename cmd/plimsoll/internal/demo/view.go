package demo

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const agentName = "agent"

// view is the cluster at one moment.
type view struct {
	pending, running, nodes int
	// members and booting count by group.
	members, booting map[string]int
	price            float64
	// idle is set when no node is unneeded or on its way out.
	idle bool
	deeds
}

// deeds are what Plimsoll has done since the last look.
type deeds struct {
	growths                              []string
	unneeded, removals, evicted, deleted int
}

// news gathers deeds from the agent's writes to the cluster.
type news struct {
	deeds
	ledger *pb.Ledger
	err    error
}

func (n *news) observe(_ *simcluster.Store, change simcluster.Change) {
	switch object := change.New.(type) {
	case nil:
		if _, ok := change.Old.(*corev1.Node); ok {
			n.deleted++
		}
	case *corev1.Pod:
		if change.Actor == agentName {
			n.evicted++
		}
	case *corev1.ConfigMap:
		if object.Name == ledger.DefaultName {
			before := n.ledger
			n.ledger, n.err = ledger.Decode(object.BinaryData[ledger.Key])
			n.compare(before)
		}
	}
}

func (n *news) compare(before *pb.Ledger) {
	for _, record := range n.ledger.GetGroups() {
		call := record.GetCall()
		if call.GetKind() == pb.CallKind_CALL_KIND_GROW &&
			!slices.ContainsFunc(before.GetGroups(), func(r *pb.GroupRecord) bool { return r.GetCall().GetId() == call.GetId() }) {
			n.growths = append(n.growths, fmt.Sprintf("%s to %d", record.GetName(), call.GetTo()))
		}
	}
	n.unneeded += newNodes(before.GetUnneeded(), n.ledger.GetUnneeded())
	n.removals += newNodes(before.GetRemovals(), n.ledger.GetRemovals())
}

func newNodes[T interface{ GetNode() string }](before, after []T) (count int) {
	for _, entry := range after {
		if !slices.ContainsFunc(before, func(old T) bool { return old.GetNode() == entry.GetNode() }) {
			count++
		}
	}
	return count
}

func (s *stage) look(ctx context.Context) (view, error) {
	groups, err := s.cloud.Groups(ctx)
	if err != nil {
		return view{}, fmt.Errorf("list the groups: %w", err)
	}
	v := view{members: map[string]int{}, booting: map[string]int{}}
	s.cluster.With(func(store *simcluster.Store) {
		v.deeds, s.news.deeds, err = s.news.deeds, deeds{}, s.news.err
		v.idle = len(s.news.ledger.GetRemovals())+len(s.news.ledger.GetUnneeded()) == 0
		for _, node := range simcluster.All[*corev1.Node](store) {
			v.nodes++
			v.members[node.Labels[keys.NodeGroup]]++
		}
		for _, pod := range simcluster.All[*corev1.Pod](store) {
			switch {
			case pod.DeletionTimestamp != nil:
			case pod.Status.Phase == corev1.PodRunning:
				v.running++
			default:
				v.pending++
			}
		}
	})
	for _, group := range groups {
		target := int(group.GetTargetSize())
		v.booting[group.GetName()] = max(0, target-v.members[group.GetName()])
		v.price += float64(target) * group.GetPricePerHour()
	}
	return v, err
}
