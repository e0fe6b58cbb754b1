// Package limits keeps the cluster's totals of nodes, cores, memory and GPUs between their bounds.
package limits

import (
	"fmt"
	"math"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// The totals that every cluster has. One for each GPU limit follows.
const (
	nodes = iota
	cores
	memory
	purchase
	firstGPU
)

const (
	milli = 1000
	gib   = 1 << 30
)

// Share is what one node adds to each total.
type Share []int64

// Totals are the cluster's totals with their bounds. Every node counts, managed or not.
type Totals struct {
	state  *clusterstate.State
	bounds []bound
}

type bound struct {
	flag     string
	min, max int64
	// most counts all that exists or might, for the ceiling. least counts only what is there and
	// staying, for the floor.
	most, least int64
}

// Of adds up a fleet.
func Of(f *clusterstate.State) *Totals {
	s := f.Settings
	t := &Totals{state: f, bounds: []bound{
		nodes:    {flag: fmt.Sprintf("--max-nodes-total=%d", s.MaxNodesTotal), max: orUnlimited(s.MaxNodesTotal)},
		cores:    scaled("--cores-total=", s.CoresTotal.Min, s.CoresTotal.Max, milli),
		memory:   scaled("--memory-total=", s.MemoryTotal.Min, s.MemoryTotal.Max, gib),
		purchase: {flag: fmt.Sprintf("--max-nodes-per-scaleup=%d", s.MaxNodesPerScaleUp), max: orUnlimited(s.MaxNodesPerScaleUp)},
	}}
	for _, limit := range s.GPUTotal {
		t.bounds = append(t.bounds, scaled("--gpu-total="+limit.Type+":", limit.Min, limit.Max, 1))
	}
	for _, node := range f.Nodes {
		if node.Removal.GetPhase() == pb.RemovalPhase_REMOVAL_PHASE_GONE {
			continue
		}
		for i, amount := range t.OfNode(node) {
			t.bounds[i].most += amount
			if node.State != clusterstate.Removing {
				t.bounds[i].least += amount
			}
		}
	}
	for _, g := range f.Groups {
		t.Add(t.OfGroup(g), g.Upcoming+g.LongUnregistered)
	}
	t.bounds[purchase].most = 0
	for i, limit := range s.GPUTotal {
		if !slices.ContainsFunc(f.Groups, func(g *clusterstate.Group) bool { return t.OfGroup(g)[firstGPU+i] > 0 }) {
			f.Warn("--gpu-total names %s, which is neither the GPU type nor a resource of any group", limit.Type)
		}
	}
	return t
}

func orUnlimited(limit int) int64 {
	if limit == 0 {
		return math.MaxInt64
	}
	return int64(limit)
}

func scaled(flag string, least, most, unit int64) bound {
	return bound{flag: fmt.Sprintf("%s%d:%d", flag, least, most), min: min(least, math.MaxInt64/unit) * unit, max: min(most, math.MaxInt64/unit) * unit}
}

// OfNode returns a node's share.
func (t *Totals) OfNode(node *clusterstate.Node) Share {
	if node.Node.GetLabels()["type"] == "virtual-kubelet" {
		return t.share(nil, "", "")
	}
	resource, gpuType := t.state.GPUs(node)
	return t.share(node.Capacity(), resource, gpuType)
}

// OfGroup returns the share of a new node of the group.
func (t *Totals) OfGroup(g *clusterstate.Group) Share {
	return t.share(g.Template.GetCapacity(), g.GPUResource, g.GPUType)
}

func (t *Totals) share(capacity *pb.Resources, gpuResource, gpuType string) Share {
	share := make(Share, len(t.bounds))
	share[nodes], share[purchase] = 1, 1
	share[cores], share[memory] = index.Clamp(capacity.GetMilliCpu()), index.Clamp(capacity.GetMemory())
	for i, limit := range t.state.Settings.GPUTotal {
		if limit.Type == gpuType {
			share[firstGPU+i] = index.Clamp(capacity.GetOther()[gpuResource])
		} else {
			share[firstGPU+i] = index.Clamp(capacity.GetOther()[limit.Type])
		}
	}
	return share
}

// Headroom returns how much each total may still grow.
func (t *Totals) Headroom() []int64 {
	room := make([]int64, len(t.bounds))
	for i, b := range t.bounds {
		room[i] = max(b.max-b.most, 0)
	}
	return room
}

// Ceiling returns the flag that forbids one more such node, or nothing.
func (t *Totals) Ceiling(share Share) string {
	for i, b := range t.bounds {
		if share[i] > 0 && share[i] > b.max-b.most {
			return b.flag
		}
	}
	return ""
}

// Scarce returns the place in a share of a total that forbids one more such node in later rounds
// too, or -1.
func (t *Totals) Scarce(share Share) int {
	for i, b := range t.bounds {
		if i != purchase && share[i] > 0 && share[i] > b.max-b.most {
			return i
		}
	}
	return -1
}

// Add counts new nodes or, with a negative count, takes them back.
func (t *Totals) Add(share Share, count int) {
	for i := range t.bounds {
		t.bounds[i].most += share[i] * int64(count)
	}
}

// Floor returns the flag that forbids the removal of such a node, or nothing.
func (t *Totals) Floor(share Share) string {
	for i, b := range t.bounds {
		if share[i] > 0 && b.least-share[i] < b.min {
			return b.flag
		}
	}
	return ""
}

// Remove counts nodes as going or, with a negative count, as staying after all.
func (t *Totals) Remove(share Share, count int) {
	for i := range t.bounds {
		t.bounds[i].least -= share[i] * int64(count)
	}
}

// Report fills in the status's limits.
func (t *Totals) Report(status *pb.Status) {
	limit := func(b bound, unit float64) *pb.Limit {
		return &pb.Limit{Current: float64(b.most) / unit, Min: float64(b.min) / unit, Max: float64(b.max) / unit}
	}
	status.Cores, status.Memory = limit(t.bounds[cores], milli), limit(t.bounds[memory], 1)
	status.MaxNodes = int32(min(t.state.Settings.MaxNodesTotal, math.MaxInt32))
}
