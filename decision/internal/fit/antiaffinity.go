package fit

import (
	"maps"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/bitset"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/selector"
	"github.com/plimsoll-dev/plimsoll/internal/contract/podkey"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// repellers counts the pods that one must be apart from, as some pods less those of them that are exempt.
//
// A term such as "every tenant but mine" matches nearly all pods, and each tenant has its own. Counted
// as "every tenant" less "mine", they all share the large counter.
type repellers struct {
	*counter
	// exempt may be nil.
	exempt *counter
}

// count returns how many are in the node's domain.
func (r repellers) count(node *Node) int32 {
	count := r.at(node)
	if count > 0 && r.exempt != nil {
		count -= r.exempt.at(node)
	}
	return count
}

// widen returns the term without one NotIn requirement, and that requirement or nil. It chooses the one
// that excepts the term's own pod, which is what mismatchLabelKeys makes.
func widen(term *pb.AffinityTerm, own map[string]string) (wide *pb.AffinityTerm, exception *pb.Requirement) {
	requirements, at := term.GetSelector().GetRequirements(), -1
	for i, r := range requirements {
		if r.GetOperator() == "NotIn" && (at < 0 || slices.Contains(r.GetValues(), own[r.GetKey()])) {
			at = i
		}
	}
	if at < 0 {
		return term, nil
	}
	return withRequirements(term, requirements[:at], requirements[at+1:]), requirements[at]
}

func withRequirements(term *pb.AffinityTerm, lists ...[]*pb.Requirement) *pb.AffinityTerm {
	return &pb.AffinityTerm{
		Selector:   &pb.LabelSelector{Requirements: slices.Concat(lists...)},
		Namespaces: term.GetNamespaces(), NamespaceSelector: term.GetNamespaceSelector(), TopologyKey: term.GetTopologyKey(),
	}
}

// antiAffinityOf returns what the replica group's own terms keep it from, and then what those of others do.
func (s *Sim) antiAffinityOf(c *replicaRules) (rules []repellers) {
	for _, term := range c.spec.constraints.GetAntiAffinity() {
		wide, exception := widen(term, c.source.Labels)
		rule := repellers{counter: s.termCounter(c, []*pb.AffinityTerm{wide}, term.GetTopologyKey())}
		if exception != nil {
			excepted := []*pb.Requirement{{Key: exception.GetKey(), Operator: "In", Values: exception.GetValues()}}
			narrow := withRequirements(term, wide.GetSelector().GetRequirements(), excepted)
			rule.exempt = s.termCounter(c, []*pb.AffinityTerm{narrow}, term.GetTopologyKey())
		}
		rules = append(rules, rule)
	}
	against := s.termsAgainst(c.source)
	if len(against) >= manyTerms {
		var pooled []repellers
		pooled, against = s.pool(c, against)
		rules = append(rules, pooled...)
	}
	for _, held := range against {
		counterOf := func(name string, groups []*index.ReplicaGroup) *counter {
			key := counterKey{pods: name, of: held, topology: s.topologyOf(held.term.GetTopologyKey()), overlooks: c.overlooks}
			return s.counterOf(key, func() []*index.ReplicaGroup { return groups })
		}
		switch value, present := c.source.Labels[held.exceptKey]; {
		case !present || len(held.excepting[value]) == 0:
			rules = append(rules, repellers{counter: counterOf("holders", held.holders)})
		case len(held.excepting[value]) < len(held.holders):
			rules = append(rules, repellers{counterOf("holders", held.holders), counterOf("excepting "+value, held.excepting[value])})
		}
	}
	return rules
}

// manyTerms is how many terms against one replica group are worth counting together.
const manyTerms = 16

// pool counts together, for each topology, the holders of the terms that make no exception for the replica group.
// It returns the other terms too. Replica groups that the same terms are against share the counters.
func (s *Sim) pool(c *replicaRules, terms []*heldTerm) (pooled []repellers, others []*heldTerm) {
	var topologyKeys []string
	var sets []bitset.Set
	all := s.heldTerms.all
	for _, held := range terms {
		if value, present := c.source.Labels[held.exceptKey]; present && len(held.excepting[value]) > 0 {
			others = append(others, held)
			continue
		}
		at := slices.Index(topologyKeys, held.term.GetTopologyKey())
		if at < 0 {
			at, topologyKeys, sets = len(sets), append(topologyKeys, held.term.GetTopologyKey()), append(sets, bitset.New(len(all)))
		}
		sets[at].Add(held.rank)
	}
	for at, set := range sets {
		key := counterKey{pods: "holders of " + set.Key(), topology: s.topologyOf(topologyKeys[at]), overlooks: c.overlooks}
		pooled = append(pooled, repellers{counter: s.counterOf(key, func() (holders []*index.ReplicaGroup) {
			seen := map[*index.ReplicaGroup]bool{}
			for rank := range set.All() {
				for _, holder := range all[rank].holders {
					if !seen[holder] {
						seen[holder], holders = true, append(holders, holder)
					}
				}
			}
			return holders
		})})
	}
	return pooled, others
}

// heldTerm is a widened anti-affinity term with the replica groups that have it.
type heldTerm struct {
	// rank is its place among all the terms, in order of key.
	rank    int
	term    *pb.AffinityTerm
	holders []*index.ReplicaGroup
	// excepting are those of the holders that make an exception, by the value of the label exceptKey.
	exceptKey string
	excepting map[string][]*index.ReplicaGroup
}

type termSet = selector.Set[*heldTerm]

// heldTerms are all anti-affinity terms, by the namespaces that they look at.
type heldTerms struct {
	all   []*heldTerm
	named map[string]*termSet
	// selecting has a set for each namespace selector, and selected caches those that match a namespace.
	selecting selector.Set[*termSet]
	selected  map[string][]*termSet
}

// termsAgainst returns the terms that match the replica group, in order of key.
func (s *Sim) termsAgainst(c *index.ReplicaGroup) []*heldTerm {
	if s.heldTerms == nil {
		s.heldTerms = fileTerms(s.gatherTerms())
	}
	h := s.heldTerms
	found, tried := h.named[c.Namespace].Matching(c.Labels)
	if h.selected != nil {
		sets, known := h.selected[c.Namespace]
		if !known {
			var more int
			sets, more = h.selecting.Matching(s.namespaceLabels(c.Namespace))
			h.selected[c.Namespace], tried = sets, tried+more
		}
		for _, set := range sets {
			terms, more := set.Matching(c.Labels)
			found, tried = append(found, terms...), tried+1+more
		}
	}
	s.spend(stepsToMatch * tried)
	slices.SortFunc(found, func(a, b *heldTerm) int { return a.rank - b.rank })
	return slices.Compact(found)
}

func (s *Sim) gatherTerms() map[string]*heldTerm {
	known := map[string]*heldTerm{}
	for holder := range s.allReplicaGroups {
		for _, term := range holder.Scheduling.Spec.GetConstraints().GetAntiAffinity() {
			s.Work.Spend(stepsForKey)
			wide, exception := widen(term, holder.Labels)
			key := exception.GetKey() + " " + termsKey(holder.Namespace, wide)
			held := known[key]
			if held == nil {
				held = &heldTerm{term: wide, exceptKey: exception.GetKey()}
				known[key] = held
			}
			held.holders = append(held.holders, holder)
			if exception == nil {
				continue
			}
			if held.excepting == nil {
				held.excepting = map[string][]*index.ReplicaGroup{}
			}
			for _, value := range slices.Compact(slices.Sorted(slices.Values(exception.GetValues()))) {
				held.excepting[value] = append(held.excepting[value], holder)
			}
		}
	}
	return known
}

func fileTerms(terms map[string]*heldTerm) *heldTerms {
	h, bySelector := &heldTerms{named: map[string]*termSet{}}, map[string]*termSet{}
	for rank, key := range slices.Sorted(maps.Keys(terms)) {
		held := terms[key]
		held.rank, h.all = rank, append(h.all, held)
		namespaces := held.term.GetNamespaces()
		if ofOwnNamespace(held.term) {
			namespaces = []string{held.holders[0].Namespace}
		}
		for _, namespace := range namespaces {
			if h.named[namespace] == nil {
				h.named[namespace] = new(termSet)
			}
			h.named[namespace].Add(held.term.GetSelector(), held)
		}
		if selecting := held.term.GetNamespaceSelector(); selecting != nil {
			key := podkey.OfMessage(selecting)
			if bySelector[key] == nil {
				bySelector[key] = new(termSet)
				h.selecting.Add(selecting, bySelector[key])
			}
			bySelector[key].Add(held.term.GetSelector(), held)
		}
	}
	if len(bySelector) > 0 {
		h.selected = map[string][]*termSet{}
	}
	return h
}
