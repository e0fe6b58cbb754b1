package selector_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/plimsoll-dev/plimsoll/decision/internal/selector"
	"github.com/plimsoll-dev/plimsoll/internal/testing/seed"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func TestFilingLosesNoMatch(t *testing.T) {
	for _, from := range []uint64{1, seed.Fresh(t)} {
		random := rand.New(rand.NewPCG(from, 0))
		word := func() string { return strconv.Itoa(random.IntN(4)) }
		selectors, labels, places := make([]*pb.LabelSelector, 200), make([]map[string]string, 200), make([]int, 200)
		var set selector.Set[int]
		for n := range places {
			selectors[n], labels[n], places[n] = new(pb.LabelSelector), map[string]string{}, n
			for range random.IntN(4) {
				operator := []string{"In", "In", "NotIn", "Exists", "DoesNotExist"}[random.IntN(5)]
				requirement := &pb.Requirement{Key: word(), Operator: operator, Values: []string{word(), word()}}
				selectors[n].Requirements, labels[n][word()] = append(selectors[n].Requirements, requirement), word()
			}
			if n%50 == 0 {
				selectors[n] = nil
			}
			set.Add(selectors[n], n)
		}
		index := selector.NewIndex(places, func(n int) map[string]string { return labels[n] })
		for n := range places {
			want := slices.DeleteFunc(slices.Clone(places), func(m int) bool { return !selector.Matches(selectors[m], labels[n]) })
			if got, _ := set.Matching(labels[n]); !slices.Equal(got, want) {
				t.Fatalf("%v is matched by %v, want %v", labels[n], got, want)
			}
			if got, _ := set.First(2, labels[n]); !slices.Equal(got, want[:min(2, len(want))]) {
				t.Fatalf("%v is first matched by %v, want the start of %v", labels[n], got, want)
			}
			unmatched := func(m int) bool { return !selector.Matches(selectors[n], labels[m]) }
			lists, _ := index.Candidates(selectors[n])
			got := slices.DeleteFunc(slices.Concat(lists...), unmatched)
			if slices.Sort(got); !slices.Equal(got, slices.DeleteFunc(slices.Clone(places), unmatched)) {
				t.Fatalf("%v finds only %v", selectors[n], got)
			}
		}
	}
}

func TestALabelThatAllShareIsNotGoneBy(t *testing.T) {
	var set selector.Set[int]
	var all []map[string]string
	var last *pb.LabelSelector
	for n := range 100 {
		last = &pb.LabelSelector{Requirements: []*pb.Requirement{
			{Key: "component", Operator: "In", Values: []string{"server"}},
			{Key: "instance", Operator: "In", Values: []string{strconv.Itoa(n)}},
		}}
		set.Add(last, n)
		all = append(all, map[string]string{"component": "server", "instance": strconv.Itoa(n)})
	}
	if found, tried := set.Matching(all[7]); !slices.Equal(found, []int{7}) || tried != 1 {
		t.Errorf("the set found %v by trying %d selectors", found, tried)
	}
	index := selector.NewIndex(all, func(labels map[string]string) map[string]string { return labels })
	if _, count := index.Candidates(last); count != 1 {
		t.Errorf("the index has %d candidates", count)
	}
}
