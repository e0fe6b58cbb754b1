package scenarios

import (
	"cmp"
	"fmt"
	"strconv"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	"github.com/plimsoll-dev/plimsoll/test/internal/world"
)

// holds returns the ledger's, of a group or of all.
func (s *scenario) holds(group string) (holds []*pb.Hold, err error) {
	if group != "" {
		_, err = s.Group(group)
	}
	for _, set := range s.Ledger().GetSteering().GetSets() {
		for _, h := range set.GetHolds() {
			if group == "" || h.GetGroup() == group {
				holds = append(holds, h)
			}
		}
	}
	return holds, err
}

func holds(s *scenario, group string) (string, error) {
	holds, err := s.holds(group)
	return strconv.Itoa(len(holds)), err
}

// places says how many pods each hold is for, and where they are to go as far as that is known.
func places(s *scenario, group string) (string, error) {
	holds, err := s.holds(group)
	var items []string
	for _, h := range holds {
		var pods int32
		for _, place := range h.GetPlaces() {
			pods += place.GetCount()
		}
		item := fmt.Sprint(pods)
		if h.GetNode() != "" {
			item += " on " + h.GetNode()
		} else if h.GetZone() != "" {
			item += " in " + h.GetZone()
		}
		items = append(items, item)
	}
	return list(items), err
}

func held(s *scenario, _ string) (string, error) {
	var names []string
	for _, node := range s.Nodes() {
		if world.Held(node) {
			names = append(names, node.Name)
		}
	}
	return list(names), nil
}

// tolerations is the most holds that any one of the pods has been steered to.
func tolerations(s *scenario, workload string) (string, error) {
	pods, err := s.pods(workload)
	most := 0
	for _, pod := range pods {
		most = max(most, world.Tolerations(pod))
	}
	return strconv.Itoa(most), err
}

// steeringFailure is the cause that the status gives for the last failure.
func steeringFailure(s *scenario, _ string) (string, error) {
	plan, err := s.plan()
	return cmp.Or(plan.GetStatus().GetSteering().GetLastFailure(), list(nil)), err
}

func landed(s *scenario, _ string) (string, error) {
	asPlanned, steered := s.Landings()
	return fmt.Sprint(asPlanned, " of ", steered), nil
}

// steeringStatus leaves out the counts that are zero.
func steeringStatus(s *scenario, _ string) (string, error) {
	plan, err := s.plan()
	status := plan.GetStatus().GetSteering()
	if status == nil {
		return "off", err
	}
	var items []string
	add := func(given bool, words ...any) {
		if given {
			items = append(items, fmt.Sprint(words...))
		}
	}
	var unheld int32
	for _, machines := range status.GetUnheld() {
		unheld += machines
	}
	add(status.GetHolds() != 0, status.GetHolds(), " to hold")
	add(status.GetHeldNodes() != 0, status.GetHeldNodes(), " held")
	add(unheld != 0, unheld, " unheld")
	add(status.GetPlannedPods() != 0, status.GetPodsAsPlanned(), " of ", status.GetPlannedPods(), " as planned")
	add(status.GetFailure() != "", "failing")
	add(status.GetPausedUntil() != nil, "paused for ", status.GetPausedUntil().AsTime().Sub(s.Now()))
	return list(items), err
}
