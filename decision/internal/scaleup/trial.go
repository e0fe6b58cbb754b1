package scaleup

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/demand"
)

// Fork returns a packer for further requests, on the model as it now stands. It offers their pods
// only the nodes that it buys itself, in one wave. Discard makes a trial of it.
func (p *Packer) Fork(requests ...*demand.Request) *Packer {
	fork := &Packer{Model: p.Model, Totals: p.Totals, Sets: p.Sets, state: p.state, priorities: p.priorities, requests: requests}
	fork.prepare(demand.Admitted(requests))
	return fork
}

// IfKept returns the packer that New would, had the nodes' drains been cancelled.
func (p *Packer) IfKept(nodes []*clusterstate.Node) *Packer {
	kept := map[*clusterstate.Node]bool{}
	for _, node := range nodes {
		kept[node] = true
	}
	requests := slices.DeleteFunc(slices.Clone(p.requests), func(r *demand.Request) bool { return kept[r.From] })
	return New(p.state.IfKept(nodes), p.priorities, requests)
}

// Discard takes back every change to the model since the fork, and the fork's own to the totals.
func (p *Packer) Discard() { p.rollBack(checkpoint{sim: p.start}) }

// Place puts one more request on the nodes that a fork has bought: all its pods or, if it reports
// false, none. The node that they come from is closed.
func (p *Packer) Place(r *demand.Request) bool {
	first := p.Model.Needs(r.Pods[0]).Request
	if !slices.ContainsFunc(p.bought, func(node *newNode) bool { return node.Free.Holds(first) }) {
		return false
	}
	start := p.checkpoint()
	if r.From != nil {
		p.Model.Close(r.From)
	}
	podGroups := p.groupPods(r.Pods)
	p.placeOnRoom(podGroups)
	if len(unplaced(podGroups)) > 0 {
		p.rollBack(start)
		return false
	}
	return true
}
