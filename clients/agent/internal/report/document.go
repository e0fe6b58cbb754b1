package report

import (
	"time"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const maxBackoffMessage = 500

type object = map[string]any

// history remembers when each condition of the status took its present value.
type history struct {
	previous, current map[conditionID]transition
	now               time.Time
}

// conditionID has no group for the cluster as a whole.
type conditionID struct{ group, name string }

type transition struct {
	value string
	at    time.Time
}

// document lays the status out as Cluster Autoscaler does, for the tools that parse it.
func (h *history) document(status *pb.Status, now time.Time) object {
	h.previous, h.current, h.now = h.current, map[conditionID]transition{}, now
	groups := []object{}
	for _, group := range status.GetGroups() {
		groups = append(groups, h.group(group))
	}
	document := object{
		"time":             now.Format(timeLayout),
		"autoscalerStatus": "Running",
		"nodeGroups":       groups,
		"clusterWide": object{
			"health":    h.condition(conditionID{"", "health"}, health(status.GetHalted()), object{"nodeCounts": nodeCounts(status.GetNodes())}),
			"scaleUp":   h.condition(conditionID{"", "scaleUp"}, growth(status.GetNodes()), object{}),
			"scaleDown": h.candidates("", status.GetUnneededNodes()),
		},
	}
	if status.GetHalted() != "" {
		document["message"] = status.GetHalted()
	}
	for key, count := range map[string]int32{"unusedNodeGroups": status.GetUnusedGroups(), "omittedNodeGroups": status.GetOmittedGroups()} {
		if count > 0 {
			document[key] = count
		}
	}
	return document
}

func (h *history) group(group *pb.GroupStatus) object {
	name, scaleUp, details := group.GetName(), growth(group.GetNodes()), object{}
	switch {
	case group.GetUnavailable() != "":
		scaleUp = "Unhealthy"
	case group.GetBackoffUntil() != nil:
		scaleUp = "Backoff"
		details["backoffInfo"] = object{"errorCode": group.GetBackoffCode(), "errorMessage": cut(group.GetBackoffMessage(), maxBackoffMessage)}
	}
	return object{
		"name": name,
		"health": h.condition(conditionID{name, "health"}, health(group.GetUnavailable()), object{
			"nodeCounts":          nodeCounts(group.GetNodes()),
			"cloudProviderTarget": group.GetTargetSize(),
			"minSize":             group.GetMinSize(),
			"maxSize":             group.GetMaxSize(),
		}),
		"scaleUp":   h.condition(conditionID{name, "scaleUp"}, scaleUp, details),
		"scaleDown": h.candidates(name, group.GetUnneededNodes()),
	}
}

func (h *history) candidates(group string, count int32) object {
	value := "NoCandidates"
	if count > 0 {
		value = "CandidatesPresent"
	}
	return h.condition(conditionID{group, "scaleDown"}, value, object{"candidates": count})
}

func (h *history) condition(id conditionID, value string, details object) object {
	last := h.previous[id]
	if last.value != value {
		last = transition{value, h.now}
	}
	h.current[id] = last
	details["status"], details["lastProbeTime"], details["lastTransitionTime"] = value, h.now.Format(time.RFC3339), last.at.Format(time.RFC3339)
	return details
}

func health(trouble string) string {
	if trouble != "" {
		return "Unhealthy"
	}
	return "Healthy"
}

func growth(nodes *pb.NodeCounts) string {
	if nodes.GetUnregistered()+nodes.GetStarting() > 0 {
		return "InProgress"
	}
	return "NoActivity"
}

func nodeCounts(nodes *pb.NodeCounts) object {
	return object{
		"unregistered":     nodes.GetUnregistered(),
		"longUnregistered": nodes.GetLongUnregistered(),
		"registered": object{
			"total":        registered(nodes),
			"ready":        nodes.GetReady(),
			"notStarted":   nodes.GetStarting(),
			"suspended":    nodes.GetSuspended(),
			"beingDeleted": nodes.GetRemoving(),
			"unready":      object{"total": nodes.GetUnready()},
		},
	}
}

func registered(nodes *pb.NodeCounts) int32 {
	return nodes.GetReady() + nodes.GetUnready() + nodes.GetStarting() + nodes.GetSuspended() + nodes.GetRemoving()
}
