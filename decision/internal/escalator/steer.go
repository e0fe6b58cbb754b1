package escalator

import (
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/disruption"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
)

// scan is how often Escalator looks at a group. Its files' removal rates are for that period,
// however often rounds come.
const scan = time.Minute

// Active reports whether any group follows the policy.
func (p *Policy) Active() bool { return len(p.groups) > 0 }

// Reconcile reads each group, and taints, untaints and orders nodes by the reading. homeless are the
// pods for which the model has no room. It reports whether any node's taints have changed.
func (p *Policy) Reconcile(m *clusterstate.Model, pending, homeless []*index.Pod) (changed bool) {
	for i, demand := range p.pendingDemand(m, pending) {
		g := p.groups[i]
		if g.active() {
			g.taintUnhealthy()
		}
		if g.measure(demand); g.active() && !g.paused {
			g.reconcile(m, slices.ContainsFunc(homeless, func(pod *index.Pod) bool { return g.owns(pod) && m.Suits(pod, g.Group) }))
		}
		changed = changed || slices.ContainsFunc(g.members, func(m *member) bool { return m.standing != m.was })
	}
	return changed
}

func (g *group) active() bool { return g.Unavailable == "" && g.state.Halted == "" }

// locked reports whether the cool-down after a purchase is running.
func (g *group) locked() bool { return g.state.Within(g.coolDown, g.Record.GetLastAdd()) }

func (g *group) reconcile(m *clusterstate.Model, starving bool) {
	present := g.count(untainted)
	expected := present + g.Upcoming
	growth := g.wanted - expected
	// A starving pod ends the cool-down. Its purchase starts another, so a steady stream of such
	// pods would otherwise keep the group from ever gaining its slack.
	if starving || !g.locked() {
		growth = max(growth, g.shortfall(g.scaleUp, amountsOf(g.Template.GetAllocatable())))
		if growth <= 0 && g.dueForRotation(expected) {
			growth = 1
		}
	}
	switch {
	case growth > 0 && present <= g.Max:
		g.delta = growth
		g.grow(min(growth, g.Max-expected))
	case starving && present <= g.Max, g.locked():
	default:
		g.delta = -max(min(max(g.rate(), present-g.Max), present-g.Min), 0)
		g.shrink(m, -g.delta)
	}
}

// dueForRotation reports whether a group at its minimum, where tainting renews nothing, has a node
// past its age. One more node lets the oldest be tainted.
func (g *group) dueForRotation(expected int) bool {
	oldest := slices.IndexFunc(g.members, func(m *member) bool { return m.standing == untainted })
	return g.maxAge > 0 && oldest >= 0 && expected == g.Min && g.count(tainted) == 0 && g.past(g.members[oldest].created(), g.maxAge)
}

func (m *member) created() time.Time { return time.Unix(m.Node.Node.GetCreatedUnix(), 0) }

// past reports whether more than the length has gone by since a time.
func (g *group) past(since time.Time, length time.Duration) bool {
	return g.state.Reached(since.Add(length).Add(time.Nanosecond))
}

func (g *group) rate() int {
	switch {
	case compare(g.requested, g.capacity, g.lower) < 0:
		return g.fastRate
	case compare(g.requested, g.capacity, g.upper) < 0:
		return g.slowRate
	}
	return 0
}

// reserve returns the tainted nodes that could take pods again, newest first.
func (g *group) reserve() []*member {
	var nodes []*member
	for _, m := range slices.Backward(g.members) {
		if m.standing == tainted && m.State == clusterstate.Ready {
			nodes = append(nodes, m)
		}
	}
	return nodes
}

func (g *group) grow(nodes int) {
	for _, m := range g.reserve() {
		if nodes > 0 {
			g.set(m, untainted)
			nodes--
		}
	}
	g.order = max(nodes, 0)
}

// shrink taints the oldest nodes. It stops before the whole demand, over the working nodes that
// are left, would pass the scale-up threshold, since the group would then grow again.
func (g *group) shrink(model *clusterstate.Model, nodes int) {
	if nodes == 0 || !g.state.Settings.ScaleDownEnabled || g.state.Within(scan, g.Record.GetLastTaint()) {
		return
	}
	var left amounts
	for _, m := range g.members {
		if m.standing == untainted && m.State == clusterstate.Ready {
			left.add(g.allocatable(m))
		}
	}
	for _, m := range g.members {
		if m.standing != untainted || m.State == clusterstate.Starting || model.Awaited[m.Rank] != nil || disruption.OptOut(m.Node) != "" {
			continue
		}
		if m.State == clusterstate.Ready {
			for i, amount := range g.allocatable(m) {
				left[i] -= min(amount, left[i])
			}
		}
		if nodes--; nodes < 0 || compare(g.whole, left, g.scaleUp) > 0 {
			return
		}
		g.set(m, tainted)
	}
}

// UntaintForPending untaints the nodes that would give a homeless pod a place, so that none is bought for
// it, and reports whether there were any.
func (p *Policy) UntaintForPending(homeless []*index.Pod) (changed bool) {
	if len(homeless) == 0 {
		return false
	}
	type reserved struct {
		*member
		group *group
	}
	var reserve []reserved
	room := map[*group]int{}
	for _, g := range p.groups {
		if room[g] = g.Max - g.count(untainted); g.active() && !g.paused && room[g] > 0 {
			for _, m := range g.reserve() {
				reserve = append(reserve, reserved{m, g})
				g.set(m, untainted)
			}
		}
	}
	if len(reserve) == 0 {
		return false
	}
	trial := p.state.Model()
	nodes, used := make([]*fit.Node, len(reserve)), make([]bool, len(reserve))
	for i, r := range reserve {
		nodes[i] = trial.Nodes[r.Rank]
	}
	finder, hopeless := trial.Finder(nodes), map[*fit.Needs]bool{}
	for _, pod := range homeless {
		if needs := trial.Needs(pod); !hopeless[needs] {
			node, at := finder.Find(needs, 0)
			if hopeless[needs] = node == nil; node != nil {
				trial.AddPod(needs, node)
				used[at] = true
			}
		}
	}
	for i, r := range reserve {
		if used[i] && room[r.group] > 0 {
			room[r.group]--
			changed = true
		} else {
			r.group.set(r.member, tainted)
		}
	}
	return changed
}

// checkHealth marks the nodes that have had their time to become ready and are not, and pauses the
// group while too many of the newest are such: more of the same would not help.
func (g *group) checkHealth() {
	if g.unhealthyAfter == 0 {
		return
	}
	var judged []*member
	for _, m := range g.members {
		if m.standing != leaving && g.state.Reached(m.created().Add(g.unhealthyAfter)) {
			m.unhealthy = m.standing != cordoned && !m.Node.Node.GetReady()
			judged = append(judged, m)
		}
	}
	newest := (len(judged)*g.newestPercent + 99) / 100
	bad := len(slices.DeleteFunc(judged[len(judged)-newest:], func(m *member) bool { return !m.unhealthy }))
	if g.paused = bad > 0 && bad*100/newest > g.maxUnhealthyPercent; g.paused {
		g.Unhealthy = fmt.Sprintf("%d of its %d newest nodes are unhealthy, and max_unhealthy_nodes_percent is %d", bad, newest, g.maxUnhealthyPercent)
		g.state.Warn("group %s is paused: %s", g.Name, g.Unhealthy)
	}
}

func (g *group) taintUnhealthy() {
	for _, m := range g.members {
		if m.unhealthy && m.standing == untainted && g.state.Settings.ScaleDownEnabled {
			g.set(m, tainted)
		}
	}
}
