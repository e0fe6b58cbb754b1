package fit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/selector"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// unclaimed are the volumes that a waiting PVC could bind to.
type unclaimed struct {
	byClass map[string]*selector.Index[*pb.Volume]
	// reserved are those that name their PVC, by its NAMESPACE/NAME.
	reserved map[string][]*pb.Volume
	// offers are by all that a PVC asks for but its size.
	offers map[string]*offer
}

// offer is volumes that suit a PVC if they are large enough. Each list has the smallest first.
type offer struct {
	// local are those of one host, by its name.
	local  map[string][]*pb.Volume
	others []*pb.Volume
}

func smallestFirst(a, b *pb.Volume) int {
	if a.GetCapacity() != b.GetCapacity() {
		return cmp.Compare(a.GetCapacity(), b.GetCapacity())
	}
	return cmp.Compare(a.GetName(), b.GetName())
}

func (s *storage) findUnclaimed() *unclaimed {
	u := &unclaimed{byClass: map[string]*selector.Index[*pb.Volume]{}, reserved: map[string][]*pb.Volume{}, offers: map[string]*offer{}}
	byClass := map[string][]*pb.Volume{}
	for _, volume := range s.ix.PVs {
		switch claim := volume.GetClaim(); {
		case claim == "" && volume.GetAvailable():
			byClass[volume.GetStorageClass()] = append(byClass[volume.GetStorageClass()], volume)
		case claim != "" && (volume.GetAvailable() || !s.pvcIsBound(claim)):
			u.reserved[claim] = append(u.reserved[claim], volume)
		}
	}
	for class, volumes := range byClass {
		u.byClass[class] = selector.NewIndex(volumes, (*pb.Volume).GetLabels)
	}
	return u
}

func (s *storage) pvcIsBound(name string) bool {
	namespace, name, _ := strings.Cut(name, "/")
	return s.ix.PVCs[index.Key{Namespace: namespace, Name: name}].GetBound()
}

// offerFor returns nil if no volume suits the PVC.
func (s *storage) offerFor(key index.Key, source *pb.Claim) *offer {
	if s.unclaimed == nil {
		s.unclaimed = s.findUnclaimed()
	}
	u := s.unclaimed
	for _, volume := range slices.SortedFunc(slices.Values(u.reserved[key.String()]), smallestFirst) {
		if volume.GetStorageClass() == source.GetStorageClass() && volume.GetCapacity() >= source.GetRequest() && volume.GetBlock() == source.GetBlock() {
			return &offer{others: []*pb.Volume{volume}}
		}
	}
	ofClass := u.byClass[source.GetStorageClass()]
	if ofClass == nil {
		return nil
	}
	asked := index.MessageKey(&pb.Claim{
		StorageClass: source.GetStorageClass(), Block: source.GetBlock(), AccessModes: source.GetAccessModes(), Selector: source.GetSelector(),
	})
	o, known := u.offers[asked]
	if !known {
		o = s.newOffer(ofClass, source)
		u.offers[asked] = o
	}
	return o
}

func (s *storage) newOffer(ofClass *selector.Index[*pb.Volume], source *pb.Claim) *offer {
	wanted := cmp.Or(source.GetSelector(), new(pb.LabelSelector))
	lists, count := ofClass.Candidates(wanted)
	s.spend(stepsToMatch * count)
	volumes := slices.DeleteFunc(slices.Concat(lists...), func(volume *pb.Volume) bool {
		return volume.GetBlock() != source.GetBlock() || !selector.Matches(wanted, volume.GetLabels()) ||
			slices.ContainsFunc(source.GetAccessModes(), func(mode string) bool { return !slices.Contains(volume.GetAccessModes(), mode) })
	})
	if len(volumes) == 0 {
		return nil
	}
	slices.SortFunc(volumes, smallestFirst)
	o := &offer{local: map[string][]*pb.Volume{}}
	for _, volume := range volumes {
		if host, local := hostOf(volume); local {
			o.local[host] = append(o.local[host], volume)
		} else {
			o.others = append(o.others, volume)
		}
	}
	return o
}

func hostOf(volume *pb.Volume) (host string, local bool) {
	if terms := volume.GetNodeAffinity().GetTerms(); len(terms) == 1 {
		for _, r := range terms[0].GetLabels() {
			if r.GetKey() == keys.Hostname && r.GetOperator() == "In" && len(r.GetValues()) == 1 {
				return r.GetValues()[0], true
			}
		}
	}
	return "", false
}

// freeCandidate returns the smallest volume that the PVC could bind to on the node, or nil.
func (s *storage) freeCandidate(c *pvc, node *Node, except []*pb.Volume) (smallest *pb.Volume) {
	if c.candidates == nil {
		return nil
	}
	host, _ := node.label(keys.Hostname)
	for _, volumes := range [...][]*pb.Volume{c.candidates.local[host], c.candidates.others} {
		from, _ := slices.BinarySearchFunc(volumes, c.request, func(v *pb.Volume, request int64) int { return cmp.Compare(v.GetCapacity(), request) })
		for _, volume := range volumes[from:] {
			if smallest != nil && smallestFirst(smallest, volume) < 0 {
				break
			}
			s.spend(1)
			if holder := s.taken[volume]; (holder == nil || holder == c) && !slices.Contains(except, volume) &&
				s.judge(s.reachOf(volume.GetNodeAffinity()), node)&selected != 0 {
				smallest = volume
				break
			}
		}
	}
	return smallest
}
