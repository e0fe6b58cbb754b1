package fit

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/selector"
	"github.com/plimsoll-dev/plimsoll/internal/contract/podkey"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// neighbourRules are the rules of a replica group that depend on where other pods are.
type neighbourRules struct {
	ports   []portRule
	spreads []spreadRule
	// affinity has a counter for each affinity term, of the pods that match all the terms.
	affinity []*counter
	// selfAffinity lets the first of a set of pods that want each other go anywhere.
	selfAffinity bool
	// antiAffinity holds the replica group's own anti-affinity, and that of other pods against it.
	antiAffinity []repellers
}

type portRule struct {
	port  *pb.HostPort
	users *counter
}

type spreadRule struct {
	*pb.Spread
	pods *counter
	self int32
}

// noNeighbours is shared by all the replica groups that have no such rules.
var noNeighbours neighbourRules

func (r *neighbourRules) none() bool {
	return len(r.ports)+len(r.spreads)+len(r.affinity)+len(r.antiAffinity) == 0
}

func (r *neighbourRules) check(node *Node) Rule {
	switch {
	case r.none():
		return Fits
	case r.takenPort(node) != nil:
		return HostPort
	case r.brokenSpread(node) != nil:
		return Spread
	case r.unmetAffinity(node) != nil:
		return Affinity
	case r.brokenAntiAffinity(node) != nil:
		return AntiAffinity
	}
	return Fits
}

func (r *neighbourRules) takenPort(node *Node) *pb.HostPort {
	for _, rule := range r.ports {
		if rule.users.at(node) > 0 {
			return rule.port
		}
	}
	return nil
}

func (r *neighbourRules) brokenSpread(node *Node) *spreadRule {
	for i := range r.spreads {
		if rule := &r.spreads[i]; rule.broken(node) {
			return rule
		}
	}
	return nil
}

func (r *spreadRule) broken(node *Node) bool {
	return r.pods.topology.domain(node) == noDomain || r.skew(node)+r.self > r.GetMaxSkew()
}

func (r *spreadRule) skew(node *Node) int32 {
	return r.pods.at(node) - r.pods.emptiest(int(r.GetMinDomains()))
}

func (r *neighbourRules) unmetAffinity(node *Node) *counter {
	var unmet *counter
	for _, c := range r.affinity {
		if c.topology.domain(node) == noDomain {
			return c
		}
		if c.at(node) == 0 {
			unmet = c
		}
	}
	if unmet == nil || r.mayLead() {
		return nil
	}
	return unmet
}

// mayLead reports whether the pod is the first of a set that want each other.
func (r *neighbourRules) mayLead() bool {
	return r.selfAffinity && !slices.ContainsFunc(r.affinity, func(c *counter) bool { return len(c.counts) > 0 })
}

func (r *neighbourRules) brokenAntiAffinity(node *Node) *counter {
	for _, rule := range r.antiAffinity {
		if rule.count(node) > 0 {
			return rule.counter
		}
	}
	return nil
}

// wideTopologies returns those of the spreads and the anti-affinity whose domains are more than a host.
func (r *neighbourRules) wideTopologies() (wide []*topology) {
	note := func(t *topology) {
		if t.key != eachNode && t.key != keys.Hostname && !slices.Contains(wide, t) {
			wide = append(wide, t)
		}
	}
	for _, rule := range r.spreads {
		note(rule.pods.topology)
	}
	for _, rule := range r.antiAffinity {
		note(rule.topology)
	}
	return wide
}

// closesDomain reports whether a spread or an anti-affinity keeps the pod out of the node's whole domain.
func (r *neighbourRules) closesDomain(t *topology, node *Node) bool {
	return slices.ContainsFunc(r.spreads, func(rule spreadRule) bool { return rule.pods.topology == t && rule.broken(node) }) ||
		slices.ContainsFunc(r.antiAffinity, func(rule repellers) bool { return rule.topology == t && rule.count(node) > 0 })
}

// Skewed reports whether a pod that is on the node breaks a spread constraint as things now stand.
func (s *Sim) Skewed(needs *Needs, node *Node) bool {
	return slices.ContainsFunc(s.neighboursOf(needs.replicas).spreads, func(rule spreadRule) bool {
		return rule.self > 0 && rule.skew(node) > rule.GetMaxSkew()
	})
}

// Support is the pods in one topology domain that some pod's affinity counts on.
type Support struct {
	pods   *counter
	domain int32
}

// Holds reports whether any of them is still there.
func (s Support) Holds() bool { return s.pods.counts[s.domain] > 0 }

// Supports returns what a pod that is on the node counts on, beyond the node itself.
func (s *Sim) Supports(needs *Needs, node *Node) []Support {
	var supports []Support
	for _, c := range s.neighboursOf(needs.replicas).affinity {
		if c.topology.key != keys.Hostname {
			supports = append(supports, Support{c, c.topology.domain(node)})
		}
	}
	return supports
}

// SupportsOn returns what the pods that a registered node came with may be part of, in no set order.
func (s *Sim) SupportsOn(node *Node) iter.Seq[Support] {
	return func(yield func(Support) bool) {
		for _, pod := range node.Host.Pods {
			for _, c := range s.rulesOf(pod.Replicas).countedBy {
				if !yield(Support{c, c.topology.domain(node)}) {
					return
				}
			}
		}
	}
}

func (s *Sim) neighboursOf(c *replicaRules) *neighbourRules {
	if c.neighbours != nil {
		return c.neighbours
	}
	constraints, own := c.spec.constraints, c.source
	r := neighbourRules{spreads: s.spreadRules(c), antiAffinity: s.antiAffinityOf(c)}
	for _, port := range constraints.GetHostPorts() {
		r.ports = append(r.ports, portRule{port, s.portUsers(c, port)})
	}
	terms := constraints.GetAffinity()
	for _, term := range terms {
		r.affinity = append(r.affinity, s.termCounter(c, terms, term.GetTopologyKey()))
	}
	r.selfAffinity = s.matchesAll(own.Namespace, terms, own)
	c.neighbours = &noNeighbours
	if !r.none() {
		c.neighbours = new(r)
	}
	return c.neighbours
}

func (s *Sim) spreadRules(c *replicaRules) []spreadRule {
	var rules []spreadRule
	var allKeys []string
	for _, spread := range c.spec.constraints.GetSpreads() {
		allKeys = append(allKeys, spread.GetTopologyKey())
	}
	for _, spread := range c.spec.constraints.GetSpreads() {
		within := scopeKey{
			topology: s.topologyOf(spread.GetTopologyKey()), allKeys: strings.Join(allKeys, " "),
			honorAffinity: !spread.GetIgnoreNodeAffinity(), honorTaints: spread.GetHonorTaints(),
		}
		if within.honorTaints {
			within.rule = s.nodeRuleOf(c.spec)
		} else if within.honorAffinity {
			within.rule = s.selectionOf(c.spec)
		}
		namespace, pods := c.source.Namespace, spread.GetSelector()
		key := counterKey{
			pods:     "spread " + namespace + " " + podkey.OfMessage(pods),
			topology: within.topology, scope: s.scopeOf(within), overlooks: c.overlooks,
		}
		rule := spreadRule{Spread: spread, pods: s.counterOf(key, func() []*index.ReplicaGroup {
			if len(pods.GetRequirements()) == 0 {
				return nil // the scheduler counts no pod for an empty selector
			}
			return s.matching(namespace, &pb.AffinityTerm{Selector: pods})
		})}
		if selector.Matches(pods, c.source.Labels) {
			rule.self = 1
		}
		rules = append(rules, rule)
	}
	return rules
}

func (s *Sim) portUsers(c *replicaRules, port *pb.HostPort) *counter {
	protocol := func(p *pb.HostPort) string { return cmp.Or(p.GetProtocol(), "TCP") }
	everywhere := func(p *pb.HostPort) bool { return p.GetIp() == "" || p.GetIp() == "0.0.0.0" }
	clashes := func(other *pb.HostPort) bool {
		return other.GetPort() == port.GetPort() && protocol(other) == protocol(port) &&
			(everywhere(other) || everywhere(port) || other.GetIp() == port.GetIp())
	}
	key := counterKey{pods: "port " + podkey.OfMessage(port), topology: s.topologyOf(eachNode), overlooks: c.overlooks}
	return s.counterOf(key, func() []*index.ReplicaGroup {
		users := s.allPeers().byPort[port.GetPort()]
		s.spend(len(users))
		return slices.DeleteFunc(slices.Clone(users), func(other *index.ReplicaGroup) bool {
			return !slices.ContainsFunc(other.Scheduling.Spec.GetConstraints().GetHostPorts(), clashes)
		})
	})
}

// termCounter counts the pods that match all the terms of a replica group.
func (s *Sim) termCounter(c *replicaRules, terms []*pb.AffinityTerm, topologyKey string) *counter {
	namespace := c.source.Namespace
	key := counterKey{pods: termsKey(namespace, terms...), topology: s.topologyOf(topologyKey), overlooks: c.overlooks}
	return s.counterOf(key, func() []*index.ReplicaGroup { return s.matching(namespace, terms...) })
}
