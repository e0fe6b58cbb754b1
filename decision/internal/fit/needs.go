package fit

import (
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Needs is what a pod asks of a node. Replicas share one, unless they have claims.
type Needs struct {
	Request Vector

	replicas    *replicaRules
	claims      []claim
	terminating bool
}

// specRules is the part of a pod's needs that its labels and namespace do not touch.
type specRules struct {
	request     Vector
	constraints *pb.Constraints
	nodeRule    *nodeRule // nil until asked for
}

type replicaRules struct {
	source *index.ReplicaGroup
	spec   *specRules
	plain  Needs
	// countedBy are the counters that count this replica group's pods.
	countedBy []*counter
	// moves are this simulation's changes, from which a later counter catches up.
	moves       []move
	neighbours  *neighbourRules  // nil until asked for
	preferences *preferenceRules // likewise
}

type move struct {
	node        *Node
	sign        int32
	terminating bool
}

// Needs returns what the pod asks of a node.
func (s *Sim) Needs(pod *index.Pod) *Needs {
	c := s.rulesOf(pod.Replicas)
	claims := s.claimsOf(pod)
	if claims == nil && pod.Deleted == 0 {
		return &c.plain
	}
	return &Needs{Request: c.spec.request, replicas: c, claims: claims, terminating: pod.Deleted != 0}
}

func (s *Sim) rulesOf(source *index.ReplicaGroup) *replicaRules {
	c := s.replicaRules[source]
	if c != nil {
		return c
	}
	spec := s.specRules[source.Scheduling]
	if spec == nil {
		spec = &specRules{request: s.Vector(source.Scheduling.Spec.GetRequests()), constraints: source.Scheduling.Spec.GetConstraints()}
		spec.request[Pods] = 1
		s.specRules[source.Scheduling] = spec
	}
	c = &replicaRules{source: source, spec: spec}
	c.plain = Needs{Request: spec.request, replicas: c}
	s.replicaRules[source] = c
	return c
}

// Independent reports whether the pod's fit depends only on a node's labels, taints and room,
// and not on which pods are where.
func (s *Sim) Independent(needs *Needs) bool {
	return needs.claims == nil && s.neighboursOf(needs.replicas).none()
}

// Rule is a reason for which a pod does not fit a node.
type Rule string

// The rules, in the order in which they are tried.
const (
	Fits         Rule = ""
	Resources    Rule = "RESOURCES"
	Draining     Rule = "DRAINING"
	NotModelled  Rule = "NOT_MODELLED"
	Cordon       Rule = "CORDON"
	Taint        Rule = "TAINT"
	NodeAffinity Rule = "NODE_AFFINITY"
	Volume       Rule = "VOLUME"
	VolumeInUse  Rule = "VOLUME_IN_USE"
	VolumeLimit  Rule = "VOLUME_LIMIT"
	HostPort     Rule = "HOST_PORT"
	Spread       Rule = "TOPOLOGY_SPREAD"
	Affinity     Rule = "POD_AFFINITY"
	AntiAffinity Rule = "POD_ANTI_AFFINITY"
)

// Check returns the first rule that keeps the pod off the node, or Fits.
func (s *Sim) Check(needs *Needs, node *Node) Rule {
	s.Checks++
	if !node.Free.Holds(needs.Request) {
		return Resources
	}
	if node.vacated {
		return Draining
	}
	if rule := s.checkStanding(needs, node); rule != Fits {
		return rule
	}
	if rule := needs.firstBroken(claim.check, node); rule != Fits {
		return rule
	}
	return s.neighboursOf(needs.replicas).check(node)
}

// checkStanding tries the rules that no placement changes.
func (s *Sim) checkStanding(needs *Needs, node *Node) Rule {
	spec := needs.replicas.spec
	if len(spec.constraints.GetUnmodelled()) > 0 {
		return NotModelled
	}
	switch verdict := s.judge(s.nodeRuleOf(spec), node); {
	case node.cordoned && !spec.nodeRule.toleratesCordon:
		return Cordon
	case verdict&tolerated == 0:
		return Taint
	case verdict&selected == 0:
		return NodeAffinity
	}
	return needs.firstBroken(claim.checkReach, node)
}
