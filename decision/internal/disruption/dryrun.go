package disruption

import (
	"cmp"
	"maps"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
)

func (p *Planner) inDryRun(node *clusterstate.Node) bool {
	g := p.state.Owner(node)
	return g != nil && g.DryRun
}

// rehearse judges the proposals of groups in dry run on what the others have left, and then gives
// back all that they took. Their nodes do not go, so they would take it again in every round.
func (p *Planner) rehearse(proposals []Proposal) {
	if len(proposals) == 0 {
		return
	}
	mark, awaited, earnest := p.model.Mark(), maps.Clone(p.model.Awaited), len(p.going)
	for _, c := range p.going {
		for i, home := range c.homes {
			p.model.Awaited[home.ID] = cmp.Or(p.model.Awaited[home.ID], c.moving[i])
		}
	}
	p.admit(proposals)
	for _, c := range p.going[earnest:] {
		p.countGone(c.Node, -1)
		p.countInFlight(c, -1)
	}
	p.going, p.model.Awaited = p.going[:earnest], awaited
	p.model.Undo(mark)
}
