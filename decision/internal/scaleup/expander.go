package scaleup

import (
	"fmt"
	"math"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/bitset"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
)

// Expanders are the names that --expander takes.
func Expanders() []string {
	return []string{"priority", "price", "least-waste", "most-pods", "least-nodes", "random"}
}

// preferred narrows the groups that could help by each expander in turn. The cheapest mix is
// then made of those that remain.
func (p *Packer) preferred(one *part) []*option {
	field, chain := p.field(one.podGroups), p.state.Settings.Expander
	if len(chain) == 0 {
		return field
	}
	if !p.hurried() {
		trials, outOfTime := map[*option]trial{}, false
		kept := p.narrow(slices.Clone(field), chain, func(o *option) trial {
			if _, done := trials[o]; !done {
				if outOfTime = p.hurried(); !outOfTime {
					trials[o] = p.try(o, one.podGroups)
				}
			}
			return trials[o]
		})
		if !outOfTime {
			return kept
		}
	}
	return p.narrow(field, chain, p.estimator(one))
}

// field returns the options that can be had and that suit any of the equivalence groups.
func (p *Packer) field(podGroups []*equivalenceGroup) []*option {
	return p.list(p.filter(p.suitedToAny(podGroups), p.available))
}

func (p *Packer) suitedToAny(podGroups []*equivalenceGroup) bitset.Set {
	suited := p.catalogue.None()
	for _, eg := range podGroups {
		p.state.Work.Spend(1)
		suited.Join(p.suitedTo(eg))
	}
	return suited
}

func (p *Packer) narrow(field []*option, chain []string, tried func(*option) trial) []*option {
	for i, expander := range chain {
		p.state.Work.Spend(len(field) / 2)
		switch expander {
		case "priority":
			field = lowest(field, func(o *option) float64 { return -float64(o.rank) })
		case "price":
			if priced := slices.DeleteFunc(slices.Clone(field), func(o *option) bool { return o.Listing.PricePerHour == nil }); len(priced) > 0 {
				return p.settlePriceTies(priced, chain[i+1:], tried)
			}
		case "least-waste":
			field = lowest(field, func(o *option) float64 { return tried(o).waste })
		case "most-pods":
			field = lowest(field, func(o *option) float64 { return -tried(o).pods })
		case "least-nodes":
			field = lowest(field, func(o *option) float64 { return tried(o).nodes })
		case "random":
			if len(field) > fewOptions {
				at := int(ledger.Hash(fmt.Sprint(p.state.Now.Unix(), len(p.placed))) >> 16 % uint64(len(field)))
				field = field[at : at+1]
			}
			field = lowest(field, func(o *option) float64 {
				return float64(ledger.Hash(fmt.Sprint(o.Name, p.state.Now.Unix(), len(p.placed), o.Name)) >> 16 % 1_000_003)
			})
		}
	}
	return field
}

// settlePriceTies leaves the choice by price to the mix. The rest of the chain chooses only among
// groups that would take as many pods for as much money.
func (p *Packer) settlePriceTies(field []*option, rest []string, tried func(*option) trial) []*option {
	if len(rest) == 0 || len(field) == 1 {
		return field
	}
	ties := map[[2]float64][]*option{}
	for _, o := range field {
		const precision = 1e6
		result := [2]float64{tried(o).pods, math.Round(tried(o).cost * precision)}
		ties[result] = append(ties[result], o)
	}
	var kept []*option
	for _, tied := range ties {
		kept = append(kept, p.narrow(tied, rest, tried)...)
	}
	slices.SortFunc(kept, func(a, b *option) int { return a.at - b.at })
	return kept
}

// tie is how far apart two scores may be from rounding alone.
const tie = 1e-9

func lowest(field []*option, score func(*option) float64) []*option {
	if len(field) < 2 {
		return field
	}
	least := math.Inf(1)
	for _, o := range field {
		least = min(least, score(o))
	}
	return slices.DeleteFunc(field, func(o *option) bool { return score(o) > least+tie })
}

// trial is what buying from one group alone would come to.
type trial struct{ pods, nodes, cost, waste float64 }

func (p *Packer) try(o *option, podGroups []*equivalenceGroup) trial {
	start := p.checkpoint()
	defer p.rollBack(start)
	checks := p.Model.Checks
	p.packInto([]*option{o}, podGroups, true)
	p.steps += stepsPerPod*(len(podGroups)+len(p.placed)-start.placed) + stepsPerCheck*(p.Model.Checks-checks)
	return p.trialSince(start)
}

func (p *Packer) trialSince(start checkpoint) trial {
	placed, bought := p.placed[start.placed:], p.bought[start.bought:]
	if len(bought) == 0 {
		return trial{nodes: math.MaxFloat64, cost: math.MaxFloat64, waste: math.MaxFloat64}
	}
	var cost, cpu, memory, cpuCapacity, memoryCapacity float64
	for _, one := range placed {
		cpu, memory = cpu+float64(one.podGroup.needs.Request[fit.CPU]), memory+float64(one.podGroup.needs.Request[fit.Memory])
	}
	for _, node := range bought {
		capacity := node.option.Template.GetCapacity()
		cost += node.option.Cost
		cpuCapacity += float64(max(capacity.GetMilliCpu(), 1))
		memoryCapacity += float64(max(capacity.GetMemory(), 1))
	}
	return trial{pods: float64(len(placed)), nodes: float64(len(bought)), cost: cost, waste: 2 - cpu/cpuCapacity - memory/memoryCapacity}
}
