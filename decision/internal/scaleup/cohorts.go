package scaleup

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
)

// cohort is pending pods that must share a host or a zone with other pending pods. Where the first of
// them goes decides whether the rest fit, so that place is chosen by trying each.
type cohort struct {
	// seekers have the affinity, and anchors are what they seek. Pods that seek each other are both.
	seekers, anchors []*equivalenceGroup
}

// left counts the seeking pods that have no place.
func (c *cohort) left() (pods int) {
	for _, eg := range c.seekers {
		pods += eg.left()
	}
	return pods
}

// affinitiesAmong returns which of the pods' replica groups each one seeks, and all that are sought.
func (p *Packer) affinitiesAmong(pods []*index.Pod) (seeks map[*index.ReplicaGroup][]*index.ReplicaGroup, sought map[*index.ReplicaGroup]bool) {
	seeks, sought = map[*index.ReplicaGroup][]*index.ReplicaGroup{}, map[*index.ReplicaGroup]bool{}
	for _, pod := range pods {
		if len(pod.Spec().GetConstraints().GetAffinity()) == 0 {
			continue
		}
		if _, known := seeks[pod.Replicas]; !known {
			seeks[pod.Replicas] = p.Model.Sought(p.Model.Needs(pod))
			for _, replicas := range seeks[pod.Replicas] {
				sought[replicas] = true
			}
		}
	}
	return seeks, sought
}

// findCohorts joins the equivalence groups that seek each other, directly or not, and keeps their order.
func findCohorts(podGroups []*equivalenceGroup) (cohorts []*cohort) {
	if !slices.ContainsFunc(podGroups, func(eg *equivalenceGroup) bool { return len(eg.seeks) > 0 }) {
		return nil
	}
	// leader is a union-find over the replica groups that have pending pods which are not independent.
	leader := map[*index.ReplicaGroup]*index.ReplicaGroup{}
	find := func(replicas *index.ReplicaGroup) *index.ReplicaGroup {
		for leader[replicas] != replicas {
			leader[replicas], replicas = leader[leader[replicas]], leader[replicas]
		}
		return replicas
	}
	for _, eg := range podGroups {
		if !eg.independent {
			leader[eg.pods[0].Replicas] = eg.pods[0].Replicas
		}
	}
	seeker, anchor := map[*index.ReplicaGroup]bool{}, map[*index.ReplicaGroup]bool{}
	for _, eg := range podGroups {
		own := eg.pods[0].Replicas
		if seeker[own] {
			continue
		}
		for _, other := range eg.seeks {
			if leader[other] != nil {
				seeker[own], anchor[other] = true, true
				leader[find(other)] = find(own)
			}
		}
	}
	byLeader := map[*index.ReplicaGroup]*cohort{}
	for _, eg := range podGroups {
		own := eg.pods[0].Replicas
		if !seeker[own] && !anchor[own] {
			continue
		}
		c := byLeader[find(own)]
		if c == nil {
			c = new(cohort)
			byLeader[find(own)], cohorts = c, append(cohorts, c)
		}
		if seeker[own] {
			c.seekers = append(c.seekers, eg)
		}
		if anchor[own] {
			c.anchors = append(c.anchors, eg)
		}
	}
	return cohorts
}

// seat puts one anchor on the node and lets the seekers follow it, onto new nodes too if it may buy.
// It returns the anchor's group or, having changed nothing, nil if no seeker gained a place.
func (p *Packer) seat(c *cohort, node *fit.Node, buy bool) *equivalenceGroup {
	left := c.left()
	for _, eg := range c.anchors {
		if eg.left() == 0 || p.Model.Check(eg.needs, node) != fit.Fits {
			continue
		}
		start := p.checkpoint()
		p.put(eg, node)
		p.placeOnRoom(c.seekers)
		if buy {
			p.buyFor(c.seekers)
		}
		if c.left() < left {
			return eg
		}
		p.rollBack(start)
	}
	return nil
}

// seatOnRoom seats the cohort on nodes that are there or on the way. It does not spend the last
// anchor on a place that leaves seekers out.
func (p *Packer) seatOnRoom(c *cohort) {
	p.placeOnRoom(slices.DeleteFunc(slices.Clone(c.seekers), func(eg *equivalenceGroup) bool { return slices.Contains(c.anchors, eg) }))
	for _, node := range p.finder.Nodes() {
		if c.left() == 0 || p.Model.Checks > p.checkBudget {
			return
		}
		start := p.checkpoint()
		seated := p.seat(c, node, false)
		if seated == nil || c.left() == 0 {
			continue
		}
		if !slices.ContainsFunc(c.anchors, func(eg *equivalenceGroup) bool { return eg.left() > 0 && len(eg.seeks) == 0 }) {
			p.rollBack(start)
		}
	}
}

// buyForCohorts seats each cohort with a member among the equivalence groups on new nodes of the
// option that places most of it. The expanders, the price and then preferences choose among equals.
func (p *Packer) buyForCohorts(podGroups []*equivalenceGroup) {
	for _, c := range p.cohorts {
		concerned := func(eg *equivalenceGroup) bool { return slices.Contains(podGroups, eg) }
		if c.left() == 0 || len(podGroups) < len(p.podGroups) && !slices.ContainsFunc(slices.Concat(c.anchors, c.seekers), concerned) {
			continue
		}
		field, trials := []*option(nil), map[*option]trial{}
		for _, o := range p.seatsFor(c) {
			if p.Model.Checks > p.checkBudget {
				break
			}
			start, left := p.checkpoint(), c.left()
			p.seatOnNew(c, o)
			tried := p.trialSince(start)
			tried.pods = float64(left - c.left())
			p.rollBack(start)
			if tried.pods > 0 {
				field, trials[o] = append(field, o), tried
			}
		}
		field = lowest(field, func(o *option) float64 { return -trials[o].pods })
		field = p.narrow(field, p.state.Settings.Expander, func(o *option) trial { return trials[o] })
		if len(field) == 0 {
			continue
		}
		cheapest := lowest(slices.Clone(field), func(o *option) float64 { return trials[o].cost })
		rivals := slices.DeleteFunc(field, func(o *option) bool {
			return slices.Contains(cheapest, o) || !p.Sets.AboutSamePrice(trials[o].cost, trials[cheapest[0]].cost)
		})
		var takes []take
		for _, eg := range slices.Concat(c.anchors, c.seekers) {
			takes = append(takes, take{eg, eg.left()})
		}
		p.seatOnNew(c, p.choose(cheapest, rivals, takes))
	}
}

// seatsFor returns the options on which an anchor could start the cohort. GPU nodes are among them
// for a plain anchor only if a seeker needs one.
func (p *Packer) seatsFor(c *cohort) []*option {
	anchors := unplaced(c.anchors)
	if !slices.ContainsFunc(c.seekers, func(eg *equivalenceGroup) bool { return eg.gpu }) {
		return p.field(anchors)
	}
	return slices.DeleteFunc(slices.Clone(p.options), func(o *option) bool {
		return !p.available(o) || !slices.ContainsFunc(anchors, func(eg *equivalenceGroup) bool { return p.holds(o, eg) })
	})
}

func (p *Packer) seatOnNew(c *cohort, o *option) {
	for c.left() > 0 && p.canGrow(o.stock) {
		if !p.available(o) {
			o = o.next()
		}
		start := p.checkpoint()
		if p.seat(c, p.open(o).Node, true) == nil {
			p.rollBack(start)
			return
		}
	}
}
