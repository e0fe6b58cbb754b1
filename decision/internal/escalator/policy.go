// Package escalator runs node groups by Escalator's policy: keep the requested share of a group
// between two marks, and shrink it by tainting nodes and letting their pods finish.
//
// A round's taints are tentative until they are recorded. They show on the state's nodes, so that a
// model built afterwards has them, and can be taken back when a pod turns out to need the node.
package escalator

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/demand"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// Policy is one round of the policy, over all the file's groups.
type Policy struct {
	state  *clusterstate.State
	groups []*group
	// unlisted are the file's groups that no provider has.
	unlisted []*options
	// byID has a place for each of the state's groups.
	byID []*group
	// byLabel has the groups that follow each node label, and fallback is the default group or nil.
	byLabel  map[[2]string][]*group
	fallback *group
	owners   map[*index.SchedulingSpec][]*group
}

// group is a node group that follows the policy.
type group struct {
	*clusterstate.Group
	*options
	state *clusterstate.State
	// members are oldest first.
	members []*member
	// wanted is how many untainted nodes it keeps with no demand. The provider's minimum stops
	// tainting too, but buys nothing.
	wanted int
	// paused is set while too many of its newest nodes are unhealthy.
	paused bool
	// reportOnly is set when dry_mode alone keeps it from acting.
	reportOnly bool
	// place is its position among the policy's groups.
	place  int
	policy *Policy

	utilization
	// order is how many nodes to buy, whether or not pods need them.
	order int
}

// standing is what a node counts as.
type standing uint8

const (
	untainted standing = iota
	tainted
	forceTainted
	cordoned
	leaving
)

type member struct {
	*clusterstate.Node
	// was is its standing at the start of the round, and found its taints then.
	standing, was standing
	found         []*providerv1.Taint
	unhealthy     bool
}

// Settings returns s with the groups that have dry_mode in dry run.
func (c *Config) Settings(s settings.Settings) settings.Settings {
	if !slices.ContainsFunc(c.groups, func(o *options) bool { return o.dryMode }) {
		return s
	}
	all := map[string]settings.Group{}
	maps.Copy(all, s.NodeGroups)
	for _, o := range c.groups {
		if own := all[o.providerGroup]; o.dryMode {
			own.DryRun = new(true)
			all[o.providerGroup] = own
		}
	}
	s.NodeGroups = all
	return s
}

// New puts the file's groups under the policy. It comes before any model of the cluster is built.
func New(c *Config, s *clusterstate.State) *Policy {
	p := &Policy{state: s, byID: make([]*group, len(s.Groups)), byLabel: map[[2]string][]*group{}, owners: map[*index.SchedulingSpec][]*group{}}
	for _, o := range c.groups {
		s.Work.Spend(10)
		listed := s.Group(o.providerGroup)
		if listed == nil {
			s.Warn("--escalator-config: group %s: no provider lists its cloud_provider_group_name %s, so nodes labelled %s=%s are not removed",
				o.name, o.providerGroup, o.labelKey, o.labelValue)
			p.unlisted = append(p.unlisted, o)
			continue
		}
		g := &group{Group: listed, options: o, state: s, reportOnly: o.dryMode && !s.Settings.DryRun, place: len(p.groups), policy: p}
		g.Policy = true
		g.setBounds()
		g.labelTemplate()
		g.enrol()
		g.checkHealth()
		label := [2]string{o.labelKey, o.labelValue}
		p.groups, p.byID[g.ID], p.byLabel[label] = append(p.groups, g), g, append(p.byLabel[label], g)
		if o.name == defaultGroup {
			p.fallback = g
		}
	}
	return p
}

func (g *group) setBounds() {
	g.wanted = g.Min
	if g.maxNodes > 0 {
		g.Max = min(g.Max, g.maxNodes)
		g.wanted = min(g.minNodes, g.Max)
	}
	g.Min = max(g.Min, g.wanted)
}

// labelTemplate takes the file's word for the label of a node that has never been seen. Escalator
// needs no template, so the provider's may well lack it.
func (g *group) labelTemplate() {
	if _, known := g.Template.GetLabels()[g.labelKey]; g.Template == nil || known || g.Learned() {
		return
	}
	labels := map[string]string{g.labelKey: g.labelValue}
	maps.Copy(labels, g.Template.GetLabels())
	g.Template = proto.CloneOf(g.Template)
	g.Template.Labels = labels
}

func (g *group) enrol() {
	for _, node := range g.Nodes {
		m := &member{Node: node, found: node.Taints}
		switch {
		case node.State == clusterstate.Removing:
			m.was = leaving
		case node.Node.GetUnschedulable(), node.State == clusterstate.Suspended:
			m.was = cordoned
		case node.Taint(keys.EscalatorForceTaint) != nil:
			m.was = forceTainted
		case node.Taint(keys.EscalatorTaint) != nil:
			m.was = tainted
		}
		m.standing = m.was
		g.members = append(g.members, m)
	}
	slices.SortStableFunc(g.members, func(a, b *member) int { return a.created().Compare(b.created()) })
	if at := slices.IndexFunc(g.members, func(m *member) bool { return m.State == clusterstate.Ready && !g.labels(m.Node) }); at >= 0 {
		g.state.Warn("--escalator-config: group %s: node %s is in %s but is not labelled %s=%s", g.name, g.members[at].Name, g.Name, g.labelKey, g.labelValue)
	}
}

func (o *options) labels(node *clusterstate.Node) bool {
	return node.Node.GetLabels()[o.labelKey] == o.labelValue
}

func (g *group) count(as standing) (n int) {
	for _, m := range g.members {
		if m.standing == as {
			n++
		}
	}
	return n
}

// set changes a node's standing between tainted and untainted, for this round only.
func (g *group) set(m *member, to standing) {
	m.standing = to
	switch to {
	case m.was:
		m.Taints = m.found
	case tainted:
		m.Taints = append(slices.Clone(m.found), clusterstate.PolicyTaint(g.effect, g.state.Now))
	default:
		m.Taints = slices.DeleteFunc(slices.Clone(m.found), func(t *providerv1.Taint) bool { return t.GetKey() == keys.EscalatorTaint })
	}
}

// Reset takes back all that the round has decided so far.
func (p *Policy) Reset() {
	for _, g := range p.groups {
		g.order = 0
		for _, m := range g.members {
			g.set(m, m.was)
		}
	}
}

// Requests asks for the nodes that Reconcile wants bought, whether or not pods need them.
func (p *Policy) Requests(*clusterstate.State) (requests []*demand.Request) {
	for _, g := range p.groups {
		requests = append(requests, &demand.Request{Group: g.Group, Nodes: g.order})
	}
	return requests
}

func (p *Policy) group(of *clusterstate.Group) *group {
	if of == nil {
		return nil
	}
	return p.byID[of.ID]
}

// TaintChanges returns the round's taints and untaints for the plan and, outside a dry run, for the ledger.
func (p *Policy) TaintChanges() (taints, untaints []*pb.NodeChange, changes []clusterstate.TaintChange) {
	for _, g := range p.groups {
		for _, m := range g.members {
			if m.standing == m.was {
				continue
			}
			reported := &pb.NodeChange{Node: m.Name, Group: g.Name, DryRun: g.DryRun}
			// An untaint starts a scan too, or the next round could put the taint straight back.
			change := clusterstate.TaintChange{Node: m.Node, StartsScan: !m.unhealthy}
			if m.standing == tainted {
				taints, change.Effect = append(taints, reported), g.effect
			} else {
				untaints = append(untaints, reported)
			}
			if !g.DryRun {
				changes = append(changes, change)
			}
		}
	}
	return taints, untaints, changes
}
