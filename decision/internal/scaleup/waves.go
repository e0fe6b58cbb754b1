package scaleup

import (
	"math"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/scaleup/binpack"
)

// The scheduler does not follow a plan. It deals pods out with little regard to their shape, so a
// mix in which each kind of machine counts on its own kind of pod is never filled as planned. And
// given all its nodes at once it spreads small pods over them and strands the large ones.
//
// So a live purchase for unlike pods that cannot be steered is made of one kind of machine, in which
// their shapes average out, and in waves: given fewer nodes than there are pods for, the scheduler
// fills them, and the next wave is packed for what is really left.
const (
	waveShare = 0.75
	// blendPremium is how many times the cheapest mix one kind of machine may cost, as planned.
	// Later waves are for a few kinds of large pods, which average out less well.
	blendPremium, laterBlendPremium = 1.3, 1.1
	// A purchase is staged only if it has this many nodes, and a pod that takes this much of one.
	minWaveNodes = 20
	bulkyShare   = 0.125
)

// staged reports whether the nodes opened so far are such a purchase or the rest of one, and how
// many waves their pods have had before.
func (p *Packer) staged() (staged bool, earlier int) {
	if !p.mayStage {
		return false, 0
	}
	if p.waves = p.state.Settings.ScaleUpWaves; p.canSteer() {
		p.waves = p.state.Settings.SteeredScaleUpWaves
	}
	if p.waves == 1 {
		return false, 0
	}
	nodes, optionOf := p.deferrable(), make([]*option, len(p.Model.Nodes))
	for _, node := range nodes {
		optionOf[node.ID] = node.option
	}
	var last *equivalenceGroup
	var unlike, bulky bool
	for _, placed := range p.placed {
		eg, o := placed.podGroup, optionOf[placed.node.ID]
		if o == nil || eg == last {
			continue
		}
		unlike = unlike || last != nil && !slices.Equal(last.needs.Request, eg.needs.Request)
		bulky = bulky || binpack.Share(eg.needs.Request, o.template.Free) >= bulkyShare
		earlier, last = max(earlier, int(p.purchases.records[placed.pod.Replicas.Scheduling.Hash].GetWaves())), eg
	}
	return unlike && bulky && (earlier > 0 || len(nodes) >= minWaveNodes), earlier
}

// deferrable returns the new nodes less those with a pod that must have its node at once.
func (p *Packer) deferrable() []*newNode {
	atOnce := map[*index.Pod]bool{}
	for _, r := range p.requests {
		if r.AtOnce {
			for _, pod := range r.Pods {
				atOnce[pod] = true
			}
		}
	}
	if len(atOnce) == 0 {
		return p.bought
	}
	urgent := make([]bool, len(p.Model.Nodes))
	for _, placed := range p.placed {
		urgent[placed.node.ID] = urgent[placed.node.ID] || atOnce[placed.pod]
	}
	return slices.DeleteFunc(slices.Clone(p.bought), func(node *newNode) bool { return urgent[node.ID] })
}

func (p *Packer) premium() float64 {
	if p.earlierWaves > 0 {
		return laterBlendPremium
	}
	return blendPremium
}

// wave returns the new nodes to ask for now, and which wave of their purchase they are: zero if it
// is not staged.
func (p *Packer) wave() (now []*newNode, number int) {
	if !p.blending {
		return p.bought, 0
	}
	number = p.earlierWaves + 1
	nodes := p.deferrable()
	if len(nodes) < minWaveNodes || number >= p.waves {
		return p.bought, number
	}
	all, taken, deferred := map[*stock]int{}, map[*stock]int{}, make([]bool, len(p.Model.Nodes))
	for _, node := range nodes {
		all[node.option.stock]++
	}
	for _, node := range nodes {
		of := node.option.stock
		taken[of]++
		deferred[node.ID] = !node.ordered && taken[of] > int(math.Ceil(waveShare*float64(all[of])))
	}
	return slices.DeleteFunc(slices.Clone(p.bought), func(node *newNode) bool { return deferred[node.ID] }), number
}
