package disruption

import (
	"cmp"
	"slices"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// The reasons for keeping a node that the utilisation policy gives too.
const (
	Disabled    = scaleDownDisabled
	CoolingDown = coolingDown
)

// OptOut returns the annotation by which a node asks never to be removed, or nothing.
func OptOut(node *clusterstate.Node) string {
	for _, key := range []string{keys.ScaleDownDisabled, keys.DoNotDisrupt} {
		if node.Node.GetAnnotations()[key] == "true" {
			return key
		}
	}
	return ""
}

// Hold keeps a node for the utilisation policy's reason, unless it is off limits anyway.
func (p *Planner) Hold(node *clusterstate.Node, reason, detail string) {
	if first, why := p.unremovableReason(node); first != "" {
		reason, detail = first, why
	}
	p.Keep(node, reason, detail)
}

// Occupant returns the oldest pod that keeps a node from being empty, or nil. Any pod does that
// does not come with the node, one that is expendable or still terminating too.
func (p *Planner) Occupant(node *clusterstate.Node) (oldest *index.Pod) {
	for _, pod := range node.Pods {
		if !pod.Replicas.ComesWithNode() && !drainrules.Stuck(pod.Deleted, p.state.Now) && (oldest == nil || index.OldestFirst(pod, oldest) < 0) {
			oldest = pod
		}
	}
	return oldest
}

// Retire removes a node that the utilisation policy is done with, or keeps it for a reason. Its
// pods need not fit elsewhere, and only budgets and requests not to be evicted protect them.
// It comes before Run.
func (p *Planner) Retire(node *clusterstate.Node) {
	reason, detail := p.unremovableReason(node)
	if reason == "" {
		reason, detail = p.minimumBroken(node)
	}
	c, blockers := p.inspect(node, true)
	switch failed := node.Group.Record.GetLastFailure(); {
	case reason != "":
		p.Keep(node, reason, detail)
	case len(blockers) > 0:
		p.Keep(node, blockedByPod, blockers[0])
	case p.state.Within(p.state.Settings.ScaleDownDelayAfterFailure, failed):
		p.Keep(node, coolingDown, "its group failed to lose a node at "+failed.AsTime().Format(time.RFC3339)+
			", and --scale-down-delay-after-failure is "+p.state.Settings.ScaleDownDelayAfterFailure.String())
	case p.admit(c):
		p.countGone(node, 1)
		p.rehome(c)
		p.remove(c, "policy", len(c.evicted) > 0)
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
