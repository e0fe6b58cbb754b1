package scaleup

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
)

// The search picks a kind of node by price. This file picks which of the options that are as good
// gets each node: by the pods' preferences first, and then to keep similar groups even.

// peers returns the option, those of its group's other zones and those balanced with it. Balancing
// does not undo a priority.
func (p *Packer) peers(o *option) (peers []*option) {
	for _, g := range p.Sets.Siblings(o.Group) {
		if s := p.stocks[g.ID]; s != nil && s.rank == o.rank {
			peers = append(peers, s.options...)
		}
	}
	return peers
}

// rivals returns the options beyond its peers that pods' preferences may choose in its place.
func (p *Packer) rivals(o *option, options []*option) []*option {
	peers := p.peers(o)
	return slices.DeleteFunc(slices.Clone(options), func(other *option) bool {
		return other.Cost > o.Cost && !p.Sets.AboutSamePrice(o.Cost, other.Cost) || slices.Contains(peers, other)
	})
}

// take is so many pods of an equivalence group, on one node.
type take struct {
	podGroup *equivalenceGroup
	pods     int
}

func prefers(takes []take) bool {
	return slices.ContainsFunc(takes, func(t take) bool { return t.podGroup.needs.Prefers() })
}

// choose returns the option for a node with these pods, or nil if none of the peers can grow. A rival
// wins only if the pods like it better than any peer.
func (p *Packer) choose(peers, rivals []*option, takes []take) *option {
	if !prefers(takes) {
		return p.smallest(peers)
	}
	field := slices.DeleteFunc(slices.Concat(peers, rivals), func(o *option) bool { return !p.available(o) })
	if len(field) == 0 {
		return nil
	}
	templates, liking := make([]*fit.Template, len(field)), map[*option]float64{}
	for i, o := range field {
		templates[i] = o.template
	}
	for _, t := range takes {
		if t.podGroup.needs.Prefers() {
			for i, score := range p.Model.Preference(t.podGroup.needs, templates) {
				liking[field[i]] += score * float64(t.pods)
			}
		}
	}
	field = lowest(field, func(o *option) float64 { return -liking[o] })
	if liked := slices.DeleteFunc(slices.Clone(field), func(o *option) bool { return !slices.Contains(peers, o) }); len(liked) > 0 {
		return p.smallest(liked)
	}
	return lowest(field, func(o *option) float64 { return o.Cost })[0]
}

// smallest returns the option of the smallest group that can grow, or nil.
func (p *Packer) smallest(options []*option) *option {
	var smallest *option
	for _, o := range options {
		if p.available(o) && (smallest == nil || o.size < smallest.size) {
			smallest = o
		}
	}
	return smallest
}
