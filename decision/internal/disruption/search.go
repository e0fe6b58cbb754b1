package disruption

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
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
	// cursors skip the nodes that an independent scheduling spec is known not to fit.
	cursors   map[*index.SchedulingSpec]int
	maxChecks int
	// supports are what the moved pods' affinities rest on, each with a pod that does.
	supports []support
}

type support struct {
	fit.Support
	pod *index.Pod
}

// newSearch offers room first on the nodes that stay anyway, then on those that a dry run has yet to
// judge, then on the candidates that are least likely to go. A node that takes a pod stays, so that
// no pod is moved twice.
func (p *Planner) newSearch(candidates []*candidate) *search {
	s := &search{
		Planner: p, mark: p.model.Mark(), maxChecks: p.model.Checks + baseChecks,
		guests: map[int]*index.Pod{}, cursors: map[*index.SchedulingSpec]int{},
	}
	isCandidate, moving := make([]bool, len(p.state.Nodes)), 0
	for _, c := range candidates {
		isCandidate[c.Rank] = true
		moving += len(c.moving)
	}
	s.maxChecks += 2 * checksPerPod * moving
	var plain, gpu, rehearsed []*fit.Node
	offer := func(node *clusterstate.Node) {
		if moving == 0 || node.State != clusterstate.Ready || p.judged[node.Rank].proposed.Traits().RoomBought {
			return
		}
		switch home := p.model.Nodes[node.Rank]; {
		case isCandidate[node.Rank]:
			plain = append(plain, home)
		case p.judged[node.Rank].rehearsed && !p.judged[node.Rank].kept.Given():
			rehearsed = append(rehearsed, home)
		case node.Accelerators.Any():
			gpu = append(gpu, home)
		default:
			plain = append(plain, home)
		}
	}
	for _, node := range p.state.Nodes {
		if !isCandidate[node.Rank] {
			offer(node)
		}
	}
	plain = slices.Concat(plain, gpu, rehearsed)
	for _, c := range slices.Backward(candidates) {
		offer(c.Node)
	}
	s.finder = p.model.Finder(plain)
	return s
}

// run returns the candidates that can all go together, and keeps the others.
func (s *search) run(candidates []*candidate) (unneeded []*candidate) {
	for _, c := range candidates {
		if s.take(c) {
			unneeded = append(unneeded, c)
		}
	}
	return unneeded
}

// start is run for nodes that are to go now. Only one whose pods have found room takes a place in flight.
func (s *search) start(candidates []*candidate) (going []*candidate) {
	for _, c := range candidates {
		if why := s.noPlaceInFlight(c); why.Given() {
			s.keep(c.Node, why)
		} else if s.take(c) {
			s.countInFlight(c, 1)
			going = append(going, c)
		}
	}
	return going
}

// take counts the candidate as gone and its pods as moved, or keeps it and reports false.
func (s *search) take(c *candidate) bool {
	why := s.minimumBroken(c.Node)
	switch guest := s.guests[c.Rank]; {
	case why.Given():
	case guest != nil:
		why = reasons.Because(reasons.NeededForPod, "it would take pod "+guest.Key().String()+" from node "+guest.Host.Name)
	case len(c.moving) > 0 && s.model.Checks > s.maxChecks:
		why = reasons.Because(reasons.NotExamined, "the round's search ran out before it")
	case c.hasAffinity():
		why = s.stranded(c, false)
	}
	if !why.Given() {
		if unplaceable := s.move(c); unplaceable != nil {
			why = reasons.Because(reasons.NoPlaceToMovePods, "pod "+unplaceable.Key().String()+" fits on no node that stays")
		}
	}
	if why.Given() {
		s.keep(c.Node, why)
		s.judged[c.Rank].noRoom = true
		return false
	}
	s.countGone(c.Node, 1)
	return true
}

// move places all the candidate's pods, or changes nothing and returns one that has no place.
// A pod with few places to go may have lost its own to one with many, so it is then tried first.
func (s *search) move(c *candidate) (unplaceable *index.Pod) {
	unplaceable = s.moveInOrder(c)
	if at := len(c.homes); unplaceable != nil && 0 < at && at < len(c.moving) && s.choosy(unplaceable) {
		copy(c.moving[1:], c.moving[:at])
		c.moving[0] = unplaceable
		if s.moveInOrder(c) == nil {
			return nil
		}
	}
	return unplaceable
}

func (s *search) choosy(pod *index.Pod) bool {
	constraints := pod.Spec().GetConstraints()
	return len(constraints.GetNodeSelector()) > 0 || constraints.GetNodeAffinity() != nil || !s.model.Independent(s.model.Needs(pod))
}

func (s *search) moveInOrder(c *candidate) (unplaceable *index.Pod) {
	mark := s.model.Mark()
	s.model.Close(c.Node)
	c.homes = c.homes[:0]
	for _, pod := range c.moving {
		needs, scheduling := s.model.Needs(pod), pod.Replicas.Scheduling
		var home *fit.Node
		if s.model.Independent(needs) {
			home, s.cursors[scheduling] = s.finder.Find(needs, s.cursors[scheduling])
		} else {
			home, _ = s.finder.Find(needs, 0)
		}
		if home == nil {
			unplaceable = pod
			break
		}
		s.model.AddPod(needs, home)
		c.homes = append(c.homes, home)
	}
	if unplaceable == nil && len(c.moving) > 0 {
		if lost := slices.IndexFunc(s.supports, func(one support) bool { return !one.Holds() }); lost >= 0 {
			unplaceable = s.supports[lost].pod
		}
	}
	if unplaceable != nil {
		s.model.Undo(mark)
		for _, tried := range c.moving[:len(c.homes)] {
			delete(s.cursors, tried.Replicas.Scheduling)
		}
		return unplaceable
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

// holdProtectedRoom gives their room back to the expendable pods that ask not to be evicted, so
// that no drain has them preempted.
func (p *Planner) holdProtectedRoom() {
	if !p.state.HasExpendable {
		return
	}
	var message pb.Pod
	for _, node := range p.state.Nodes {
		for _, pod := range node.Pods {
			if !p.state.Expendable(pod) || node.State == clusterstate.Removing {
				continue
			}
			pod.Describe(&message)
			if fate, _ := p.drain(true).Judge(&message, true); fate == drainrules.Blocks {
				p.model.SetPassing(pod, 0)
			}
		}
	}
}

// rehome places those of the candidate's pods that fit somewhere, so that ordinary scale-down does
// not take their room. The others are bought for once the drain is under way.
func (p *Planner) rehome(c *candidate) {
	finder := p.newSearch([]*candidate{c}).finder
	p.model.Close(c.Node)
	c.moving = slices.DeleteFunc(c.moving, func(pod *index.Pod) bool {
		needs := p.model.Needs(pod)
		home, _ := finder.Find(needs, 0)
		if home == nil || pod.Replicas.OwnerKind == "" {
			return true
		}
		p.model.AddPod(needs, home)
		p.model.Awaited[home.ID] = cmp.Or(p.model.Awaited[home.ID], pod)
		c.homes = append(c.homes, home)
		return false
	})
}
