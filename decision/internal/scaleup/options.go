package scaleup

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/plimsoll-dev/plimsoll/decision/internal/bitset"
	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/demand"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/limits"
	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
)

// stock is a group as something to buy from.
type stock struct {
	*clusterstate.Group
	options []*option
	share   limits.Share
	// barred says why it may not grow in this round. blocked is also set while it is passed over.
	barred  reasons.Why
	blocked bool
	// size is the group's size for balancing, with the nodes bought so far.
	size, bought int
	// rank is its priority under the priority expander.
	rank int
	// peers and rivals are nil until asked for.
	peers, rivals bitset.Set
}

// option is one kind of new node: a group's or, if the group spans zones, the group's in one zone.
type option struct {
	*stock
	// at is its place in the packer's options.
	at       int
	template *fit.Template
	zone     string
	// inZone counts the group's nodes in the zone, with those bought so far.
	inZone int
	// yield is how well a node of it filled when last tried.
	yield float64
	// estimate is what buying it alone would come to for one part of the pods, which estimated names.
	estimate  trial
	estimated *part
}

type newNode struct {
	*fit.Node
	option *option
	// ordered is set when the node is wanted even with no pod for it.
	ordered bool
}

func (p *Packer) addOptions() {
	p.stocks = make([]*stock, len(p.state.Groups))
	var templates []*fit.Template
	gpuResources := map[string]bool{"": true}
	for _, g := range p.state.Groups {
		p.state.Work.Spend(10 + len(g.Nodes)/8)
		if !gpuResources[g.Accelerators.Resource] {
			gpuResources[g.Accelerators.Resource], p.gpus = true, append(p.gpus, g.Accelerators)
		}
		if g.Template == nil {
			p.unknown = append(p.unknown, g)
			continue
		}
		s := &stock{Group: g, share: p.Totals.OfGroup(g), barred: p.state.ScaleUpBlocked(g), size: g.Size(), rank: p.priorities.ranks[g]}
		if s.blocked = s.barred.Given(); s.DryRun && !s.blocked {
			p.dry = append(p.dry, s)
		}
		for _, v := range p.Model.Variants[g.ID] {
			o := &option{stock: s, at: len(p.options), template: v.Template, zone: v.Zone, inZone: v.Nodes}
			s.options, p.options, templates = append(s.options, o), append(p.options, o), append(templates, v.Template)
		}
		p.stocks[g.ID] = s
	}
	p.catalogue = p.Model.Catalogue(templates)
	p.plain = p.where(func(o *option) bool { return !o.Accelerators.Any() })
	p.spanning = p.where(func(o *option) bool { return len(o.options) > 1 })
}

// next returns the option that the group's next node is taken to be, if no pod cares which.
func (s *stock) next() *option {
	return slices.MinFunc(s.options, func(a, b *option) int { return a.inZone - b.inZone })
}

// detour counts the nodes that the cloud would put in the group's other zones before one in this.
// Where zones are level any may be next, and a wrong guess is put right in a later round.
func (o *option) detour() (nodes int) {
	for _, other := range o.options {
		nodes += max(o.inZone-other.inZone, 0)
	}
	return nodes
}

// outOfReach reports whether the group may be at its maximum before the cloud turns to this zone. In a
// live cluster that allows for losing every tie, or the detour would be bought and removed for ever.
func (p *Packer) outOfReach(o *option) bool {
	nodes := o.detour()
	if nodes > 0 && p.state.Live {
		nodes += len(o.options) - 1
	}
	return o.bought+nodes >= o.Room()
}

func (p *Packer) canGrow(s *stock) bool {
	return !s.blocked && s.bought < s.Room() && p.Totals.Allows(s.share)
}

func (p *Packer) available(o *option) bool { return p.canGrow(o.stock) && o.detour() == 0 }

func (p *Packer) open(o *option) *newNode {
	node := &newNode{Node: p.Model.AddNode(o.template, o.Name+"/new-"+strconv.Itoa(p.opened)), option: o}
	p.state.Work.Spend(10)
	p.opened++
	p.finder.Add(node.Node)
	p.bought = append(p.bought, node)
	p.count(o, 1)
	return node
}

func (p *Packer) count(o *option, nodes int) {
	o.bought, o.size, o.inZone = o.bought+nodes, o.size+nodes, o.inZone+nodes
	p.Totals.Add(o.share, nodes)
	if !p.capped(o.stock) {
		p.Totals.Waive(nodes)
	}
}

// order opens the nodes that requests ask of groups outright, as far as the limits allow.
func (p *Packer) order(requests []*demand.Request) {
	wanted := map[int]int{}
	for _, r := range requests {
		if r.Group != nil && !r.Held.Given() {
			wanted[r.Group.ID] = max(wanted[r.Group.ID], r.Nodes)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(wanted)) {
		for n, s := 0, p.stocks[id]; s != nil && n < wanted[id] && p.canGrow(s) && p.Totals.LeftInRound() > 0; n++ {
			p.open(s.next()).ordered = true
		}
	}
}

// reachZones is the last resort for pods that need a zone which is not their group's emptiest: it
// buys the other zones level first. Those nodes may stay empty, so it goes no further than one node
// for each zone of the group.
func (p *Packer) reachZones(podGroups []*equivalenceGroup) {
	if podGroups = unplaced(podGroups); len(podGroups) == 0 || p.spanning.Empty() {
		return
	}
	withinReach := func() bitset.Set {
		return p.filter(p.spanning.Clone(), func(o *option) bool {
			return p.canGrow(o.stock) && o.detour() > 0 && o.detour() <= len(o.options) && !p.outOfReach(o)
		})
	}
	reachable, bought := withinReach(), len(p.bought)
	for _, eg := range podGroups {
		if len(p.bought) > bought {
			p.useRoomFor(eg)
		}
		for eg.left() > 0 && p.Totals.LeftInRound() > 0 && !reachable.Empty() {
			near := p.list(reachable.Clone().Keep(p.suitedTo(eg)))
			if len(near) == 0 {
				break
			}
			cost := func(o *option) float64 { return o.Cost * float64(o.detour()+1) }
			o := slices.MinFunc(near, func(a, b *option) int { return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(cost(a), cost(b))) })
			start, left := p.checkpoint(), eg.left()
			for o.detour() > 0 && p.canGrow(o.stock) {
				p.open(o.next()).ordered = true
			}
			p.buyFor([]*equivalenceGroup{eg})
			if eg.left() == left {
				p.rollBack(start)
				break
			}
			if reachable = withinReach(); !p.hurried() {
				p.placeOnRoom(unplaced(podGroups))
			}
		}
	}
	if len(p.bought) > bought && p.hurried() {
		p.placeOnRoom(unplaced(podGroups))
	}
}
