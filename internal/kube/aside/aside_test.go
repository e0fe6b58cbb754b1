package aside

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

func table[V any](count int, value V) map[string]V {
	all := map[string]V{}
	for i := range count {
		all[fmt.Sprint("k", i)] = value
	}
	return all
}

func many[T any](count int, item T) []T { return slices.Repeat([]T{item}, count) }

func selector(requirements int) *pb.LabelSelector {
	return &pb.LabelSelector{Requirements: many(requirements, &pb.Requirement{Key: "k", Operator: "Exists"})}
}

func nodes(values int) *pb.NodeSelector {
	return &pb.NodeSelector{Terms: []*pb.NodeSelectorTerm{{Labels: []*pb.Requirement{{Key: "k", Operator: "In", Values: many(values, "v")}}}}}
}

func podWith(c *pb.Constraints) *pb.Pod { return &pb.Pod{Spec: &pb.PodSpec{Constraints: c}} }

// The numbers are those that docs/set-aside.md states.
func TestAnObjectIsWholeUpToEachLimitAndItsStandInIsWithinAll(t *testing.T) {
	type object = deltas.Object
	for i, c := range []struct {
		limit int
		of    func(n int) object
	}{
		{1000, func(n int) object { return &pb.Pod{Labels: table(n, "")} }},
		{256, func(n int) object { return &pb.Pod{Claims: many(n, "c")} }},
		{512 << 10, func(n int) object { return &pb.Pod{Claims: []string{strings.Repeat("c", n)}} }},
		{256, func(n int) object { return &pb.Pod{LocalVolumes: many(n, "v")} }},
		{1000, func(n int) object { return &pb.Pod{EphemeralClaims: []*pb.Claim{{Selector: selector(n)}}} }},
		{32, func(n int) object {
			return &pb.Pod{Spec: &pb.PodSpec{Requests: &pb.Resources{Other: table(n, int64(1))}}}
		}},
		{0, func(n int) object { return &pb.Pod{Spec: &pb.PodSpec{Requests: &pb.Resources{Memory: int64(-n)}}} }},
		{0, func(n int) object { return &pb.Pod{DeletedUnix: int64(n) << 60} }},
		{16 << 10, func(n int) object {
			return &pb.Pod{Annotations: map[string]string{keys.DoNotDisrupt: strings.Repeat("1", n)}}
		}},
		{64 << 10, func(n int) object {
			return &pb.Pod{Annotations: map[string]string{keys.YuniKornTaskGroups: strings.Repeat(" ", n)}}
		}},
		{256, func(n int) object { return podWith(&pb.Constraints{Tolerations: many(n, &pb.Toleration{})}) }},
		{1000, func(n int) object { return podWith(&pb.Constraints{HostPorts: many(n, &pb.HostPort{})}) }},
		{64, func(n int) object { return podWith(&pb.Constraints{AntiAffinity: many(n, &pb.AffinityTerm{})}) }},
		{64, func(n int) object {
			return podWith(&pb.Constraints{Preferences: &pb.Preferences{Spreads: many(n, &pb.Spread{})}})
		}},
		{10_000, func(n int) object { return podWith(&pb.Constraints{NodeAffinity: nodes(n)}) }},
		{512 << 10, func(n int) object { return &pb.Pod{OwnerName: strings.Repeat("x", n)} }},
		{511, func(n int) object { return &pb.Pod{Labels: table(1, strings.Repeat("x", n<<10))} }},
		{511, func(n int) object {
			return podWith(&pb.Constraints{NodeSelector: table(1, strings.Repeat("x", n<<10))})
		}},
		{1000, func(n int) object { return &pb.Node{Labels: table(n, "")} }},
		{256, func(n int) object { return &pb.Node{Taints: many(n, &providerv1.Taint{Key: keys.ToBeDeletedTaint})} }},
		{1000, func(n int) object { return &pb.Node{Allocatable: &pb.Resources{Other: table(n, int64(1))}} }},
		{1000, func(n int) object {
			return &pb.DaemonSet{Spec: podWith(&pb.Constraints{NodeSelector: table(n, "")}).GetSpec()}
		}},
		{1000, func(n int) object { return &pb.Budget{Selector: selector(n)} }},
		{1000, func(n int) object { return &pb.Namespace{Labels: table(n, "")} }},
		{10_000, func(n int) object { return &pb.Volume{NodeAffinity: nodes(n)} }},
		{1000, func(n int) object { return &pb.Claim{Selector: selector(n)} }},
		{10_000, func(n int) object { return &pb.StorageClass{AllowedTopologies: nodes(n)} }},
		{1000, func(n int) object { return &pb.CsiNode{VolumeLimits: table(n, int32(1))} }},
		{1000, func(n int) object { return &pb.StorageCapacity{NodeTopology: selector(n)} }},
		{256, func(n int) object { return &pb.RuntimeClass{Tolerations: many(n, &pb.Toleration{})} }},
		{1, func(n int) object { return &pb.ConfigMap{Data: table(1, strings.Repeat("#", n<<20))} }},
	} {
		if whole := c.of(c.limit); Screen(whole) != whole {
			t.Errorf("case %d is set aside at its limit: %s", i, Detail(Screen(whole)))
		}
		past := c.of(c.limit + 1)
		standIn := Screen(past)
		if Detail(standIn) == "" || Screen(standIn) != standIn {
			t.Errorf("case %d: the stand-in says %q, and has the fault %q", i, Detail(standIn), faultOf(standIn))
		}
		if !proto.Equal(past, c.of(c.limit+1)) {
			t.Errorf("case %d was changed", i)
		}
	}
}

func TestAPodsStandInKeepsWhatItTakesFromOthers(t *testing.T) {
	pod := podWith(&pb.Constraints{NodeAffinity: nodes(10_001), HostPorts: []*pb.HostPort{{Port: 80}}, AntiAffinity: []*pb.AffinityTerm{{TopologyKey: keys.Zone}}})
	pod.NodeName, pod.Labels, pod.Claims, pod.Spec.Requests = "a", table(2, "v"), []string{"data"}, &pb.Resources{MilliCpu: 500}
	got := Screen(pod)

	want := proto.CloneOf(pod)
	want.Spec.Constraints.NodeAffinity, want.Spec.Constraints.Unmodelled = nil, []string{unreadRule}
	want.Annotations, want.SetAside = map[string]string{keys.SafeToEvict: "false"}, got.GetSetAside()
	if !proto.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestMendedTextCanBeEncoded(t *testing.T) {
	with := func(text string) *pb.Pod {
		return &pb.Pod{OwnerName: text, Claims: []string{text}, Labels: map[string]string{text: text}, EphemeralClaims: []*pb.Claim{{Name: text}}}
	}
	given := with("a\xff")
	if got := MendText(given); !proto.Equal(got, with("a\ufffd")) || !proto.Equal(given, with("a\xff")) {
		t.Errorf("%v became %v", given, got)
	}
}
