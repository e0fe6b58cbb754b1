package scaleup

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
)

// maxRechecked bounds the work of emptyRedundant, in pods.
const maxRechecked = 200

// emptyRedundant moves the pods of each new node that the other new ones can do without. Cheap groups
// that reach their maximum leave a few pods to a large node, which may then have room for theirs too.
// An expander's choice, a blend and pods that depend on others are left as they were planned.
func (p *Packer) emptyRedundant() {
	full := func(node *newNode) bool { return node.option.bought >= node.option.Room() }
	dependent := func(eg *equivalenceGroup) bool { return !eg.independent }
	if len(p.placed) > maxRechecked || len(p.state.Settings.Expander) > 0 || p.blending ||
		!slices.ContainsFunc(p.bought, full) || slices.ContainsFunc(p.podGroups, dependent) {
		return
	}
	staying := slices.Clone(p.bought)
	for _, node := range slices.Backward(p.bought) {
		// A zone's node may be there only so that the cloud turns to the next zone.
		if node.ordered || len(node.option.options) > 1 {
			continue
		}
		if others := slices.DeleteFunc(slices.Clone(staying), func(other *newNode) bool { return other == node }); p.moveAll(node, others) {
			staying = others
		}
	}
}

// moveAll moves all the pods of a new node to the others, or none.
func (p *Packer) moveAll(from *newNode, others []*newNode) bool {
	mark, placed := p.Model.Mark(), slices.Clone(p.placed)
	for i, one := range placed {
		if one.node != from.Node {
			continue
		}
		needs := p.Model.Needs(one.pod)
		to := slices.IndexFunc(others, func(other *newNode) bool { return p.Model.Check(needs, other.Node) == fit.Fits })
		if to < 0 {
			p.Model.Undo(mark)
			return false
		}
		p.Model.RemovePod(needs, from.Node)
		p.Model.AddPod(needs, others[to].Node)
		placed[i].node = others[to].Node
	}
	p.placed = placed
	return true
}
