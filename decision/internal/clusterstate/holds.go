package clusterstate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/kube/hold"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// A hold is made with its purchase, and belongs to no machine until one of its group registers. It
// ends soon after that node has opened to all pods, or when the group expects too few machines.

// Holds take no more of the ledger than holdsShare, and none is made once it is fuller than holdsBelow.
// Together they stay under shedAbove.
const holdsShare, holdsBelow ledger.Share = 0.2, 0.5

// Hold says which pods one machine is for.
type Hold struct {
	ID    uint64
	Group *Group
	// Node is nil until one has registered for it.
	Node *Node

	set    *pb.HoldSet
	record *pb.Hold
}

// Places must not be changed.
func (h *Hold) Places() []*pb.Place { return h.record.GetPlaces() }

// Unheld says why its node is not held, or is empty.
func (h *Hold) Unheld() string { return h.record.GetUnheld() }

// reconcileHolds gives the holds their nodes, and ends those that are over.
func (s *State) reconcileHolds(last *pb.Ledger) {
	if !s.Steering {
		s.ledger.Steering = nil
		return
	}
	steering := cmp.Or(s.ledger.GetSteering(), new(pb.Steering))
	s.ledger.Steering = steering
	taken := map[*Node]bool{}
	for _, set := range steering.GetSets() {
		for _, record := range set.GetHolds() {
			s.Work.Spend(5)
			h := &Hold{ID: hold.ID(set, record), Group: s.Group(record.GetGroup()), Node: s.Node(record.GetNode()), set: set, record: record}
			lost := record.GetNode() != "" && (h.Node == nil || h.Node.Node.GetUid() != record.GetNodeUid() || taken[h.Node])
			if h.Group != nil && h.Group.Template != nil && !h.Group.DryRun && !lost && s.within(hold.Lifetime, set.GetTime()) {
				s.Holds, taken[h.Node] = append(s.Holds, h), true
			}
		}
	}
	s.giveArrivalsHolds(taken)
	s.followLandings()
	s.keepHolds(s.Holds)
	s.judgeEndedSets()
	s.MayHold = !s.steeringPaused() && last.GetShedSteps() == 0 && ledger.Within(last, holdsBelow)
}

func (s *State) giveArrivalsHolds(taken map[*Node]bool) {
	for g, waiting := range s.waitingHolds() {
		for _, node := range g.Nodes {
			if !node.arrived || taken[node] {
				continue
			}
			if h := waiting.next(node.Platform.Zone); h != nil {
				h.Node, h.record.Node, h.record.NodeUid = node, node.Name, node.Node.GetUid()
			}
		}
	}
}

// holdQueue is a group's holds that have no node, oldest first.
type holdQueue []*Hold

func (s *State) waitingHolds() map[*Group]*holdQueue {
	queues := map[*Group]*holdQueue{}
	for _, h := range s.Holds {
		if h.Node == nil {
			queues[h.Group] = cmp.Or(queues[h.Group], new(holdQueue))
			*queues[h.Group] = append(*queues[h.Group], h)
		}
	}
	return queues
}

// next takes the first hold that needs the zone, or else that needs none, or else the first of all.
func (q *holdQueue) next(zone string) *Hold {
	if len(*q) == 0 {
		return nil
	}
	at := 0
	if len((*q)[0].Group.Zones) > 0 {
		if at = slices.IndexFunc(*q, func(h *Hold) bool { return h.record.GetZone() == zone }); at < 0 {
			at = max(slices.IndexFunc(*q, func(h *Hold) bool { return h.record.GetZone() == "" }), 0)
		}
	}
	h := (*q)[at]
	copy((*q)[1:], (*q)[:at])
	*q = (*q)[1:]
	return h
}

// Machine is a node of the model that is on its way or new.
type Machine struct {
	*fit.Node
	Group    *Group
	Template *fit.Template
	// Zone is empty unless the group spans several.
	Zone string
	// Hold is nil if the ledger has none for it.
	Hold *Hold
}

// Machines returns the nodes of the holds, in their order, and then the upcoming ones that have none. A
// hold for which its group expects no machine any more is left out.
func (m *Model) Machines() (machines []Machine) {
	s := m.state
	if !s.Steering {
		return nil
	}
	waiting, upcoming, spare := s.waitingHolds(), map[*Hold]Machine{}, []Machine(nil)
	for _, g := range s.Groups {
		for _, node := range m.Upcoming[g.ID] {
			s.Work.Spend(5)
			machine := Machine{Node: node, Group: g, Template: m.variantOf[node.ID].Template, Zone: m.variantOf[node.ID].Zone}
			if waiting[g] != nil {
				machine.Hold = waiting[g].next(machine.Zone)
			}
			if machine.Hold != nil {
				upcoming[machine.Hold] = machine
			} else if !g.DryRun {
				spare = append(spare, machine)
			}
		}
	}
	for _, h := range s.Holds {
		if machine, expected := upcoming[h]; expected {
			machines = append(machines, machine)
		} else if h.Node != nil {
			template := cmp.Or(m.TemplateOf(h.Node), m.Templates[h.Group.ID])
			machines = append(machines, Machine{Node: m.Nodes[h.Node.Rank], Group: h.Group, Template: template, Hold: h})
		}
	}
	return append(machines, spare...)
}

// HoldPlan is what a packing has for one machine.
type HoldPlan struct {
	// Hold is nil for a new one.
	Hold  *Hold
	Group *Group
	// The rest are as in [pb.Hold].
	Zone, Unheld                    string
	Places                          []*pb.Place
	AwaitedTaints, AwaitedResources []string
}

// SetHolds replaces the holds. One that has a node stays until its pods have been counted.
func (r *Recorder) SetHolds(plans []HoldPlan) {
	s := r.s
	if !s.Steering {
		return
	}
	// No two committed ledgers share these three.
	id := ledger.Hash(fmt.Sprint(s.ledger.GetId(), "/", s.ledger.GetEpoch(), "/", s.ledger.GetRevision()))
	set, kept := &pb.HoldSet{Id: id, Time: s.stamp()}, []*Hold(nil)
	for _, plan := range plans {
		record := &pb.Hold{Number: uint32(len(set.GetHolds())), Group: plan.Group.Name}
		switch h := plan.Hold; {
		case len(plan.Places) == 0 && (h == nil || h.Node == nil):
			continue
		case h == nil:
			set.Holds = append(set.Holds, record)
		default:
			record, kept = h.record, append(kept, h)
		}
		if record.GetNode() == "" {
			record.Zone = plan.Zone
		}
		if record.GetOpened() == nil {
			record.Places, record.Unheld = plan.Places, plan.Unheld
			record.AwaitedTaints, record.AwaitedResources = plan.AwaitedTaints, plan.AwaitedResources
		}
	}
	s.keepHolds(kept)
	s.judgeEndedSets()
	steering := s.ledger.GetSteering()
	for ; len(set.GetHolds()) > 0; set.Holds = set.Holds[:len(set.Holds)/2] {
		if sets := append(slices.Clip(steering.GetSets()), set); ledger.Within(&pb.Ledger{Steering: &pb.Steering{Sets: sets}}, holdsShare) {
			steering.Sets = sets
			break
		}
	}
	s.warnOfSteering()
}

// keepHolds drops all others from the ledger.
func (s *State) keepHolds(holds []*Hold) {
	for _, set := range s.ledger.GetSteering().GetSets() {
		set.Holds = nil
	}
	for _, h := range holds {
		h.set.Holds = append(h.set.Holds, h.record)
	}
	s.Holds = holds
}
