package fit

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/capacity"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// pool is storage that new volumes are made from.
type pool struct {
	storage *pb.StorageCapacity
	// of is set for storage that is only expected, of which each node will have its own.
	of *Node
}

// ExpectStorage gives a node, by storage class, the storage of its own that it has yet to report.
// Only pods with no node count on it.
func (n *Node) ExpectStorage(own map[string]*pb.StorageCapacity) { n.expectedStorage = own }

// ExpectStorage does the same for each node that is made from the template.
func (t *Template) ExpectStorage(own map[string]*pb.StorageCapacity) { t.blank.ExpectStorage(own) }

// poolsFor returns the storage of a PVC's class that the node can reach.
func (m *mounts) poolsFor(c *pvc, node *Node) (pools []pool) {
	var local, expected []*pb.StorageCapacity
	if node.Host != nil {
		local = c.capacity.Local(node.labels)
	}
	if len(local) == 0 && node.expectedStorage != nil && (node.Host == nil || m.home == nil) {
		expected = c.capacity.Promised(node.labels)
		if own := node.expectedStorage[c.class]; len(expected) == 0 && own != nil {
			expected = append(expected, own)
		}
	}
	for _, storage := range slices.Concat(local, c.capacity.Shared(node.labels)) {
		pools = append(pools, pool{storage: storage})
	}
	for _, storage := range expected {
		pools = append(pools, pool{storage, node})
	}
	return pools
}

// draw is a pool that a PVC's volume would be made from.
type draw struct {
	pvc  *pvc
	pool pool
}

// draws finds room on the node for the volumes that have to be made, or returns a PVC that has none.
//
// The scheduler holds each claim against a pool by itself, and finds out later that they do not all
// fit. So a pool's first claim is judged as it would judge it, and the rest must fit beside that.
func (m *mounts) draws(node *Node) (draws []draw, short *pvc) {
	var chosen []*pb.Volume
	for _, c := range m.pvcsOn(node) {
		if volume := m.storage.freeCandidate(c, node, chosen); volume != nil {
			chosen = append(chosen, volume)
			continue
		}
		if c.capacity == nil {
			continue
		}
		pools := m.poolsFor(c, node)
		at := slices.IndexFunc(pools, func(p pool) bool {
			if c.drawers > 0 {
				return p == c.pool // Another pod has the claim, and so has settled where its volume is.
			}
			used := m.storage.drawn[p]
			for _, earlier := range draws {
				if earlier.pool == p {
					used += earlier.pvc.request
				}
			}
			return c.request <= capacity.Largest(p.storage) &&
				(used == 0 || p.storage.Capacity == nil || used+c.request <= p.storage.GetCapacity())
		})
		if at < 0 {
			return draws, c
		}
		if c.drawers == 0 {
			draws = append(draws, draw{c, pools[at]})
		}
	}
	return draws, nil
}

func (m *mounts) lacksStorage(node *Node) *pvc {
	if !m.drawsStorage {
		return nil
	}
	_, short := m.draws(node)
	return short
}

// choosePools settles which pools the pod's new volumes will take room in while it is on the node.
func (m *mounts) choosePools(node *Node) {
	if !m.drawsStorage {
		return
	}
	draws, _ := m.draws(node)
	for _, c := range m.pvcsOn(node) {
		if before := c.pool; c.drawers == 0 {
			c.pool = pool{}
			m.storage.onUndo(func() { c.pool = before })
		}
	}
	for _, d := range draws {
		d.pvc.pool = d.pool
	}
}

// draw counts one more or one fewer pod of a PVC, whose volume takes room while it has any.
func (s *storage) draw(c *pvc, sign int) {
	if c.pool == (pool{}) {
		return
	}
	before := c.drawers
	c.drawers += sign
	if before == 0 || c.drawers == 0 {
		s.drawn[c.pool] += int64(sign) * c.request
		s.freed += max(-sign, 0)
	}
}
