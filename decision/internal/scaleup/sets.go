package scaleup

import (
	"iter"

	"github.com/plimsoll-dev/plimsoll/decision/internal/bitset"
)

// holding returns the options whose empty node could run the pods, other pods aside. Like that of
// suitedTo, the set must not be changed.
func (p *Packer) holding(eg *equivalenceGroup) bitset.Set {
	if eg.holding != nil {
		return eg.holding
	}
	holding := p.catalogue.WithRoom(eg.needs.Request).Keep(p.catalogue.Admitting(eg.needs))
	if eg.independent {
		eg.holding = holding
	}
	return holding
}

// suitedTo returns the options that may be grown for the equivalence group's next pod, limits aside. A GPU
// node is not among them when a plain one would do, even if none is to be had.
func (p *Packer) suitedTo(eg *equivalenceGroup) bitset.Set {
	if eg.suited != nil {
		return eg.suited
	}
	suited := p.holding(eg)
	if !eg.independent {
		suited = p.catalogue.Taking(eg.needs, suited)
	}
	if plain := suited.Common(p.plain); plain > 0 && plain < suited.Len() {
		suited = suited.Clone().Keep(p.plain)
	}
	if eg.independent {
		eg.suited = suited
	}
	return suited
}

func (p *Packer) each(set bitset.Set) iter.Seq[*option] {
	return func(yield func(*option) bool) {
		p.state.Work.Spend(1 + set.Len()/4)
		for at := range set.All() {
			if !yield(p.options[at]) {
				return
			}
		}
	}
}

// first returns nil for an empty set.
func (p *Packer) first(set bitset.Set) *option {
	for at := range set.All() {
		return p.options[at]
	}
	return nil
}

func (p *Packer) list(set bitset.Set) []*option {
	options := make([]*option, 0, set.Len())
	for o := range p.each(set) {
		options = append(options, o)
	}
	return options
}

func (p *Packer) setOf(options []*option) bitset.Set {
	set := p.catalogue.None()
	for _, o := range options {
		set.Add(o.at)
	}
	return set
}

// filter takes out of the set the options that are not to be kept, and returns it.
func (p *Packer) filter(set bitset.Set, keep func(*option) bool) bitset.Set {
	for o := range p.each(set) {
		if !keep(o) {
			set.Delete(o.at)
		}
	}
	return set
}

func (p *Packer) where(keep func(*option) bool) bitset.Set { return p.filter(p.setOf(p.options), keep) }

// inAllZones returns a new set of all the options of the groups that have one in the set.
func (p *Packer) inAllZones(set bitset.Set) bitset.Set {
	all := set.Clone()
	for o := range p.each(set.Clone().Keep(p.spanning)) {
		for _, other := range o.options {
			all.Add(other.at)
		}
	}
	return all
}
