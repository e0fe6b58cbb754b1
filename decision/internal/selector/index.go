package selector

import pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"

// few things are quicker to try than to file.
const few = 8

// Index finds the things that a selector may match without trying them all.
type Index[T any] struct {
	all      []T
	labelsOf func(T) map[string]string
	// byKey is nil until it is needed, and byValue has only the keys that have been asked for.
	byKey   map[string][]T
	byValue map[string]map[string][]T
}

// NewIndex keeps the list. Those that the Index returns are in the same order, and must not be changed.
func NewIndex[T any](things []T, labelsOf func(T) map[string]string) *Index[T] {
	return &Index[T]{all: things, labelsOf: labelsOf}
}

// WithKey returns the things that have the label, whatever its value.
func (ix *Index[T]) WithKey(key string) []T {
	if ix.byKey == nil {
		ix.byKey, ix.byValue = map[string][]T{}, map[string]map[string][]T{}
		for _, thing := range ix.all {
			for key := range ix.labelsOf(thing) {
				ix.byKey[key] = append(ix.byKey[key], thing)
			}
		}
	}
	return ix.byKey[key]
}

// ByValue returns the same things by the label's value.
func (ix *Index[T]) ByValue(key string) map[string][]T {
	things := ix.WithKey(key)
	if len(things) > 0 && ix.byValue[key] == nil {
		byValue := map[string][]T{}
		for _, thing := range things {
			value := ix.labelsOf(thing)[key]
			byValue[value] = append(byValue[value], thing)
		}
		ix.byValue[key] = byValue
	}
	return ix.byValue[key]
}

// Candidates returns lists that hold, once each, all the things that match, and their total length.
// They are those that meet the selector's most selective requirement.
func (ix *Index[T]) Candidates(selector *pb.LabelSelector) (lists [][]T, count int) {
	if ix == nil || selector == nil {
		return nil, 0
	}
	lists, count = [][]T{ix.all}, len(ix.all)
	for _, r := range selector.GetRequirements() {
		needed, found := anchors(r)
		if !found || count <= few {
			continue
		}
		meeting, total := make([][]T, len(needed)), 0
		for i, a := range needed {
			if meeting[i] = ix.WithKey(a.key); !a.anyValue {
				meeting[i] = ix.ByValue(a.key)[a.value]
			}
			total += len(meeting[i])
		}
		if total < count {
			lists, count = meeting, total
		}
	}
	return lists, count
}
