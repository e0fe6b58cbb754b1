package fit

import (
	"math"
	"slices"
	"strings"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
)

// noDomain is the domain of a node that lacks the topology's label.
const noDomain = -1

// eachNode is the key of the topology in which every node is its own domain, whatever its labels.
const eachNode = ""

// topology numbers the values of one node label.
type topology struct {
	key     string
	domains map[string]int32
	ofNode  []int32  // by node ID: the domain plus 2, or zero until asked for
	values  []string // by domain
	samples []*Node  // nil until asked for
}

func (s *Sim) topologyOf(key string) *topology {
	t := s.topologies[key]
	if t == nil {
		t = &topology{key: key, domains: map[string]int32{}}
		s.topologies[key] = t
	}
	return t
}

func (t *topology) domain(node *Node) int32 {
	if t.key == eachNode {
		return int32(node.ID)
	}
	if node.ID >= len(t.ofNode) {
		t.ofNode = append(t.ofNode, make([]int32, node.ID+1-len(t.ofNode))...)
	}
	if t.ofNode[node.ID] == 0 {
		domain := int32(noDomain)
		if value, present := node.label(t.key); present {
			var known bool
			if domain, known = t.domains[value]; !known {
				domain = int32(len(t.domains))
				t.domains[value], t.values = domain, append(t.values, value)
			}
		}
		t.ofNode[node.ID] = domain + 2
	}
	return t.ofNode[node.ID] - 2
}

// forget makes way for another node with the same ID.
func (t *topology) forget(node *Node) {
	if node.ID < len(t.ofNode) {
		t.ofNode[node.ID] = 0
	}
}

// scope is the nodes that a spread constraint looks at, and the domains that they make up.
type scope struct {
	scopeKey
	sim      *Sim
	required []*topology
	nodesIn  map[int32]int32
}

type scopeKey struct {
	topology *topology
	// allKeys are the topology keys of all the pod's constraints; a node needs every one.
	allKeys string
	// rule is nil when neither policy is Honor.
	rule                       *nodeRule
	honorAffinity, honorTaints bool
}

func (s *Sim) scopeOf(key scopeKey) *scope {
	if sc := s.scopes[key]; sc != nil {
		return sc
	}
	sc := &scope{scopeKey: key, sim: s, nodesIn: map[int32]int32{}}
	for _, name := range strings.Fields(key.allKeys) {
		sc.required = append(sc.required, s.topologyOf(name))
	}
	var within narrowing
	if slices.Contains(sc.required, key.topology) {
		within = s.anyOf(trait{what: withLabelKey, key: key.topology.key})
	}
	if key.honorAffinity {
		within = within.and(s.selectedBy(key.rule))
	}
	nodes := s.among(within)
	s.spend(len(nodes))
	for _, node := range nodes {
		sc.enrol(node, 1)
	}
	s.scopes[key], s.allScopes = sc, append(s.allScopes, sc)
	if key.honorTaints {
		s.taintScopes = append(s.taintScopes, sc)
	}
	return sc
}

// among returns, once each, the nodes that the narrowing leaves and those that have not registered.
func (s *Sim) among(n narrowing) []*Node {
	if !n.known || n.nodes >= len(s.registered()) {
		return s.Nodes
	}
	nodes := slices.Clone(s.Nodes[len(s.registered()):])
	for _, t := range n.traits {
		nodes = append(nodes, s.nodesWith(t)...)
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return a.ID - b.ID })
	return slices.Compact(nodes)
}

func (s *Sim) enrol(scopes []*scope, node *Node, sign int32) {
	s.spend(1 + len(scopes))
	for _, sc := range scopes {
		sc.enrol(node, sign)
	}
}

func (sc *scope) enrol(node *Node, sign int32) {
	if sc.covers(node) && (!sc.honorTaints || !node.vacated || sc.rule.toleratesDrain) {
		bump(sc.nodesIn, sc.topology.domain(node), sign)
	}
}

// covers reports whether pods on the node count. It stays the same when the node is vacated,
// which leaves no pod on it.
func (sc *scope) covers(node *Node) bool {
	for _, t := range sc.required {
		if t.domain(node) == noDomain {
			return false
		}
	}
	if sc.rule == nil {
		return true
	}
	verdict := sc.sim.judge(sc.rule, node)
	return (!sc.honorAffinity || verdict&selected != 0) && (!sc.honorTaints || verdict&tolerated != 0)
}

// counter counts some replica groups' pods in each domain of a topology.
type counter struct {
	topology *topology
	// scope is set for spread constraints, which also leave out terminating pods.
	scope *scope
	// overlooks are the ways of the passing pods that it leaves out.
	overlooks Passing
	counts    map[int32]int32 // has no zeros
	// least is the smallest count and atLeast how many domains have it; zero when not known.
	least, atLeast int32
}

type counterKey struct {
	pods string
	// of is set for a count of those that have a term.
	of        *heldTerm
	topology  *topology
	scope     *scope
	overlooks Passing
}

// counterOf returns the counter for the key, counting the given replica groups if it is new.
func (s *Sim) counterOf(key counterKey, classes func() []*index.ReplicaGroup) *counter {
	s.spend(stepsForKey)
	c := s.counters[key]
	if c == nil {
		c = s.counterOfGroups(key, classes())
		s.counters[key] = c
	}
	return c
}

// manyGroups is how many replica groups make it worth asking whether some counter has the very same.
const manyGroups = 64

// counterOfGroups lets selectors that are written differently share a counter, if they match the same many
// replica groups. Each move of such a pod would otherwise be counted once for every selector.
func (s *Sim) counterOfGroups(key counterKey, groups []*index.ReplicaGroup) *counter {
	c := &counter{topology: key.topology, scope: key.scope, overlooks: key.overlooks, counts: map[int32]int32{}}
	// A term's holders may be listed twice, and another count is taken from theirs.
	if len(groups) >= manyGroups && key.of == nil {
		key.pods = "groups " + s.groupsKey(groups)
		if same := s.counters[key]; same != nil {
			return same
		}
		s.counters[key] = c
	}
	for _, source := range groups {
		s.count(c, source)
	}
	return c
}

func (s *Sim) count(c *counter, source *index.ReplicaGroup) {
	counted := s.rulesOf(source)
	s.spend(stepsToCount * (1 + len(source.Pods) + len(counted.moves)))
	counted.countedBy = append(counted.countedBy, c)
	for _, pod := range source.Pods {
		if pod.Host.Node != nil {
			c.add(s.Nodes[pod.Host.Rank], 1, presence{terminating: pod.Deleted != 0})
		}
	}
	for _, m := range counted.moves {
		c.add(m.node, m.sign, m.presence)
	}
}

func (c *counter) add(node *Node, sign int32, pod presence) {
	domain := c.topology.domain(node)
	if domain == noDomain || pod.passing&c.overlooks != 0 || c.scope != nil && (pod.terminating || !c.scope.covers(node)) {
		return
	}
	after := bump(c.counts, domain, sign)
	switch {
	case c.atLeast == 0:
	case sign > 0 && after > 1 && after-1 == c.least:
		c.atLeast--
	case sign < 0 || after == 1:
		c.atLeast = 0
	}
}

// at returns the count in the node's domain.
func (c *counter) at(node *Node) int32 {
	if len(c.counts) == 0 {
		return 0
	}
	return c.counts[c.topology.domain(node)]
}

// emptiest returns the smallest count among the scope's domains.
func (c *counter) emptiest(minDomains int) int32 {
	if domains := len(c.scope.nodesIn); domains < max(minDomains, 1) || len(c.counts) < domains {
		return 0
	}
	if c.atLeast == 0 {
		c.scope.sim.spend(len(c.counts) / 2)
		c.least = math.MaxInt32
		for _, count := range c.counts {
			if count < c.least {
				c.least, c.atLeast = count, 0
			}
			if count == c.least {
				c.atLeast++
			}
		}
	}
	return c.least
}

func bump(counts map[int32]int32, domain, by int32) int32 {
	after := counts[domain] + by
	if after == 0 {
		delete(counts, domain)
	} else {
		counts[domain] = after
	}
	return after
}
