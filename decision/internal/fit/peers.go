package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/decision/internal/bitset"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/selector"
	"github.com/plimsoll-dev/plimsoll/internal/contract/podkey"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// peers finds the replica groups that a rule is about, without trying them all.
type peers struct {
	all         *selector.Index[*index.ReplicaGroup]
	byNamespace map[string]*selector.Index[*index.ReplicaGroup]
	// namespaces are those that have pods.
	namespaces *selector.Index[string]
	byPort     map[int32][]*index.ReplicaGroup
	// numbers is nil until asked for.
	numbers map[*index.ReplicaGroup]int
}

func (s *Sim) allReplicaGroups(yield func(*index.ReplicaGroup) bool) {
	for _, c := range s.ix.ReplicaGroups {
		if !yield(c) {
			return
		}
	}
	slices.Values(s.detached)(yield)
}

func (s *Sim) allPeers() *peers {
	if s.peers != nil {
		return s.peers
	}
	all := slices.Collect(s.allReplicaGroups)
	s.Work.Spend(len(all))
	labelsOf := func(c *index.ReplicaGroup) map[string]string { return c.Labels }
	s.peers = &peers{
		all:         selector.NewIndex(all, labelsOf),
		byNamespace: map[string]*selector.Index[*index.ReplicaGroup]{}, byPort: map[int32][]*index.ReplicaGroup{},
	}
	byNamespace := map[string][]*index.ReplicaGroup{}
	for _, c := range all {
		byNamespace[c.Namespace] = append(byNamespace[c.Namespace], c)
		for _, port := range c.Scheduling.Spec.GetConstraints().GetHostPorts() {
			if users := s.peers.byPort[port.GetPort()]; len(users) == 0 || users[len(users)-1] != c {
				s.peers.byPort[port.GetPort()] = append(users, c)
			}
		}
	}
	names := make([]string, 0, len(byNamespace))
	for name, groups := range byNamespace {
		names, s.peers.byNamespace[name] = append(names, name), selector.NewIndex(groups, labelsOf)
	}
	s.peers.namespaces = selector.NewIndex(names, s.namespaceLabels)
	return s.peers
}

// groupsKey is equal for lists of the same replica groups, in any order.
func (s *Sim) groupsKey(groups []*index.ReplicaGroup) string {
	p := s.allPeers()
	if p.numbers == nil {
		p.numbers = map[*index.ReplicaGroup]int{}
		for c := range s.allReplicaGroups {
			if _, known := p.numbers[c]; !known {
				p.numbers[c] = len(p.numbers)
			}
		}
	}
	s.Work.Spend(len(groups))
	set := bitset.New(len(p.numbers))
	for _, c := range groups {
		set.Add(p.numbers[c])
	}
	return set.Key()
}

// matching returns the replica groups that match all the terms of a pod in the namespace.
func (s *Sim) matching(namespace string, terms ...*pb.AffinityTerm) (found []*index.ReplicaGroup) {
	for _, list := range s.candidates(namespace, terms[0]) {
		s.spend(stepsToMatch * len(terms) * len(list))
		for _, other := range list {
			if s.matchesAll(namespace, terms, other) {
				found = append(found, other)
			}
		}
	}
	return found
}

// candidates goes by the term's namespaces, unless they are more than the pods that its labels allow.
func (s *Sim) candidates(own string, term *pb.AffinityTerm) (lists [][]*index.ReplicaGroup) {
	p, namespaces := s.allPeers(), term.GetNamespaces()
	switch {
	case ofOwnNamespace(term):
		namespaces = []string{own}
	case term.GetNamespaceSelector() != nil:
		anywhere, groups := p.all.Candidates(term.GetSelector())
		selected, count := p.namespaces.Candidates(term.GetNamespaceSelector())
		if groups <= count+len(namespaces) {
			return anywhere
		}
		namespaces = slices.Concat(append(selected, namespaces)...)
	}
	s.spend(stepsToMatch * len(namespaces))
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		there, _ := p.byNamespace[namespace].Candidates(term.GetSelector())
		lists = append(lists, there...)
	}
	return lists
}

func (s *Sim) matchesAll(namespace string, terms []*pb.AffinityTerm, other *index.ReplicaGroup) bool {
	for _, term := range terms {
		if !s.inNamespaces(namespace, term, other.Namespace) || !selector.Matches(term.GetSelector(), other.Labels) {
			return false
		}
	}
	return true
}

func ofOwnNamespace(term *pb.AffinityTerm) bool {
	return len(term.GetNamespaces()) == 0 && term.GetNamespaceSelector() == nil
}

func (s *Sim) inNamespaces(own string, term *pb.AffinityTerm, namespace string) bool {
	if ofOwnNamespace(term) {
		return namespace == own
	}
	return slices.Contains(term.GetNamespaces(), namespace) || selector.Matches(term.GetNamespaceSelector(), s.namespaceLabels(namespace))
}

func (s *Sim) namespaceLabels(namespace string) map[string]string {
	if labels := s.ix.Namespaces[namespace].GetLabels(); labels != nil {
		return labels
	}
	// The API server gives every namespace this label; a dump may leave the namespaces out.
	return map[string]string{corev1.LabelMetadataName: namespace}
}

// termsKey is equal for terms that match the same pods because they are written alike.
func termsKey(namespace string, terms ...*pb.AffinityTerm) string {
	if !slices.ContainsFunc(terms, ofOwnNamespace) {
		namespace = ""
	}
	return "terms " + namespace + " " + podkey.OfMessage(&pb.Constraints{Affinity: terms})
}
