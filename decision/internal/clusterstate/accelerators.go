package clusterstate

import (
	"cmp"
	"strings"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Accelerators are the GPUs of a node, or of a group's nodes. The zero value is none.
type Accelerators struct {
	// Resource counts them, and Type is the value of the provider's GPU label.
	Resource, Type string
}

// Any reports whether there are any.
func (a Accelerators) Any() bool { return a.Resource != "" }

// In returns how many of them are among the resources.
func (a Accelerators) In(resources *pb.Resources) int64 {
	if !a.Any() {
		return 0 // Most nodes have none, and are spared a look-up in each round.
	}
	return resources.GetOther()[a.Resource]
}

// LacksAccelerators reports whether the node shows nothing of those that its group promises. A
// device of the same vendor will do, since partitioned GPUs go by other names.
func (n *Node) LacksAccelerators() bool {
	if n.Group == nil || !n.Group.Accelerators.Any() {
		return false
	}
	vendor, _, _ := strings.Cut(n.Group.Accelerators.Resource, "/")
	for name, amount := range n.Node.GetAllocatable().GetOther() {
		if amount > 0 && strings.HasPrefix(name, vendor) {
			return false
		}
	}
	return true
}

func (s *State) acceleratorsOf(node *Node) Accelerators {
	resource := knownGPU(node.Node.GetCapacity())
	if node.Group != nil {
		resource = cmp.Or(node.Group.Accelerators.Resource, resource)
	}
	if resource == "" {
		return Accelerators{}
	}
	for _, label := range s.gpuLabels {
		if value := node.Node.GetLabels()[label]; value != "" {
			return Accelerators{resource, value}
		}
	}
	return Accelerators{Resource: resource}
}

func (g *Group) acceleratorsOf(t *pb.NodeTemplate) Accelerators {
	label := g.Provider.GetGpuLabel()
	resource := cmp.Or(g.Listing.GetTemplate().GetGpuResource(), knownGPU(t.GetAllocatable()), knownGPU(g.Described.GetAllocatable()))
	if resource == "" && g.Described.GetLabels()[label] != "" {
		resource = onlyDevice(g.Described.GetAllocatable())
	}
	if resource == "" {
		return Accelerators{}
	}
	return Accelerators{resource, cmp.Or(t.GetLabels()[label], g.Described.GetLabels()[label])}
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

// onlyDevice returns the one extended resource among these, or nothing if there are more or none.
func onlyDevice(resources *pb.Resources) (device string) {
	for name, amount := range resources.GetOther() {
		if amount > 0 && strings.Contains(name, "/") {
			if device != "" {
				return ""
			}
			device = name
		}
	}
	return device
}
