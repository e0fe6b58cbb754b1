// Package scaleup finds room for pending pods: on the nodes that are there or on the way, and
// then on the cheapest set of new ones that the limits allow.
package scaleup

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/balance"
	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/limits"
	"github.com/plimsoll-dev/plimsoll/decision/internal/order"
)

// Packer places one round's pods. Until Record, it changes only the model and the totals.
type Packer struct {
	state  *clusterstate.State
	model  *clusterstate.Model
	totals *limits.Totals
	sets   *balance.Sets

	// options are by group ID, and nil for a group with no template.
	options   []*option
	podGroups []*equivalenceGroup
	finder    *fit.Finder
	placed    []placement
	bought    []*newNode
	opened    int

	purchases   purchases
	ineffective []*index.Pod
	// blending is set for a staged purchase, of which earlierWaves have been made.
	blending     bool
	earlierWaves int
	// checkBudget is the count of checks after which groups are no longer ranked afresh.
	checkBudget int
}

// option is a group as something to buy.
type option struct {
	*clusterstate.Group
	template *fit.Template
	share    limits.Share
	blocked  bool
	// size is the group's size for balancing, with the nodes bought so far.
	size, bought int
	// rank is its priority under the priority expander.
	rank int
	// yield is how well a node of it filled when last tried.
	yield float64
}

// equivalenceGroup is pods that fit the same nodes, oldest first.
type equivalenceGroup struct {
	pods []*index.Pod
	// next is the first pod with no place. Those from wanted on wait for nodes already bought.
	next, wanted int
	needs        *fit.Needs
	independent  bool
	gpu          bool
	weight       float64
	// cursor is where in the finder the last one went.
	cursor int
	// suited are the offers whose new node would take it, cached when it is independent.
	suited []*option
	worth  float64
}

func (k *equivalenceGroup) left() int       { return k.wanted - k.next }
func (k *equivalenceGroup) priority() int32 { return k.pods[0].Spec().GetPriority() }

type placement struct {
	podGroup *equivalenceGroup
	pod      *index.Pod
	node     *fit.Node
}

type newNode struct {
	*fit.Node
	option *option
	// ordered is set when the node is wanted even with no pod for it.
	ordered bool
}

// New prepares to place the pods.
func New(f *clusterstate.State, m *clusterstate.Model, totals *limits.Totals, sets *balance.Sets, pods []*index.Pod) *Packer {
	p := &Packer{state: f, model: m, totals: totals, sets: sets, options: make([]*option, len(f.Groups))}
	for _, g := range f.Groups {
		if t := m.Templates[g.ID]; t != nil {
			reason, _ := f.ScaleUpBlocked(g)
			p.options[g.ID] = &option{Group: g, template: t, share: totals.OfGroup(g), blocked: reason != "", size: g.Size()}
		}
	}
	p.readPriorities()
	p.groupPods(p.recallPurchases(pods))
	const checksPerPod, baseChecks = 200, 200_000
	p.checkBudget = m.Checks + baseChecks + checksPerPod*len(pods)
	return p
}

func (p *Packer) groupPods(pods []*index.Pod) {
	byShape, byNeeds := map[*index.SchedulingSpec]*equivalenceGroup{}, map[*fit.Needs]*equivalenceGroup{}
	for _, pod := range pods {
		needs := p.model.Needs(pod)
		k := byNeeds[needs]
		if k == nil {
			independent := p.model.Independent(needs)
			if k = byShape[pod.Replicas.Scheduling]; k == nil || !independent {
				k = &equivalenceGroup{needs: needs, independent: independent}
				p.podGroups = append(p.podGroups, k)
			}
			if byNeeds[needs] = k; independent {
				byShape[pod.Replicas.Scheduling] = k
			}
		}
		k.pods = append(k.pods, pod)
	}
	// A core and 4 GiB weigh the same, as they do on a general-purpose machine.
	const bytesPerMilliCPU = 4 << 30 / 1000
	for _, k := range p.podGroups {
		slices.SortFunc(k.pods, index.OldestFirst)
		k.wanted = len(k.pods)
		k.weight = float64(k.needs.Request[fit.CPU]) + float64(k.needs.Request[fit.Memory])/bytesPerMilliCPU
		k.gpu = slices.ContainsFunc(p.state.Groups, func(g *clusterstate.Group) bool {
			return k.pods[0].Spec().GetRequests().GetOther()[g.GPUResource] > 0
		})
	}
	slices.SortFunc(p.podGroups, func(a, b *equivalenceGroup) int {
		return cmp.Or(cmp.Compare(b.priority(), a.priority()), order.TrueFirst(a.gpu, b.gpu), order.TrueFirst(a.constrained(), b.constrained()),
			cmp.Compare(b.weight, a.weight), index.OldestFirst(a.pods[0], b.pods[0]))
	})
}

// constrained reports whether anything but room limits where the pods go.
func (k *equivalenceGroup) constrained() bool {
	constraints := k.pods[0].Spec().GetConstraints()
	return !k.independent || len(constraints.GetNodeSelector()) > 0 || constraints.GetNodeAffinity() != nil
}

// UseRoom places what fits on the nodes that are there or on the way.
func (p *Packer) UseRoom() {
	if len(p.podGroups) == 0 {
		p.finder = p.model.Finder(nil)
		return
	}
	p.finder = p.model.Finder(p.roomInOrder())
	p.placeOnRoom(p.podGroups)
}

// roomInOrder puts ready nodes before coming ones, plain before GPU, and full before empty, so
// that pending pods keep as few nodes from being removed as they can.
func (p *Packer) roomInOrder() []*fit.Node {
	var ready, readyGPU, coming, comingGPU []*fit.Node
	for _, node := range p.state.Nodes {
		if resource, _ := p.state.GPUs(node); node.State == clusterstate.Ready && resource == "" {
			ready = append(ready, p.model.Nodes[node.Rank])
		} else if node.State == clusterstate.Ready {
			readyGPU = append(readyGPU, p.model.Nodes[node.Rank])
		}
	}
	idle := func(node *fit.Node) float64 {
		return float64(node.Free[fit.CPU]) / float64(max(node.Allocatable[fit.CPU], 1))
	}
	for _, nodes := range [][]*fit.Node{ready, readyGPU} {
		slices.SortFunc(nodes, func(a, b *fit.Node) int { return cmp.Or(cmp.Compare(idle(a), idle(b)), cmp.Compare(a.ID, b.ID)) })
	}
	for _, g := range p.state.Groups {
		if g.GPUResource == "" {
			coming = append(append(coming, p.model.Starting[g.ID]...), p.model.Upcoming[g.ID]...)
		} else {
			comingGPU = append(append(comingGPU, p.model.Starting[g.ID]...), p.model.Upcoming[g.ID]...)
		}
	}
	return slices.Concat(ready, readyGPU, coming, comingGPU)
}

// placeOnRoom places what it can of the kinds without buying. One pod can make way for another, by
// affinity or by evening out a spread, so dependent kinds are tried until none moves.
func (p *Packer) placeOnRoom(kinds []*equivalenceGroup) {
	for again := false; ; again = true {
		placed := len(p.placed)
		for _, k := range kinds {
			if !again || !k.independent {
				p.useRoomFor(k)
			}
		}
		if len(p.placed) == placed {
			return
		}
	}
}

func (p *Packer) useRoomFor(k *equivalenceGroup) {
	for k.left() > 0 {
		var node *fit.Node
		if node, k.cursor = p.finder.Find(k.needs, k.cursor); node == nil {
			return
		}
		p.put(k, node)
	}
}

func (p *Packer) put(k *equivalenceGroup, node *fit.Node) {
	pod := k.pods[k.next]
	k.next++
	p.model.AddPod(p.model.Needs(pod), node)
	p.placed = append(p.placed, placement{k, pod, node})
}

// Unplaced returns the pods that have no place so far.
func (p *Packer) Unplaced() []*index.Pod {
	var pods []*index.Pod
	for _, k := range p.podGroups {
		pods = append(pods, k.pods[k.next:]...)
	}
	return pods
}

func (p *Packer) available(o *option) bool {
	return !o.blocked && o.bought < o.Room() && p.totals.Ceiling(o.share) == ""
}

func (p *Packer) open(o *option) *newNode {
	node := &newNode{Node: p.model.AddNode(o.template, fmt.Sprintf("%s/new-%d", o.Name, p.opened)), option: o}
	p.opened++
	p.finder.Add(node.Node)
	p.bought = append(p.bought, node)
	p.count(o, 1)
	return node
}

func (p *Packer) count(o *option, nodes int) {
	o.bought, o.size = o.bought+nodes, o.size+nodes
	p.totals.Add(o.share, nodes)
}

// Order buys up to so many nodes of a group whether or not pods need them, and returns how many
// the limits allowed. Pods are offered their room before anything else is bought.
func (p *Packer) Order(g *clusterstate.Group, nodes int) int {
	o, ordered := p.options[g.ID], 0
	for ; o != nil && ordered < nodes && p.available(o); ordered++ {
		p.open(o).ordered = true
	}
	return ordered
}

type checkpoint struct{ sim, placed, bought int }

func (p *Packer) checkpoint() checkpoint {
	return checkpoint{p.model.Mark(), len(p.placed), len(p.bought)}
}

func (p *Packer) rollBack(to checkpoint) {
	for _, placed := range p.placed[to.placed:] {
		placed.podGroup.next--
	}
	for _, node := range p.bought[to.bought:] {
		p.count(node.option, -1)
	}
	p.placed, p.bought = p.placed[:to.placed], p.bought[:to.bought]
	p.model.Undo(to.sim)
}
