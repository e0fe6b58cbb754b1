package clusterstate

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/internal/capacity"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	// publishWithin is how long after a node is Ready its CSI drivers may take to report its storage.
	publishWithin = 2 * time.Minute
	// storageKeptFor is how long an empty group is believed to be as its last nodes were. After that
	// a claim that they could not hold may buy one node, to look again.
	storageKeptFor = 24 * time.Hour
	// storageWitnesses is how many of a group's newest nodes are asked, so that an odd one is outvoted.
	storageWitnesses = 3
)

// learnStorage records the storage of their own that each group's nodes start with.
func (s *State) learnStorage() {
	s.capacities = capacity.Of(s.Index)
	for _, g := range s.Groups {
		record := g.record
		switch {
		case g.Unavailable != "":
		case len(g.Nodes) > 0 && len(s.capacities) > 0:
			record.NodeStorage, record.NodeStorageUnseen = s.storageShownBy(g), nil
		case len(record.GetNodeStorage()) > 0:
			record.NodeStorageUnseen = cmp.Or(record.GetNodeStorageUnseen(), s.stamp())
			unseen := timeOf(record.GetNodeStorageUnseen())
			stale := !s.Within(storageKeptFor, unseen) || unseen.After(s.Now.Add(storageKeptFor))
			if stale || timeOf(record.GetDescriptionChanged()).After(unseen) {
				record.NodeStorage, record.NodeStorageUnseen = nil, nil
			} else {
				s.WakeAt(unseen.Add(storageKeptFor))
			}
		}
	}
}

func (s *State) storageShownBy(g *Group) (shown []*pb.StorageCapacity) {
	newest := slices.SortedStableFunc(slices.Values(g.Nodes), func(a, b *Node) int {
		return cmp.Compare(b.Node.GetCreatedUnix(), a.Node.GetCreatedUnix())
	})
	settled := slices.ContainsFunc(newest, func(node *Node) bool { return node.State == Ready && !s.mayYetPublish(node) })
	for _, name := range slices.Sorted(maps.Keys(s.capacities)) {
		var seen []*pb.StorageCapacity
		for i := 0; i < len(newest) && len(seen) < storageWitnesses; i++ {
			if storage := s.capacities[name].WhenNew(newest[i].Node.GetLabels()); storage != nil {
				seen = append(seen, storage)
			}
		}
		slices.SortFunc(seen, capacity.BySize)
		switch known := g.knownStorage(name); {
		case len(seen) > 0:
			shown = append(shown, seen[len(seen)/2])
		case settled:
			shown = append(shown, &pb.StorageCapacity{StorageClass: name})
		case known != nil:
			shown = append(shown, known)
		}
	}
	return shown
}

func (g *Group) knownStorage(class string) *pb.StorageCapacity {
	for _, storage := range g.record.GetNodeStorage() {
		if storage.GetStorageClass() == class {
			return storage
		}
	}
	return nil
}

func publishedBy(node *Node) time.Time {
	return time.Unix(max(node.Node.GetCreatedUnix(), node.Node.GetReadyChangedUnix()), 0).Add(publishWithin)
}

func (s *State) mayYetPublish(node *Node) bool {
	return node.State == Starting || node.State == Ready && !s.Reached(publishedBy(node))
}

// expectStorage gives the group's future and young nodes the storage that its nodes start with. If
// nothing tells, one node is taken to hold any volumes: it is bought alone, and then shows what is so.
func (m *Model) expectStorage(g *Group) {
	s := m.state
	if len(s.capacities) == 0 {
		return
	}
	own := map[string]*pb.StorageCapacity{}
	for name, class := range s.capacities {
		own[name] = g.knownStorage(name)
		if own[name] == nil && class.OnlyLocal() {
			own[name] = &pb.StorageCapacity{MaximumVolumeSize: new(int64(math.MaxInt64))}
		}
	}
	m.Templates[g.ID].ExpectStorage(own)
	for _, variant := range m.Variants[g.ID] {
		variant.ExpectStorage(own)
	}
	for _, node := range g.Nodes {
		if s.mayYetPublish(node) {
			m.Nodes[node.Rank].ExpectStorage(own)
			s.WakeAt(publishedBy(node))
		}
	}
}
