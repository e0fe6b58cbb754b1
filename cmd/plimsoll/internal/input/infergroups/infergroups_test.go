package infergroups

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/contract/listing"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

func node(name string, labels ...string) *pb.Node {
	size := &pb.Resources{MilliCpu: 4000, Memory: 1 << 30, Pods: 58}
	n := &pb.Node{Name: name, ProviderId: "cloud://" + name, Labels: map[string]string{keys.Hostname: name}, Allocatable: size, Capacity: size}
	for pair := range slices.Chunk(labels, 2) {
		n.Labels[pair[0]] = pair[1]
	}
	return n
}

func summary(t *testing.T, groups *pb.Groups) string {
	t.Helper()
	var lines []string
	for _, group := range groups.GetGroups() {
		l := group.GetListing()
		if err := listing.Check(l); err != nil {
			t.Errorf("%s is not a valid listing: %v", l.GetName(), err)
		}
		lines = append(lines, fmt.Sprintf("%s %d<=%d<=%d has %d", l.GetName(), l.GetMinSize(), l.GetTargetSize(), l.GetMaxSize(), len(l.GetInstances())))
	}
	return strings.Join(lines, "; ")
}

func TestPoolsAreSplitIntoEqualNodes(t *testing.T) {
	const eks, gke, aks = "eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool"
	bare := node("f", aks, "aks")
	bare.ProviderId = ""
	groups, warning := Groups([]*pb.Node{
		node("a", eks, "eks", instanceTypeLabel, "m5"), node("b", eks, "eks", instanceTypeLabel, "c5"),
		node("c", gke, "gke", keys.Zone, "z1"), node("d", gke, "gke", keys.Zone, "z2"), node("e", gke, "gke", keys.Zone, "z2"),
		bare, node("control-plane"),
	}, nil, nil)
	want := "aks 0<=1<=1000 has 1; eks@c5 0<=1<=1000 has 1; eks@m5 0<=1<=1000 has 1; gke@z1 0<=1<=1000 has 1; gke@z2 0<=2<=1000 has 2"
	if got := summary(t, groups); got != want || !strings.Contains(warning, "assuming sizes from 0 to 1000 and no prices") {
		t.Errorf("got %s\nwant %s\nwarning: %s", got, want, warning)
	}
}

func TestTemplateIsWhatMembersShare(t *testing.T) {
	const accelerator = "cloud.google.com/gke-accelerator"
	installing, ready := node("a", "agentpool", "gpu", accelerator, "t4", "only", "a"), node("b", "agentpool", "gpu", accelerator, "t4")
	ready.Allocatable.Other = map[string]int64{"nvidia.com/gpu": 2}
	ready.Taints = []*providerv1.Taint{{Key: "gpu", Effect: "NoSchedule"}, {Key: keys.DeletionCandidateTaint, Effect: "PreferNoSchedule"}}
	installing.Taints = append([]*providerv1.Taint{{Key: "repair", Effect: "NoSchedule"}}, ready.Taints...)
	groups, _ := Groups([]*pb.Node{installing, ready}, nil, nil)
	group := groups.GetGroups()[0]
	template := group.GetListing().GetTemplate()
	if !maps.Equal(template.GetLabels(), map[string]string{"agentpool": "gpu", accelerator: "t4"}) || group.GetProvider().GetGpuLabel() != accelerator ||
		template.GetAllocatable()["nvidia.com/gpu"] != "2" || len(template.GetTaints()) != 1 || template.GetTaints()[0].GetKey() != "gpu" {
		t.Errorf("got %v", group)
	}
}

func TestARunningPlimsollKnowsBetterThanLabels(t *testing.T) {
	member := node("a", "agentpool", "pool")
	stored := &pb.Ledger{Groups: []*pb.GroupRecord{
		{Name: "asg", Members: []uint64{ledger.Hash(member.GetProviderId())}},
		{Name: "idle", Learned: &pb.NodeTemplate{Allocatable: member.GetAllocatable(), Capacity: member.GetCapacity()}},
		{Name: "never-seen"},
	}}
	status := &pb.Status{Groups: []*pb.GroupStatus{{Name: "asg", MinSize: 1, TargetSize: 3, MaxSize: 5, PricePerHour: new(0.2)}, {Name: "idle", MaxSize: 2}}}
	groups, warning := Groups([]*pb.Node{member, node("unmanaged", "agentpool", "pool")}, stored, status)
	if got := summary(t, groups); got != "asg 1<=3<=5 has 1; idle 0<=0<=2 has 0" || strings.Contains(warning, "assuming") ||
		groups.GetGroups()[0].GetListing().GetPricePerHour() != 0.2 {
		t.Errorf("got %s; warning: %s", got, warning)
	}
}

func TestNoPools(t *testing.T) {
	if groups, warning := Groups([]*pb.Node{node("a")}, nil, nil); len(groups.GetGroups()) > 0 || !strings.Contains(warning, "no groups to scale") {
		t.Errorf("got %v; warning: %s", groups, warning)
	}
}
