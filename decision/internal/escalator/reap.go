package escalator

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/disruption"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// The reasons for which the policy keeps a node.
const (
	notTainted  = "NOT_TAINTED"
	isCordoned  = "CORDONED"
	gracePeriod = "GRACE_PERIOD"
	notEmpty    = "NOT_EMPTY"
)

// due is a node whose time has come.
type due struct {
	*member
	since time.Time
}

// Reap removes the nodes whose time has come and keeps the policy's others, so that ordinary
// scale-down sees none of them.
func (p *Policy) Reap(planner *disruption.Planner) {
	var nodes []due
	for _, g := range p.groups {
		nodes = append(nodes, g.reap(planner)...)
	}
	// The removals that may run at once go first to force taints, then to the oldest taints.
	slices.SortStableFunc(nodes, func(a, b due) int { return a.since.Compare(b.since) })
	for _, node := range nodes {
		planner.Retire(node.Node)
	}
	for _, o := range p.unlisted {
		for _, node := range p.state.Nodes {
			if node.Group != nil && !node.Group.Policy && o.labels(node) {
				planner.Hold(node, clusterstate.GroupUnavailable, "it has the label of the policy's group "+o.name+", and no provider lists "+o.providerGroup)
			}
		}
	}
}

func (g *group) reap(planner *disruption.Planner) (nodes []due) {
	cpu, memory := g.percents()
	reads := fmt.Sprintf("its group reads %.1f%%, and taints its oldest nodes below %d%%", max(cpu, memory), g.upper)
	growing := slices.ContainsFunc(g.members, func(m *member) bool { return m.was == tainted && m.standing == untainted })
	for _, m := range g.members {
		var since time.Time
		var reason, detail string
		switch m.standing {
		case untainted, leaving:
			reason, detail = notTainted, reads
		case cordoned:
			reason, detail = isCordoned, "the policy leaves a cordoned node alone"
		case forceTainted:
			if pod := planner.Occupant(m.Node); pod != nil {
				reason, detail = notEmpty, "it has the force taint, and goes once its pods have ended, such as "+pod.Key().String()
			}
		case tainted:
			since, reason, detail = g.judgeTainted(planner, m, growing)
		}
		if reason == "" {
			nodes = append(nodes, due{m, since})
		} else {
			planner.Hold(m.Node, reason, detail)
		}
	}
	return nodes
}

// judgeTainted says since when a node has been tainted, and why it must stay, if it must.
func (g *group) judgeTainted(planner *disruption.Planner, m *member, growing bool) (since time.Time, reason, detail string) {
	const maxSeconds = 1 << 37 // within what a timestamp can hold
	value := m.Taint(keys.EscalatorTaint).GetValue()
	seconds, err := strconv.ParseInt(value, 10, 64)
	if err != nil || seconds < 0 || seconds > maxSeconds {
		detail = fmt.Sprintf("its taint %s has the value %.40q, which is no time in Unix seconds", keys.EscalatorTaint, value)
		g.state.Warn("node %s is never removed: %s", m.Name, detail)
		return since, gracePeriod, detail
	}
	since = time.Unix(seconds, 0).UTC()
	at := func(length time.Duration) string { return since.Add(length).Format(time.RFC3339) }
	switch occupant := planner.Occupant(m.Node); {
	case m.Node.Node.GetAnnotations()[keys.EscalatorNoDelete] != "":
		return since, disruption.Disabled, "it is annotated " + keys.EscalatorNoDelete
	case !g.past(since, g.soft):
		return since, gracePeriod, "it is tainted, and goes after " + at(g.soft) + " if it is empty"
	case occupant != nil && !g.past(since, g.hard):
		return since, notEmpty, "it is tainted and still runs pod " + occupant.Key().String() + ", and is drained after " + at(g.hard)
	case m.unhealthy:
	case g.paused:
		return since, clusterstate.GroupUnavailable, g.Unhealthy
	case growing || g.locked():
		return since, disruption.CoolingDown, "its group has just grown, and may need it back"
	}
	return since, "", ""
}
