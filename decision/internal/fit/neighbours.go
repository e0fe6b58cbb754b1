package fit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/selector"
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
	antiAffinity []*counter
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

// existingAntiAffinity is an anti-affinity term with the replica groups that have it.
type existingAntiAffinity struct {
	key       string
	term      *pb.AffinityTerm
	namespace string
	holders   []*index.ReplicaGroup
}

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
		rule := &r.spreads[i]
		if rule.pods.topology.domain(node) == noDomain || rule.skew(node)+rule.self > rule.GetMaxSkew() {
			return rule
		}
	}
	return nil
}

func (r *spreadRule) skew(node *Node) int32 {
	return r.pods.at(node) - r.pods.emptiest(int(r.GetMinDomains()))
}

func (r *neighbourRules) unmetAffinity(node *Node) *counter {
	var unmet *counter
	first := r.selfAffinity
	for _, c := range r.affinity {
		if c.topology.domain(node) == noDomain {
			return c
		}
		if c.at(node) == 0 {
			unmet = c
		}
		first = first && len(c.counts) == 0
	}
	if first {
		return nil
	}
	return unmet
}

func (r *neighbourRules) brokenAntiAffinity(node *Node) *counter {
	for _, c := range r.antiAffinity {
		if c.at(node) > 0 {
			return c
		}
	}
	return nil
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

func (s *Sim) neighboursOf(c *replicaRules) *neighbourRules {
	if c.neighbours != nil {
		return c.neighbours
	}
	constraints, own := c.spec.constraints, c.source
	r := &neighbourRules{spreads: s.spreadRules(c)}
	for _, port := range constraints.GetHostPorts() {
		r.ports = append(r.ports, portRule{port, s.portUsers(c, port)})
	}
	terms := constraints.GetAffinity()
	for _, term := range terms {
		r.affinity = append(r.affinity, s.termCounter(c, terms, term.GetTopologyKey()))
	}
	r.selfAffinity = s.matchesAll(own.Namespace, terms, own)
	for _, term := range constraints.GetAntiAffinity() {
		r.antiAffinity = append(r.antiAffinity, s.termCounter(c, []*pb.AffinityTerm{term}, term.GetTopologyKey()))
	}
	against := s.existingAntiAffinities().Matching(own.Labels)
	slices.SortFunc(against, func(a, b *existingAntiAffinity) int { return cmp.Compare(a.key, b.key) })
	for _, rep := range against {
		if s.inNamespaces(rep.namespace, rep.term, own.Namespace) {
			over := s.topologyOf(rep.term.GetTopologyKey())
			key := counterKey{pods: "holders " + rep.key, topology: over, overlooks: c.overlooks}
			r.antiAffinity = append(r.antiAffinity, s.counterOf(key, func() []*index.ReplicaGroup { return rep.holders }))
		}
	}
	c.neighbours = r
	return r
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
		if within.honorAffinity || within.honorTaints {
			within.rule = s.nodeRuleOf(c.spec)
		}
		namespace, pods := c.source.Namespace, spread.GetSelector()
		key := counterKey{
			pods:     "spread " + namespace + " " + index.MessageKey(pods),
			topology: within.topology, scope: s.scopeOf(within), overlooks: c.overlooks,
		}
		rule := spreadRule{Spread: spread, pods: s.counterOf(key, func() []*index.ReplicaGroup {
			if len(pods.GetRequirements()) == 0 {
				return nil // the scheduler counts no pod for an empty selector
			}
			return s.replicaGroupsWhere(pods, func(other *index.ReplicaGroup) bool {
				return other.Namespace == namespace && selector.Matches(pods, other.Labels)
			})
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
	key := counterKey{pods: "port " + index.MessageKey(port), topology: s.topologyOf(eachNode), overlooks: c.overlooks}
	return s.counterOf(key, func() []*index.ReplicaGroup {
		return s.replicaGroupsWhere(nil, func(other *index.ReplicaGroup) bool {
			return slices.ContainsFunc(other.Scheduling.Spec.GetConstraints().GetHostPorts(), clashes)
		})
	})
}

// termCounter counts the pods that match all the terms of a replica group.
func (s *Sim) termCounter(c *replicaRules, terms []*pb.AffinityTerm, topologyKey string) *counter {
	namespace := c.source.Namespace
	key := counterKey{pods: termsKey(namespace, terms...), topology: s.topologyOf(topologyKey), overlooks: c.overlooks}
	return s.counterOf(key, func() []*index.ReplicaGroup {
		return s.replicaGroupsWhere(terms[0].GetSelector(), func(other *index.ReplicaGroup) bool { return s.matchesAll(namespace, terms, other) })
	})
}

func termsKey(namespace string, terms ...*pb.AffinityTerm) string {
	return fmt.Sprintf("terms %s %s", namespace, index.MessageKey(&pb.Constraints{Affinity: terms}))
}

func (s *Sim) matchesAll(namespace string, terms []*pb.AffinityTerm, other *index.ReplicaGroup) bool {
	for _, term := range terms {
		if !s.inNamespaces(namespace, term, other.Namespace) || !selector.Matches(term.GetSelector(), other.Labels) {
			return false
		}
	}
	return true
}

func (s *Sim) inNamespaces(own string, term *pb.AffinityTerm, namespace string) bool {
	if len(term.GetNamespaces()) == 0 && term.GetNamespaceSelector() == nil {
		return namespace == own
	}
	labels := s.ix.Namespaces[namespace].GetLabels()
	if labels == nil {
		// The API server gives every namespace this label; a dump may leave the namespaces out.
		labels = map[string]string{"kubernetes.io/metadata.name": namespace}
	}
	return slices.Contains(term.GetNamespaces(), namespace) || selector.Matches(term.GetNamespaceSelector(), labels)
}

func (s *Sim) existingAntiAffinities() *selector.Set[*existingAntiAffinity] {
	if s.antiAffinities != nil {
		return s.antiAffinities
	}
	s.antiAffinities = new(selector.Set[*existingAntiAffinity])
	known := map[string]*existingAntiAffinity{}
	for holder := range s.allReplicaGroups {
		for _, term := range holder.Scheduling.Spec.GetConstraints().GetAntiAffinity() {
			key := termsKey(holder.Namespace, term)
			if known[key] == nil {
				known[key] = &existingAntiAffinity{key: key, term: term, namespace: holder.Namespace}
				s.antiAffinities.Add(term.GetSelector(), known[key])
			}
			known[key].holders = append(known[key].holders, holder)
		}
	}
	return s.antiAffinities
}

func (s *Sim) allReplicaGroups(yield func(*index.ReplicaGroup) bool) {
	for _, c := range s.ix.ReplicaGroups {
		if !yield(c) {
			return
		}
	}
	slices.Values(s.detached)(yield)
}

// replicaGroupsWhere returns the replica groups that pass the test, trying only those that could match hint.
func (s *Sim) replicaGroupsWhere(hint *pb.LabelSelector, test func(*index.ReplicaGroup) bool) []*index.ReplicaGroup {
	key, values, anchored := selector.Anchor(hint)
	var found []*index.ReplicaGroup
	try := func(c *index.ReplicaGroup) bool {
		if test(c) {
			found = append(found, c)
		}
		return true
	}
	if !anchored {
		s.allReplicaGroups(try)
		return found
	}
	if s.byLabel[key] == nil {
		byValue := map[string][]*index.ReplicaGroup{}
		for c := range s.allReplicaGroups {
			if value, present := c.Labels[key]; present {
				byValue[value] = append(byValue[value], c)
			}
		}
		s.byLabel[key] = byValue
	}
	for _, value := range values {
		slices.Values(s.byLabel[key][value])(try)
	}
	return found
}
