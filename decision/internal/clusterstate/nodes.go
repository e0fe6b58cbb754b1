package clusterstate

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// NodeState is what a node is good for.
type NodeState uint8

// The states. A starting node is not usable yet but is expected to be.
const (
	Ready NodeState = iota
	Starting
	Unready
	Suspended
	Removing
)

// Node is a registered node.
type Node struct {
	*index.Host
	// Group is nil when no group owns the node. Instance is also nil when its group is unavailable.
	Group    *Group
	Instance *providerv1.Instance
	State    NodeState
	// Trouble says why it is starting or unready.
	Trouble string
	Removal *pb.Removal
	// Taints are those that it will have once the agent has carried out the ledger.
	Taints []*providerv1.Taint
}

func (f *State) addNodes() {
	hosts := f.Index.Hosts()
	nodes := make([]Node, len(hosts))
	f.Nodes = make([]*Node, len(hosts))
	byProviderID := make(map[string]*Node, len(hosts))
	for rank, host := range hosts {
		nodes[rank] = Node{Host: host, Taints: host.Node.GetTaints()}
		f.Nodes[rank] = &nodes[rank]
		id := host.Node.GetProviderId()
		if twin := byProviderID[id]; id != "" && (twin == nil || twin.Node.GetCreatedUnix() < host.Node.GetCreatedUnix()) {
			byProviderID[id] = &nodes[rank]
		}
	}
	for _, g := range f.Groups {
		for _, instance := range g.Listing.GetInstances() {
			switch node := byProviderID[instance.GetProviderId()]; {
			case node == nil && live(instance):
				g.unregistered = append(g.unregistered, instance)
			case node != nil && node.Group != nil:
				g.Unavailable = "node " + node.Name + " is listed twice"
				node.Group.Unavailable = g.Unavailable
				f.Warn("groups %s and %s are held back: %s", node.Group.Name, g.Name, g.Unavailable)
			case node != nil:
				node.Group, node.Instance = g, instance
			}
		}
	}
	for _, node := range f.Nodes {
		if g := f.formerGroup(node); g != nil && g.Unavailable != "" {
			node.Group = g
		}
		if node.Group != nil {
			node.Group.Nodes = append(node.Group.Nodes, node)
		}
	}
}

func live(instance *providerv1.Instance) bool {
	return instance != nil && instance.GetState() != providerv1.InstanceState_INSTANCE_STATE_DELETING
}

// formerGroup returns the group that once listed a node which none lists now.
func (f *State) formerGroup(node *Node) *Group {
	if node.Group != nil || node.Node.GetProviderId() == "" {
		return nil
	}
	for _, g := range f.Groups {
		if g.wasMember(node.ProviderIDHash) {
			return g
		}
	}
	return nil
}

func (g *Group) wasMember(providerID uint64) bool {
	_, found := slices.BinarySearch(g.Record.GetMembers(), providerID)
	return found
}

// Taint returns the node's taint with the key, or nil.
func (n *Node) Taint(key string) *providerv1.Taint {
	for _, taint := range n.Taints {
		if taint.GetKey() == key {
			return taint
		}
	}
	return nil
}

func without(taints []*providerv1.Taint, drop func(key string) bool) []*providerv1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), func(t *providerv1.Taint) bool { return drop(t.GetKey()) })
}

func (f *State) assess(node *Node) {
	// With a stored ledger the hard taint is Plimsoll's own, and the agent lifts any that no
	// removal accounts for. Otherwise it is a sign that somebody else is draining the node.
	if node.Taint(keys.ToBeDeletedTaint) != nil && node.Removal == nil && node.Group != nil && !node.Group.DryRun && f.Live() {
		node.Taints = without(node.Taints, func(key string) bool { return key == keys.ToBeDeletedTaint })
	}
	since := node.Node.GetCreatedUnix()
	switch startup := slices.IndexFunc(node.Taints, func(t *providerv1.Taint) bool { return f.startupTaint(t.GetKey()) }); {
	case node.Removal != nil, node.Node.GetDeleting(), node.Instance != nil && !live(node.Instance),
		node.Taint(keys.ToBeDeletedTaint) != nil, node.Taint(karpenterDisrupted) != nil:
		node.State = Removing
		return
	case node.Node.GetSuspended():
		node.State = Suspended
		return
	case !node.Node.GetReady():
		node.Trouble = "it is not Ready"
	case startup >= 0:
		node.Trouble = "it has the taint " + node.Taints[startup].GetKey()
	case node.LacksGPUs():
		node.Trouble = "it shows none of the GPUs that its group promises"
		since = max(since, node.Node.GetReadyChangedUnix())
	default:
		node.State = Ready
		return
	}
	if node.State = Starting; f.Reached(time.Unix(since, 0).Add(f.Settings.MaxNodeStartupTime)) {
		node.State = Unready
	}
}

// LacksGPUs reports whether the node shows nothing of the GPUs that its group promises. A device
// of the same vendor will do, since partitioned GPUs go by other names.
func (n *Node) LacksGPUs() bool {
	if n.Group == nil || n.Group.GPUResource == "" {
		return false
	}
	vendor, _, _ := strings.Cut(n.Group.GPUResource, "/")
	for name, amount := range n.Node.GetAllocatable().GetOther() {
		if amount > 0 && strings.HasPrefix(name, vendor) {
			return false
		}
	}
	return true
}

// promised adds to a node's resources the devices that its template has and it does not show.
func promised(shown, template *pb.Resources) *pb.Resources {
	whole := proto.CloneOf(template)
	if shown.GetMilliCpu() > 0 {
		whole.MilliCpu, whole.Memory, whole.Pods = shown.GetMilliCpu(), shown.GetMemory(), shown.GetPods()
	}
	other := map[string]int64{}
	maps.Copy(other, whole.GetOther())
	for name, amount := range shown.GetOther() {
		if amount > 0 {
			other[name] = amount
		}
	}
	whole.Other = other
	return whole
}

// Capacity is the size of the machine, with any GPUs that it does not show yet.
func (n *Node) Capacity() *pb.Resources {
	if n.Group != nil && n.Group.Template != nil && (n.State == Starting || n.LacksGPUs()) {
		return promised(n.Node.GetCapacity(), n.Group.Template.GetCapacity())
	}
	return n.Node.GetCapacity()
}

// GPUs returns the resource that counts the node's GPUs and their type. Both are empty without any.
func (f *State) GPUs(node *Node) (resource, gpuType string) {
	if node.Group != nil {
		resource = node.Group.GPUResource
	}
	if resource == "" {
		resource = knownGPU(node.Node.GetCapacity())
	}
	for _, label := range f.gpuLabels {
		if value := node.Node.GetLabels()[label]; value != "" && resource != "" {
			return resource, value
		}
	}
	return resource, ""
}

func knownGPU(resources *pb.Resources) string {
	if len(resources.GetOther()) > 0 {
		for _, name := range keys.GPUResources() {
			if resources.GetOther()[name] > 0 {
				return name
			}
		}
	}
	return ""
}

// taintChangePatience is how long the agent is given to show a taint change before it is forgotten.
const taintChangePatience = 5 * time.Minute

func (f *State) settleTaintChanges() {
	f.Ledger.TaintChanges = slices.DeleteFunc(f.Ledger.TaintChanges, func(change *pb.TaintChange) bool {
		node := f.Node(change.GetNode())
		if node == nil || node.Node.GetUid() != change.GetNodeUid() || (node.Taint(keys.EscalatorTaint) != nil) == change.GetAdd() ||
			!f.Within(taintChangePatience, change.GetTime()) {
			return true
		}
		node.apply(change)
		return false
	})
}

// ChangeTaint gives a managed node the utilisation policy's taint with the effect or, with no
// effect, takes it away.
func (f *State) ChangeTaint(node *Node, effect string) {
	change := &pb.TaintChange{Node: node.Name, NodeUid: node.Node.GetUid(), Add: effect != "", Effect: effect, Time: f.Stamp()}
	node.apply(change)
	if !node.Group.DryRun {
		f.Ledger.TaintChanges = append(slices.DeleteFunc(f.Ledger.TaintChanges, func(c *pb.TaintChange) bool { return c.GetNode() == node.Name }), change)
	}
}

func (n *Node) apply(change *pb.TaintChange) {
	n.Taints = without(n.Taints, func(key string) bool { return key == keys.EscalatorTaint })
	if change.GetAdd() {
		n.Taints = append(n.Taints, PolicyTaint(change.GetEffect(), change.GetTime().AsTime()))
	}
}

// PolicyTaint is the utilisation policy's taint, which holds the time at which it was set.
func PolicyTaint(effect string, since time.Time) *providerv1.Taint {
	return &providerv1.Taint{Key: keys.EscalatorTaint, Value: strconv.FormatInt(since.Unix(), 10), Effect: effect}
}
