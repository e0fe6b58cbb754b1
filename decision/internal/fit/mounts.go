package fit

import (
	"cmp"
	"fmt"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// mounts is a pod's claim on storage: its PVCs, smallest first.
type mounts struct {
	storage *storage
	pvcs    []*pvc
}

func (m *mounts) checkReach(node *Node) Rule {
	if m.unreachable(node) != nil {
		return Volume
	}
	return Fits
}

func (m *mounts) check(node *Node) Rule {
	switch {
	case m.inUse() != nil:
		return VolumeInUse
	case m.fullDriver(node) != "":
		return VolumeLimit
	}
	return Fits
}

func (m *mounts) bind(node *Node) {
	s := m.storage
	for _, c := range m.pvcs {
		if volume := s.freeCandidate(c, node, nil); volume != nil && s.taken[volume] == nil {
			s.taken[volume] = c
			s.onUndo(func() { delete(s.taken, volume) })
		}
	}
}

func (m *mounts) take(node *Node)    { m.count(node, 1) }
func (m *mounts) release(node *Node) { m.count(node, -1) }

func (m *mounts) count(node *Node, sign int) {
	for _, c := range m.pvcs {
		c.users += sign
	}
	if len(node.volumeLimits) > 0 {
		m.storage.attachedTo(node).add(m.pvcs, sign)
	}
}

func (m *mounts) explain(rule Rule, node *Node) string {
	switch rule {
	case Volume:
		c := m.unreachable(node)
		return "the claim " + c.key.Name + " " + cmp.Or(c.problem, "has no volume that this node can reach")
	case VolumeInUse:
		return "the ReadWriteOncePod claim " + m.inUse().key.Name + " is in use"
	case VolumeLimit:
		driver := m.fullDriver(node)
		return fmt.Sprintf("the node attaches at most %d volumes of %s", node.volumeLimits[driver], driver)
	default:
		return ""
	}
}

// unreachable returns the first PVC that the node cannot have.
func (m *mounts) unreachable(node *Node) *pvc {
	var chosen []*pb.Volume
	for _, c := range m.pvcs {
		if c.problem != "" || c.onlyOn != "" && c.onlyOn != node.Name {
			return c
		}
		if volume := m.storage.freeCandidate(c, node, chosen); volume != nil {
			chosen = append(chosen, volume)
		} else if c.reach == nil || m.storage.judge(c.reach, node)&selected == 0 || !c.inZone(node) {
			return c
		}
	}
	return nil
}

func (m *mounts) inUse() *pvc {
	for _, c := range m.pvcs {
		if c.exclusive && c.users > 0 {
			return c
		}
	}
	return nil
}

// fullDriver returns a CSI driver that could not attach the pod's volumes to the node.
func (m *mounts) fullDriver(node *Node) string {
	for _, c := range m.pvcs {
		limit, limited := node.volumeLimits[c.driver]
		if !limited {
			continue
		}
		attached, fresh := m.storage.attachedTo(node)[c.driver], 0
		for _, other := range m.pvcs {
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
