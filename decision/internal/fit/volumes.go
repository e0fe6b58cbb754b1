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

const noProvisioner = "kubernetes.io/no-provisioner"

// storage is the simulation's view of claims and volumes.
type storage struct {
	pvcs map[index.Key]*pvc
	// unclaimed holds the volumes that a waiting claim could bind to, by class, smallest first.
	unclaimed map[string][]*pb.Volume
	taken     map[*pb.Volume]*pvc
}

// pvc is what one PersistentVolumeClaim asks of a node.
type pvc struct {
	key index.Key
	// problem says why no node will do.
	problem string
	// reach is where its volume is, or can be provisioned; nil for nowhere.
	reach *nodeRule
	zones map[string][]string
	// onlyOn is the node for which provisioning has begun.
	onlyOn string
	// candidates are the volumes that it could bind to in place of provisioning.
	candidates []*pb.Volume
	request    int64
	driver     string
	exclusive  bool
	users      int
}

type volumeNeeds struct{ pvcs []*pvc }

func (s *Sim) volumesOf(pod *index.Pod) *volumeNeeds {
	if len(pod.PVCs) == 0 {
		return nil
	}
	if s.storage.pvcs == nil {
		s.storage.pvcs, s.storage.taken = map[index.Key]*pvc{}, map[*pb.Volume]*pvc{}
	}
	needs := new(volumeNeeds)
	for _, name := range pod.PVCs {
		key := index.Key{Namespace: pod.Replicas.Namespace, Name: name}
		if s.storage.pvcs[key] == nil {
			s.storage.pvcs[key] = s.resolvePVC(key)
		}
		if c := s.storage.pvcs[key]; !slices.Contains(needs.pvcs, c) {
			needs.pvcs = append(needs.pvcs, c)
		}
	}
	// As in the scheduler, the smallest claim has the first pick of the volumes.
	slices.SortStableFunc(needs.pvcs, func(a, b *pvc) int { return cmp.Compare(a.request, b.request) })
	return needs
}

func (s *Sim) resolvePVC(key index.Key) *pvc {
	source := s.ix.PVCs[key]
	c := &pvc{key: key, request: source.GetRequest(), users: s.ix.PVCUsers[key], exclusive: slices.Contains(source.GetAccessModes(), "ReadWriteOncePod")}
	volume, class := s.ix.PVs[source.GetVolumeName()], s.ix.StorageClasses[source.GetStorageClass()]
	if c.driver = class.GetProvisioner(); volume != nil {
		c.driver = volume.GetDriver()
	}
	switch {
	case source == nil:
		c.problem = "does not exist"
	case source.GetUnusable():
		c.problem = "is being deleted or has lost its volume"
	case source.GetBound() && volume == nil:
		c.problem = "is bound to a volume that does not exist"
	case source.GetBound():
		c.reach, c.zones = s.reachOf(volume.GetNodeAffinity()), zonesOf(volume)
	case source.GetVolumeName() != "" || !class.GetWaitForFirstConsumer():
		c.problem = "is not bound yet, and does not wait for a node"
	default:
		if class.GetProvisioner() != "" && class.GetProvisioner() != noProvisioner {
			c.reach = s.reachOf(class.GetAllowedTopologies())
		}
		if c.onlyOn = source.GetSelectedNode(); c.onlyOn == "" {
			c.candidates = s.candidatesFor(key, source)
		}
	}
	return c
}

func (s *Sim) reachOf(nodes *pb.NodeSelector) *nodeRule {
	return s.internRule(&pb.Constraints{NodeAffinity: nodes})
}

func (s *Sim) candidatesFor(key index.Key, source *pb.Claim) []*pb.Volume {
	if s.storage.unclaimed == nil {
		s.storage.unclaimed = map[string][]*pb.Volume{}
		for _, volume := range s.ix.PVs {
			if volume.GetAvailable() || volume.GetClaim() != "" && !s.pvcIsBound(volume.GetClaim()) {
				s.storage.unclaimed[volume.GetStorageClass()] = append(s.storage.unclaimed[volume.GetStorageClass()], volume)
			}
		}
		for _, volumes := range s.storage.unclaimed {
			slices.SortFunc(volumes, func(a, b *pb.Volume) int {
				return cmp.Or(cmp.Compare(a.GetCapacity(), b.GetCapacity()), cmp.Compare(a.GetName(), b.GetName()))
			})
		}
	}
	var candidates []*pb.Volume
	for _, volume := range s.storage.unclaimed[source.GetStorageClass()] {
		switch {
		case volume.GetCapacity() < source.GetRequest() || volume.GetBlock() != source.GetBlock():
		case volume.GetClaim() == key.String():
			return []*pb.Volume{volume}
		case volume.GetClaim() != "":
		case source.GetSelector() != nil && !selector.Matches(source.GetSelector(), volume.GetLabels()):
		case !slices.ContainsFunc(source.GetAccessModes(), func(mode string) bool { return !slices.Contains(volume.GetAccessModes(), mode) }):
			candidates = append(candidates, volume)
		}
	}
	return candidates
}

func (s *Sim) pvcIsBound(name string) bool {
	namespace, name, _ := strings.Cut(name, "/")
	return s.ix.PVCs[index.Key{Namespace: namespace, Name: name}].GetBound()
}

var zoneLabels = [...]string{keys.Zone, keys.Region, keys.BetaZone, keys.BetaRegion}

func zonesOf(volume *pb.Volume) map[string][]string {
	var zones map[string][]string
	for _, key := range zoneLabels {
		if value := volume.GetLabels()[key]; value != "" {
			if zones == nil {
				zones = map[string][]string{}
			}
			zones[key] = strings.Split(value, "__")
		}
	}
	return zones
}

func (c *pvc) inZone(node *Node) bool {
	if len(c.zones) == 0 || !slices.ContainsFunc(zoneLabels[:], func(key string) bool { _, has := node.labels[key]; return has }) {
		return true
	}
	for key, allowed := range c.zones {
		value, present := node.labels[key]
		if !present && key == keys.BetaZone {
			value = node.labels[keys.Zone]
		} else if !present && key == keys.BetaRegion {
			value = node.labels[keys.Region]
		}
		if !slices.Contains(allowed, value) {
			return false
		}
	}
	return true
}

// unreachablePVC returns the first claim that the node cannot have.
func (s *Sim) unreachablePVC(needs *volumeNeeds, node *Node) *pvc {
	var chosen []*pb.Volume
	for _, c := range needs.pvcs {
		if c.problem != "" || c.onlyOn != "" && c.onlyOn != node.Name {
			return c
		}
		if volume := s.freeCandidate(c, node, chosen); volume != nil {
			chosen = append(chosen, volume)
		} else if c.reach == nil || s.judge(c.reach, node)&selected == 0 || !c.inZone(node) {
			return c
		}
	}
	return nil
}

func (s *Sim) freeCandidate(c *pvc, node *Node, except []*pb.Volume) *pb.Volume {
	for _, volume := range c.candidates {
		if holder := s.storage.taken[volume]; (holder == nil || holder == c) && !slices.Contains(except, volume) &&
			s.judge(s.reachOf(volume.GetNodeAffinity()), node)&selected != 0 {
			return volume
		}
	}
	return nil
}

func (s *Sim) takeVolumes(needs *volumeNeeds, node *Node) {
	for _, c := range needs.pvcs {
		if volume := s.freeCandidate(c, node, nil); volume != nil && s.storage.taken[volume] == nil {
			s.storage.taken[volume] = c
			s.log = append(s.log, change{kind: volumeTaken, volume: volume})
		}
	}
}

func (s *Sim) checkMounts(needs *volumeNeeds, node *Node) Rule {
	switch {
	case needs.inUse() != nil:
		return VolumeInUse
	case s.fullDriver(needs, node) != "":
		return VolumeLimit
	}
	return Fits
}

func (v *volumeNeeds) inUse() *pvc {
	for _, c := range v.pvcs {
		if c.exclusive && c.users > 0 {
			return c
		}
	}
	return nil
}

// fullDriver returns a CSI driver that could not attach the pod's volumes to the node.
func (s *Sim) fullDriver(needs *volumeNeeds, node *Node) string {
	for _, c := range needs.pvcs {
		limit, limited := node.volumeLimits[c.driver]
		if !limited {
			continue
		}
		attached, fresh := s.attachedTo(node)[c.driver], 0
		for _, other := range needs.pvcs {
			if other.driver == c.driver && attached[other] == 0 {
				fresh++
			}
		}
		if fresh > 0 && len(attached)+fresh > int(limit) {
			return c.driver
		}
	}
	return ""
}

func (s *Sim) attachedTo(node *Node) map[string]map[*pvc]int {
	if node.attached == nil {
		node.attached = map[string]map[*pvc]int{}
		if node.Host != nil {
			for _, pod := range node.Host.Pods {
				if needs := s.volumesOf(pod); needs != nil {
					attach(node.attached, needs, 1)
				}
			}
		}
	}
	return node.attached
}

func (s *Sim) mount(needs *volumeNeeds, node *Node, sign int) {
	for _, c := range needs.pvcs {
		c.users += sign
	}
	if len(node.volumeLimits) > 0 {
		attach(s.attachedTo(node), needs, sign)
	}
}

func attach(attached map[string]map[*pvc]int, needs *volumeNeeds, sign int) {
	for _, c := range needs.pvcs {
		if attached[c.driver] == nil {
			attached[c.driver] = map[*pvc]int{}
		}
		if attached[c.driver][c] += sign; attached[c.driver][c] == 0 {
			delete(attached[c.driver], c)
		}
	}
}
