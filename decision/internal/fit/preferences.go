package fit

import (
	"slices"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Prefers reports whether the pod has soft rules.
func (needs *Needs) Prefers() bool { return needs.replicas.spec.constraints.GetPreferences() != nil }

// preferenceRules are a replica group's soft rules, each kind of which the scheduler scores by itself.
type preferenceRules struct {
	nodes        []weighted[*nodeRule]
	pods, spread []weighted[*counter]
}

type weighted[T any] struct {
	rule   T
	weight int32
}

// Preference scores a new node of each template by the pod's soft rules, from 0 to 3. As in the
// scheduler, node affinity, pod affinity and spread weigh the same, and each is scaled between the
// best and the worst of the candidates.
func (s *Sim) Preference(needs *Needs, templates []*Template) []float64 {
	rules := s.preferencesOf(needs.replicas)
	scores, raw := make([]float64, len(templates)), make([]float64, len(templates))
	add := func(score func(*Node) float64) {
		for i, t := range templates {
			raw[i] = score(&t.blank)
		}
		if least, most := slices.Min(raw), slices.Max(raw); most > least {
			for i := range raw {
				scores[i] += (raw[i] - least) / (most - least)
			}
		}
	}
	add(func(node *Node) (sum float64) {
		for _, term := range rules.nodes {
			if s.judge(term.rule, node)&selected != 0 {
				sum += float64(term.weight)
			}
		}
		return sum
	})
	add(func(node *Node) (sum float64) {
		for _, term := range rules.pods {
			count, _ := term.rule.beside(node)
			sum += float64(term.weight) * float64(count)
		}
		return sum
	})
	add(func(node *Node) (sum float64) {
		for _, term := range rules.spread {
			count, labelled := term.rule.beside(node)
			if !labelled {
				count = int32(s.ix.PodCount) + 1 // The scheduler likes such a node least.
			}
			sum -= float64(count)
		}
		return sum
	})
	return scores
}

func (s *Sim) preferencesOf(c *replicaRules) *preferenceRules {
	if c.preferences != nil {
		return c.preferences
	}
	rules, given := new(preferenceRules), c.spec.constraints.GetPreferences()
	for _, term := range given.GetNodes() {
		rules.nodes = append(rules.nodes, weighted[*nodeRule]{s.internRule(&pb.Constraints{NodeAffinity: term.GetSelector()}), term.GetWeight()})
	}
	for _, term := range given.GetPods() {
		pods := s.termCounter(c, []*pb.AffinityTerm{term.GetTerm()}, term.GetTerm().GetTopologyKey())
		rules.pods = append(rules.pods, weighted[*counter]{pods, term.GetWeight()})
	}
	for _, spread := range given.GetSpreads() {
		pods := s.termCounter(c, []*pb.AffinityTerm{{Selector: spread.GetSelector()}}, spread.GetTopologyKey())
		rules.spread = append(rules.spread, weighted[*counter]{rule: pods})
	}
	c.preferences = rules
	return rules
}

// beside is the count in the domain of a node that is not in the simulation, and whether it has one.
func (c *counter) beside(node *Node) (count int32, labelled bool) {
	value, labelled := node.labels[c.topology.key]
	if domain, known := c.topology.domains[value]; known && labelled {
		count = c.counts[domain]
	}
	return count, labelled
}
