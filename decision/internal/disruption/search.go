package disruption

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
)

// The search's bound on the fits that it tries, as a base and an amount for each pod to move.
const baseChecks, checksPerPod = 5_000_000, 100

// search moves candidates' pods onto the nodes that stay.
type search struct {
	*Planner
	finder *fit.Finder
	mark   int
	// guests names, by node ID, a pod that has been moved there.
	guests map[int]*index.Pod
	// cursors skip the nodes that an independent shape is known not to fit.
	cursors   map[*index.SchedulingSpec]int
	maxChecks int
	// supports are what the moved pods' affinities rest on, each with a pod that does.
	supports []support
}

type support struct {
	fit.Support
	pod *index.Pod
}

// newSearch offers room first on the nodes that stay anyway, then on the candidates that are least
// likely to go. A node that takes a pod stays, so that no pod is moved twice.
func (p *Planner) newSearch(candidates []*candidate) *search {
	s := &search{Planner: p, mark: p.model.Mark(), guests: map[int]*index.Pod{}, cursors: map[*index.SchedulingSpec]int{}, maxChecks: p.model.Checks + baseChecks}
	isCandidate, moving := make([]bool, len(p.state.Nodes)), 0
	for _, c := range candidates {
		isCandidate[c.Rank] = true
		moving += len(c.moving)
	}
	s.maxChecks += 2 * checksPerPod * moving
	var plain, gpu []*fit.Node
	offer := func(node *clusterstate.Node) {
		if moving == 0 || node.State != clusterstate.Ready || p.isReplaced(node) {
			return
		}
		if resource, _ := p.state.GPUs(node); resource != "" && !isCandidate[node.Rank] {
			gpu = append(gpu, p.model.Nodes[node.Rank])
		} else {
			plain = append(plain, p.model.Nodes[node.Rank])
		}
	}
	for _, node := range p.state.Nodes {
		if !isCandidate[node.Rank] {
			offer(node)
		}
	}
	plain = append(plain, gpu...)
	for _, c := range slices.Backward(candidates) {
		offer(c.Node)
	}
	s.finder = p.model.Finder(plain)
	return s
}

// run returns the candidates that can all go together, and keeps the others.
func (s *search) run(candidates []*candidate) []*candidate {
	var unneeded []*candidate
	for _, c := range candidates {
		reason, detail := s.minimumBroken(c.Node)
		switch guest := s.guests[c.Rank]; {
		case reason != "":
		case guest != nil:
			reason, detail = neededForPod, "it would take pod "+guest.Key().String()+" from node "+guest.Host.Name
		case len(c.moving) > 0 && s.model.Checks > s.maxChecks:
			reason, detail = notExamined, "the round's search ran out before it"
		default:
			if stranded := s.move(c); stranded != nil {
				reason, detail = noPlaceToMovePods, "pod "+stranded.Key().String()+" fits on no node that stays"
			}
		}
		if reason != "" {
			s.Keep(c.Node, reason, detail)
			if c.replaced && reason != neededForPod {
				s.abandonReplacement(detail)
			}
			continue
		}
		s.countGone(c.Node, 1)
		unneeded = append(unneeded, c)
	}
	return unneeded
}

// move places all the candidate's pods, or changes nothing and returns one that has no place.
// A pod with few places to go may have lost its own to one with many, so it is then tried first.
func (s *search) move(c *candidate) (stranded *index.Pod) {
	stranded = s.moveInOrder(c)
	if at := len(c.homes); stranded != nil && 0 < at && at < len(c.moving) && s.choosy(stranded) {
		copy(c.moving[1:], c.moving[:at])
		c.moving[0] = stranded
		if s.moveInOrder(c) == nil {
			return nil
		}
	}
	return stranded
}

func (s *search) choosy(pod *index.Pod) bool {
	constraints := pod.Spec().GetConstraints()
	return len(constraints.GetNodeSelector()) > 0 || constraints.GetNodeAffinity() != nil || !s.model.Independent(s.model.Needs(pod))
}

func (s *search) moveInOrder(c *candidate) (stranded *index.Pod) {
	mark := s.model.Mark()
	s.model.Close(c.Node)
	c.homes = c.homes[:0]
	for _, pod := range c.moving {
		needs, shape := s.model.Needs(pod), pod.Replicas.Scheduling
		var home *fit.Node
		if s.model.Independent(needs) {
			home, s.cursors[shape] = s.finder.Find(needs, s.cursors[shape])
		} else {
			home, _ = s.finder.Find(needs, 0)
		}
		if home == nil {
			stranded = pod
			break
		}
		s.model.AddPod(needs, home)
		c.homes = append(c.homes, home)
	}
	if stranded == nil && len(c.moving) > 0 {
		if lost := slices.IndexFunc(s.supports, func(one support) bool { return !one.Holds() }); lost >= 0 {
			stranded = s.supports[lost].pod
		}
	}
	if stranded != nil {
		s.model.Undo(mark)
		for _, tried := range c.moving[:len(c.homes)] {
			delete(s.cursors, tried.Replicas.Scheduling)
		}
		return stranded
	}
	for i, home := range c.homes {
		for _, needed := range s.model.Supports(s.model.Needs(c.moving[i]), home) {
			if !slices.ContainsFunc(s.supports, func(one support) bool { return one.Support == needed }) {
				s.supports = append(s.supports, support{needed, c.moving[i]})
			}
		}
		if s.guests[home.ID] == nil {
			s.guests[home.ID] = c.moving[i]
		}
	}
	return nil
}

// takeBack undoes a run.
func (s *search) takeBack(unneeded []*candidate) {
	s.model.Undo(s.mark)
	clear(s.guests)
	clear(s.cursors)
	s.supports = nil
	s.maxChecks += s.model.Checks
	for _, c := range unneeded {
		s.countGone(c.Node, -1)
	}
}
