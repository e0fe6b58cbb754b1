package decision_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/sim/cloud"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

const (
	gib = 1 << 30
	gpu = "nvidia.com/gpu"
)

// fataler is what testing.T and rapid.T share.
type fataler interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

// world plays the cluster, the provider, the agent and the clock around Decide, one step at a time.
type world struct {
	t        fataler
	settings settings.Settings
	now      time.Time
	cluster  *decision.Cluster
	groups   *pb.Groups
	ledger   *pb.Ledger
	plan     *pb.Plan
	nodes    map[string]*pb.Node
	pods     map[string]*pb.Pod
	serial   int
}

func newWorld(t fataler) *world {
	return &world{
		t: t, settings: settings.Default(), now: time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC), cluster: decision.NewCluster(),
		groups: new(pb.Groups), ledger: &pb.Ledger{Id: "test"}, nodes: map[string]*pb.Node{}, pods: map[string]*pb.Pod{},
	}
}

// eager takes away the waits before a removal.
func (w *world) eager() *world {
	w.settings.ScaleDownUnneededTime, w.settings.ScaleDownDelayAfterAdd, w.settings.MaxDrainParallelism = 0, 0, 10
	return w
}

// group adds a group whose nodes have 4 GiB a core.
func (w *world) group(name string, cores int, price float64) *providerv1.Group {
	listing := &providerv1.Group{Name: name, MaxSize: 100, PricePerHour: &price, Template: &providerv1.Template{
		Allocatable: map[string]string{"cpu": fmt.Sprint(cores), "memory": fmt.Sprintf("%dGi", 4*cores)}, Labels: map[string]string{},
	}}
	w.groups.Groups = append(w.groups.Groups, &pb.Group{Listing: listing, Provider: &providerv1.GetInfoResponse{
		GpuLabel: "accelerator", Capabilities: &providerv1.Capabilities{CancelGrowth: true},
	}})
	return listing
}

func (w *world) find(name string) *pb.Group {
	return w.groups.Groups[slices.IndexFunc(w.groups.Groups, func(g *pb.Group) bool { return g.GetListing().GetName() == name })]
}

func (w *world) apply(delta *pb.Delta) {
	w.t.Helper()
	must(w.t, w.cluster.Apply(proto.CloneOf(delta)))
}

func (w *world) putNode(node *pb.Node) {
	w.nodes[node.GetName()] = node
	w.apply(&pb.Delta{Nodes: []*pb.Node{node}})
}

func (w *world) putPod(pod *pb.Pod) {
	w.pods[pod.GetName()] = pod
	w.apply(&pb.Delta{Pods: []*pb.Pod{pod}})
}

func (w *world) dropNode(name string) {
	delete(w.nodes, name)
	w.apply(&pb.Delta{Removals: []*pb.ObjectKey{{Kind: pb.Kind_KIND_NODE, Name: name}}})
}

func (w *world) dropPod(name string) {
	delete(w.pods, name)
	w.apply(&pb.Delta{Removals: []*pb.ObjectKey{{Kind: pb.Kind_KIND_POD, Namespace: "default", Name: name}}})
}

// launch fills one of the group's slots with an instance.
func (w *world) launch(g *providerv1.Group) *providerv1.Instance {
	w.serial++
	instance := cloud.Launch(g, fmt.Sprintf("%s-%d", g.GetName(), w.serial))
	instance.State = providerv1.InstanceState_INSTANCE_STATE_RUNNING
	return instance
}

func (w *world) register(g *providerv1.Group, instance *providerv1.Instance, at time.Time, edits ...func(*pb.Node)) *pb.Node {
	var cores int64
	_, err := fmt.Sscan(g.GetTemplate().GetAllocatable()["cpu"], &cores)
	must(w.t, err)
	size := &pb.Resources{MilliCpu: cores * 1000, Memory: cores * 4 * gib, Pods: 110}
	node := &pb.Node{
		Name: instance.GetName(), Uid: instance.GetName(), ProviderId: instance.GetProviderId(), Labels: maps.Clone(g.GetTemplate().GetLabels()),
		Allocatable: size, Capacity: proto.CloneOf(size), Ready: true, CreatedUnix: at.Unix(), ReadyChangedUnix: at.Unix(),
	}
	node.Labels[keys.Hostname] = node.GetName()
	for _, edit := range edits {
		edit(node)
	}
	w.putNode(node)
	return node
}

// node adds a day-old member to the group.
func (w *world) node(g *providerv1.Group, edits ...func(*pb.Node)) *pb.Node {
	g.TargetSize++
	return w.register(g, w.launch(g), w.now.Add(-24*time.Hour), edits...)
}

// boot turns every unfilled slot into a Ready node.
func (w *world) boot(edits ...func(*pb.Node)) {
	for _, g := range w.groups.GetGroups() {
		for listing := g.GetListing(); cloud.Unfilled(listing) > 0; {
			w.register(listing, w.launch(listing), w.now, edits...)
		}
	}
}

// pod adds a replica on the node or, with none, an unschedulable one.
func (w *world) pod(app string, milli int64, on *pb.Node, edits ...func(*pb.Pod)) *pb.Pod {
	w.serial++
	pod := &pb.Pod{
		Namespace: "default", Name: fmt.Sprintf("%s-%d", app, w.serial), Labels: map[string]string{"app": app}, OwnerKind: "ReplicaSet", OwnerName: app,
		Spec: &pb.PodSpec{Requests: &pb.Resources{MilliCpu: milli, Memory: 1 << 20}}, CreatedUnix: w.now.Unix(),
	}
	bind(pod, on.GetName())
	for _, edit := range edits {
		edit(pod)
	}
	w.putPod(pod)
	return pod
}

func (w *world) pending(app string, replicas int, milli int64, edits ...func(*pb.Pod)) {
	for range replicas {
		w.pod(app, milli, nil, edits...)
	}
}

func bind(pod *pb.Pod, node string) {
	pod.NodeName, pod.Unschedulable, pod.Ready, pod.Phase = node, node == "", node != "", pb.PodPhase_POD_PHASE_RUNNING
	if node == "" {
		pod.Phase = pb.PodPhase_POD_PHASE_PENDING
	}
}

func constrained(constraints *pb.Constraints) func(*pb.Pod) {
	return func(pod *pb.Pod) { pod.Spec.Constraints = constraints }
}

func ofApp(app string) *pb.LabelSelector {
	return &pb.LabelSelector{Requirements: []*pb.Requirement{{Key: "app", Operator: "In", Values: []string{app}}}}
}

// decide runs a round and commits its ledger.
func (w *world) decide() *pb.Plan {
	w.t.Helper()
	before := proto.CloneOf(w.ledger)
	plan, next, err := decision.Decide(w.cluster, proto.CloneOf(w.groups), w.settings, w.ledger, w.now)
	must(w.t, err)
	if !proto.Equal(before, w.ledger) {
		w.t.Fatal("Decide changed the ledger that it was given")
	}
	if !proto.Equal(next, before) {
		next.Revision++
	}
	w.plan, w.ledger = plan, next
	return plan
}

func (w *world) after(wait time.Duration) *pb.Plan {
	w.t.Helper()
	w.now = w.now.Add(wait)
	return w.decide()
}

func (w *world) record(group string) *pb.GroupRecord {
	for _, record := range w.ledger.GetGroups() {
		if record.GetName() == group {
			return record
		}
	}
	return nil
}

// obey has the provider carry out the ledger's calls.
func (w *world) obey() {
	for _, record := range w.ledger.GetGroups() {
		call := record.GetCall()
		if call == nil || call.GetRefused() {
			continue
		}
		g := w.find(record.GetName()).GetListing()
		if refusal := cloud.Carry(g, call); refusal != nil {
			w.t.Fatalf("the provider refuses %v: %v", call, refusal)
		}
		cloud.Sweep(g)
	}
}

// drain has the agent carry out the ledger's removals. Evicted pods come back as pending ones.
func (w *world) drain() {
	for _, removal := range w.ledger.GetRemovals() {
		switch removal.GetPhase() {
		case pb.RemovalPhase_REMOVAL_PHASE_DRAINING:
			for _, pod := range w.podsOn(removal.GetNode()) {
				bind(pod, "")
				w.putPod(pod)
			}
			removal.Phase = pb.RemovalPhase_REMOVAL_PHASE_DRAINED
		case pb.RemovalPhase_REMOVAL_PHASE_GONE:
			w.dropNode(removal.GetNode())
		}
	}
}

func (w *world) podsOn(node string) []*pb.Pod {
	var pods []*pb.Pod
	for _, name := range slices.Sorted(maps.Keys(w.pods)) {
		if w.pods[name].GetNodeName() == node {
			pods = append(pods, w.pods[name])
		}
	}
	return pods
}

// growth is what the last plan adds, by group.
func (w *world) growth() map[string]int {
	growth := map[string]int{}
	for _, up := range w.plan.GetScaleUps() {
		growth[up.GetGroup()] += int(up.GetTo() - up.GetFrom())
	}
	return growth
}

func (w *world) wantGrowth(want map[string]int) {
	w.t.Helper()
	if got := w.growth(); !maps.Equal(got, want) {
		w.t.Fatalf("growth is %v, want %v; unhelped: %v", got, want, w.plan.GetStatus().GetUnhelpedPods())
	}
}

func (w *world) wantUnhelped(reason string, count int32) {
	w.t.Helper()
	if got := w.plan.GetStatus().GetUnhelpedPods(); got[reason] != count {
		w.t.Fatalf("unhelped pods are %v, want %d as %s", got, count, reason)
	}
}

func (w *world) wantRemoved(nodes ...*pb.Node) {
	w.t.Helper()
	var got, want []string
	for _, down := range w.plan.GetScaleDowns() {
		got = append(got, down.GetNode())
	}
	for _, node := range nodes {
		want = append(want, node.GetName())
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.t.Fatalf("removed %v, want %v; kept: %v", got, want, w.plan.GetKeptNodes())
	}
}

func (w *world) wantKept(node *pb.Node, reason string) string {
	w.t.Helper()
	for _, kept := range w.plan.GetKeptNodes() {
		if kept.GetNode() == node.GetName() && kept.GetReason() == reason {
			return kept.GetDetail()
		}
	}
	w.t.Fatalf("want %s kept as %s; kept: %v", node.GetName(), reason, w.plan.GetKeptNodes())
	return ""
}

func (w *world) wantCall(group string, kind pb.CallKind) *pb.Call {
	w.t.Helper()
	call := w.record(group).GetCall()
	if call.GetKind() != kind {
		w.t.Fatalf("the call for %s is %v, want %v", group, call, kind)
	}
	return call
}

func (w *world) wantEvent(kind pb.EventKind) {
	w.t.Helper()
	if !slices.ContainsFunc(w.plan.GetEvents(), func(e *pb.Event) bool { return e.GetKind() == kind }) {
		w.t.Fatalf("events are %v, want a %v", w.plan.GetEvents(), kind)
	}
}

const (
	noCall     = pb.CallKind_CALL_KIND_UNSPECIFIED
	growCall   = pb.CallKind_CALL_KIND_GROW
	cancelCall = pb.CallKind_CALL_KIND_CANCEL_GROWTH
	deleteCall = pb.CallKind_CALL_KIND_DELETE_INSTANCES
)
