package selector

import (
	"math"
	"slices"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Set finds the selectors that match some labels without trying them all. Each is filed under the
// label that the fewest others ask for. The zero Set is empty.
type Set[T any] struct {
	entries []entry[T]
	// filed has places in entries, in order. It is nil until the Set is searched.
	filed map[anchor][]int
	loose []int
}

type entry[T any] struct {
	selector *pb.LabelSelector
	value    T
}

// anchor is a label that a selector cannot match without: a key with one value, or with any.
type anchor struct {
	key, value string
	anyValue   bool
}

// anchors returns the labels of which the requirement needs one, if it needs any.
func anchors(r *pb.Requirement) (needed []anchor, found bool) {
	switch r.GetOperator() {
	case "In":
		for _, value := range distinct(r.GetValues()) {
			needed = append(needed, anchor{key: r.GetKey(), value: value})
		}
		return needed, true
	case "Exists":
		return []anchor{{key: r.GetKey(), anyValue: true}}, true
	}
	return nil, false
}

func distinct(values []string) []string {
	if len(values) < 2 {
		return values
	}
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

// Add puts a value in the Set under its selector.
func (s *Set[T]) Add(selector *pb.LabelSelector, value T) {
	if selector != nil {
		s.entries, s.filed = append(s.entries, entry[T]{selector, value}), nil
	}
}

func (s *Set[T]) file() {
	asking := map[anchor]int{}
	for _, e := range s.entries {
		for _, r := range e.selector.GetRequirements() {
			needed, _ := anchors(r)
			for _, a := range needed {
				asking[a]++
			}
		}
	}
	s.filed, s.loose = map[anchor][]int{}, nil
	for at, e := range s.entries {
		var rarest []anchor
		fewest := -1
		for _, r := range e.selector.GetRequirements() {
			needed, found := anchors(r)
			others := 0
			for _, a := range needed {
				others += asking[a]
			}
			if found && (fewest < 0 || others < fewest) {
				rarest, fewest = needed, others
			}
		}
		if fewest < 0 {
			s.loose = append(s.loose, at)
		}
		for _, a := range rarest {
			s.filed[a] = append(s.filed[a], at)
		}
	}
}

// Matching returns the values whose selectors match, in the order in which they were added, and how
// many selectors it tried.
func (s *Set[T]) Matching(labels map[string]string) (found []T, tried int) {
	return s.First(math.MaxInt32, labels)
}

// First is [Set.Matching] for a caller that wants no more than so many.
func (s *Set[T]) First(most int, labels map[string]string) (found []T, tried int) {
	if s == nil {
		return nil, 0
	}
	var matching []int
	try := func(places []int) {
		for i, enough := 0, len(matching)+most; i < len(places) && len(matching) < enough; i++ {
			if tried++; Matches(s.entries[places[i]].selector, labels) {
				matching = append(matching, places[i])
			}
		}
	}
	if s.filed == nil {
		s.file()
	}
	try(s.loose)
	for key, value := range labels {
		try(s.filed[anchor{key: key, value: value}])
		try(s.filed[anchor{key: key, anyValue: true}])
	}
	slices.Sort(matching)
	for _, at := range matching[:min(most, len(matching))] {
		found = append(found, s.entries[at].value)
	}
	return found, tried
}
