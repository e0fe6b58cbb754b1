// Package capacity says what storage a node has for new volumes, from the CSIStorageCapacity objects
// of the drivers that publish them.
package capacity

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/selector"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Classes are, by name, the storage classes whose capacity the scheduler looks at.
type Classes map[string]*Class

// Class is one storage class's capacity.
type Class struct {
	name string
	// local is storage of one node, shared that of many, and promised that of nodes yet to be made.
	local            byNode[*pb.StorageCapacity]
	shared, promised []*pb.StorageCapacity
	// volumes are those that take up local storage.
	volumes byNode[*pb.Volume]
}

// Of sorts out the cluster's objects. With either kind unwatched, no class is limited.
func Of(ix *index.Index) Classes {
	if !ix.Watched(pb.Kind_KIND_CSI_DRIVER) || !ix.Watched(pb.Kind_KIND_STORAGE_CAPACITY) {
		return nil
	}
	classes, drivers := Classes{}, index.ClusterScoped[*pb.CsiDriver](ix)
	for name, class := range ix.StorageClasses {
		if class.GetWaitForFirstConsumer() && drivers[class.GetProvisioner()].GetStorageCapacity() {
			classes[name] = &Class{name: name}
		}
	}
	if len(classes) == 0 {
		return nil
	}
	objects := index.Namespaced[*pb.StorageCapacity](ix)
	for _, key := range slices.SortedFunc(maps.Keys(objects), index.Key.Compare) {
		if class := classes[objects[key].GetStorageClass()]; class != nil {
			class.add(ix, objects[key])
		}
	}
	for _, volume := range ix.PVs {
		class, terms := classes[volume.GetStorageClass()], volume.GetNodeAffinity().GetTerms()
		if class != nil && len(terms) == 1 {
			class.volumes.add(ix, terms[0].GetLabels(), volume)
		}
	}
	return classes
}

func (c *Class) add(ix *index.Index, object *pb.StorageCapacity) {
	topology := object.GetNodeTopology().GetRequirements()
	ofTemplates := func(r *pb.Requirement) bool {
		return r.GetKey() == keys.TemplateNode && (r.GetOperator() == "In" || r.GetOperator() == "Exists")
	}
	switch {
	case object.GetNodeTopology() == nil: // No node can reach it.
	case slices.ContainsFunc(topology, ofTemplates):
		c.promised = append(c.promised, object)
	case !c.local.add(ix, topology, object):
		c.shared = append(c.shared, object)
	}
}

// Local returns the storage that is a registered node's own.
func (c *Class) Local(labels map[string]string) []*pb.StorageCapacity {
	return reachable(c.local.of(labels), labels)
}

// Shared returns the storage that a node has in common with others, such as a zone's.
func (c *Class) Shared(labels map[string]string) []*pb.StorageCapacity {
	return reachable(c.shared, labels)
}

// Promised returns the storage that its driver says each new node with the labels will have.
func (c *Class) Promised(labels map[string]string) []*pb.StorageCapacity {
	if len(c.promised) == 0 {
		return nil
	}
	marked := map[string]string{keys.TemplateNode: "true"}
	maps.Copy(marked, labels)
	return reachable(c.promised, marked)
}

// OnlyLocal reports whether nothing but a node itself can show what storage it has.
func (c *Class) OnlyLocal() bool { return len(c.shared)+len(c.promised) == 0 }

// WhenNew returns a node's own storage as it was before any volume was made there, or nil if the
// node shows none.
func (c *Class) WhenNew(labels map[string]string) *pb.StorageCapacity {
	local := c.Local(labels)
	if len(local) == 0 {
		return nil
	}
	var used, largest int64
	for _, volume := range c.volumes.of(labels) {
		size := index.Clamp(volume.GetCapacity())
		used, largest = used+size, max(largest, size)
	}
	now := slices.MaxFunc(local, BySize)
	free := Largest(now)
	if now.Capacity != nil {
		free = index.Clamp(now.GetCapacity())
	}
	fresh := &pb.StorageCapacity{StorageClass: c.name, Capacity: new(free + used)}
	// A maximum that equals the free space only follows it. Any other is the driver's own limit.
	if limit := Largest(now); limit != free {
		fresh.MaximumVolumeSize = new(min(max(limit, largest), free+used))
	}
	return fresh
}

// Largest is the size of the largest volume that the scheduler would put there.
func Largest(storage *pb.StorageCapacity) int64 {
	if storage.MaximumVolumeSize != nil {
		return index.Clamp(storage.GetMaximumVolumeSize())
	}
	return index.Clamp(storage.GetCapacity())
}

// BySize orders storage by its largest volume, and then by its capacity.
func BySize(a, b *pb.StorageCapacity) int {
	return cmp.Or(cmp.Compare(Largest(a), Largest(b)), cmp.Compare(a.GetCapacity(), b.GetCapacity()))
}

func reachable(all []*pb.StorageCapacity, labels map[string]string) (found []*pb.StorageCapacity) {
	for _, storage := range all {
		if selector.Matches(storage.GetNodeTopology(), labels) {
			found = append(found, storage)
		}
	}
	return found
}

// byNode files things under the label that ties each to one node.
type byNode[T any] struct {
	keys  []string // sorted
	filed map[[2]string][]T
}

// add reports false, and files nothing, if no requirement singles out a node.
func (b *byNode[T]) add(ix *index.Index, requirements []*pb.Requirement, thing T) bool {
	at := slices.IndexFunc(requirements, func(r *pb.Requirement) bool { return namesNode(ix, r) })
	if at < 0 {
		return false
	}
	label := [2]string{requirements[at].GetKey(), requirements[at].GetValues()[0]}
	if place, known := slices.BinarySearch(b.keys, label[0]); !known {
		b.keys = slices.Insert(b.keys, place, label[0])
	}
	if b.filed == nil {
		b.filed = map[[2]string][]T{}
	}
	b.filed[label] = append(b.filed[label], thing)
	return true
}

func (b *byNode[T]) of(labels map[string]string) (things []T) {
	for _, key := range b.keys {
		things = append(things, b.filed[[2]string{key, labels[key]}]...)
	}
	return things
}

// namesNode knows the keys of most drivers, such as topology.topolvm.io/node, and any other by its value.
func namesNode(ix *index.Index, r *pb.Requirement) bool {
	if r.GetOperator() != "In" || len(r.GetValues()) != 1 {
		return false
	}
	switch path.Base(r.GetKey()) {
	case "hostname", "node", "nodename", "nodeid":
		return true
	case "zone", "region":
		return false
	}
	return ix.Host(r.GetValues()[0]) != nil
}
