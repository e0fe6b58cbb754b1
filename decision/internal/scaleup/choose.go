package scaleup

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/bitset"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
)

// The search picks a kind of node by price. This file picks which of the options that are as good
// gets each node: by the pods' preferences first, and then to keep similar groups even.

// peers returns the option, those of its group's other zones and those balanced with it. Balancing
// does not undo a priority.
func (p *Packer) peers(o *option) bitset.Set {
	if o.peers == nil {
		o.peers = p.catalogue.None()
		for _, g := range p.Sets.Siblings(o.Group) {
			if s := p.stocks[g.ID]; s != nil && s.rank == o.rank {
				for _, peer := range s.options {
					o.peers.Add(peer.at)
				}
			}
		}
	}
	return o.peers
}

// rivals returns the options beyond its peers that pods' preferences may choose in its place.
func (p *Packer) rivals(o *option) bitset.Set {
	if o.rivals == nil {
		o.rivals = p.where(func(other *option) bool { return other.Cost <= o.Cost || p.Sets.AboutSamePrice(o.Cost, other.Cost) }).Drop(p.peers(o))
	}
	return o.rivals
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
// wins only if the pods like it better than any peer. rivals may be nil.
func (p *Packer) choose(peers, rivals bitset.Set, takes []take) *option {
	if !prefers(takes) {
		return p.smallest(peers)
	}
	field := p.filter(peers.Clone().Join(rivals), p.available)
	if field.Empty() {
		return nil
	}
	field = p.bestLiked(field, slices.DeleteFunc(slices.Clone(takes), func(t take) bool { return !t.podGroup.needs.Prefers() }))
	if field.Meets(peers) {
		return p.smallest(field.Keep(peers))
	}
	return lowest(p.list(field), func(o *option) float64 { return o.Cost })[0]
}

// bestLiked returns a new set of the options that the pods' preferences score highest.
func (p *Packer) bestLiked(field bitset.Set, takes []take) bitset.Set {
	pods := make([]*fit.Needs, len(takes))
	for i, t := range takes {
		pods[i] = t.podGroup.needs
	}
	classes := p.catalogue.LikedAlike(pods, field)
	templates, liking := make([]*fit.Template, len(classes)), make([]float64, len(classes))
	for i, class := range classes {
		templates[i] = p.first(class).template
	}
	for _, t := range takes {
		p.state.Work.Spend(3 * len(templates))
		for i, score := range p.Model.Preference(t.podGroup.needs, templates) {
			liking[i] += score * float64(t.pods)
		}
	}
	best, most := p.catalogue.None(), slices.Max(liking)
	for i, class := range classes {
		if liking[i] >= most-tie {
			best.Join(class)
		}
	}
	return best
}

// smallest returns the option of the smallest group that can grow, or nil.
func (p *Packer) smallest(options bitset.Set) *option {
	var smallest *option
	for o := range p.each(options) {
		if (smallest == nil || o.size < smallest.size) && p.available(o) {
			smallest = o
		}
	}
	return smallest
}
