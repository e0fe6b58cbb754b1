// Package balance says which node groups are similar, and so are kept at the same size.
package balance

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Sets finds each group's similar groups when first asked.
type Sets struct {
	state    *clusterstate.State
	model    *clusterstate.Model
	siblings map[*clusterstate.Group][]*clusterstate.Group
}

// Of returns the similar sets of a cluster.
func Of(s *clusterstate.State, m *clusterstate.Model) *Sets {
	return &Sets{state: s, model: m, siblings: map[*clusterstate.Group][]*clusterstate.Group{}}
}

// Siblings returns the group and those that are balanced with it, in order of name.
func (s *Sets) Siblings(g *clusterstate.Group) []*clusterstate.Group {
	if s.siblings[g] == nil {
		for _, other := range s.state.Groups {
			if other == g || s.state.Settings.BalanceSimilarNodeGroups && len(s.Differences(g, other)) == 0 {
				s.siblings[g] = append(s.siblings[g], other)
			}
		}
	}
	return s.siblings[g]
}

// Differences puts in words each way in which two groups are not similar.
func (s *Sets) Differences(a, b *clusterstate.Group) []string {
	// A live node lists resources and labels that no description has, so like is compared with like.
	first, second := a.Template, b.Template
	mixed := !a.Learned() || !b.Learned()
	if mixed {
		first, second = a.Described, b.Described
	}
	if first == nil || second == nil {
		return []string{"what one of them holds is not known"}
	}
	config := s.state.Settings
	var found []string
	if a.Price(1) != nil && b.Price(1) != nil && !s.AboutSamePrice(a.Cost, b.Cost) {
		found = append(found, fmt.Sprintf("price: %g against %g, and %g%% is allowed", *a.Price(1), *b.Price(1), config.MaxPriceDifferenceRatio*100))
	}
	if len(config.BalancingLabels) > 0 {
		for _, key := range config.BalancingLabels {
			if _, present := first.GetLabels()[key]; !present {
				found = append(found, fmt.Sprintf("%s lacks the balancing label %s", a.Name, key))
			} else {
				found = append(found, labelDifference(key, first, second)...)
			}
		}
		return found
	}
	found = append(found, beyond("capacity", amounts(first.GetCapacity()), amounts(second.GetCapacity()), 0, config.MemoryDifferenceRatio)...)
	found = append(found, beyond("allocatable", amounts(first.GetAllocatable()), amounts(second.GetAllocatable()),
		config.MaxAllocatableDifferenceRatio, config.MaxAllocatableDifferenceRatio)...)
	found = append(found, beyond("free after DaemonSets", s.free(a, first), s.free(b, second),
		config.MaxFreeDifferenceRatio, config.MaxFreeDifferenceRatio)...)
	ignored := slices.Concat(config.BalancingIgnoreLabels, a.Provider.GetBalancingIgnoreLabels(), b.Provider.GetBalancingIgnoreLabels())
	for _, key := range keysOf(first.GetLabels(), second.GetLabels()) {
		_, inFirst := first.GetLabels()[key]
		_, inSecond := second.GetLabels()[key]
		if a.ShownByOneNode(key) && !inSecond || b.ShownByOneNode(key) && !inFirst {
			continue // Somebody may have put it there by hand.
		}
		if differences := labelDifference(key, first, second); differences != nil && !slices.Contains(ignored, key) && !namesPlace(key) {
			found = append(found, differences...)
		}
	}
	return found
}

// AboutSamePrice reports whether two costs differ by no more than the allowed share of the larger.
func (s *Sets) AboutSamePrice(a, b float64) bool {
	const rounding = 1e-9
	return math.Abs(a-b) <= (s.state.Settings.MaxPriceDifferenceRatio+rounding)*max(a, b)
}

// free is what the group's DaemonSets leave of the compared template. Static pods come off only
// if that template knows of them.
func (s *Sets) free(g *clusterstate.Group, compared *pb.NodeTemplate) map[string]int64 {
	m := s.model
	free := m.Vector(compared.GetAllocatable())
	free.Add(m.Vector(compared.GetStaticPods()), -1)
	free.Add(m.Templates[g.ID].Daemons, -1)
	return map[string]int64{"cpu": free[fit.CPU], "memory": free[fit.Memory]}
}

func amounts(resources *pb.Resources) map[string]int64 {
	all := map[string]int64{"cpu": resources.GetMilliCpu(), "memory": resources.GetMemory(), "pods": resources.GetPods()}
	maps.Copy(all, resources.GetOther())
	return all
}

// beyond lists the amounts that differ by more than a share of the larger.
func beyond(what string, a, b map[string]int64, ratio, memoryRatio float64) []string {
	var found []string
	for _, name := range keysOf(a, b) {
		allowed := ratio
		if name == "memory" {
			allowed = memoryRatio
		}
		if math.Abs(float64(a[name]-b[name])) > allowed*float64(max(a[name], b[name], 0)) {
			found = append(found, fmt.Sprintf("%s: %s against %s, and %g%% is allowed", what, fit.Amount(name, a[name]), fit.Amount(name, b[name]), allowed*100))
		}
	}
	return found
}

func labelDifference(key string, a, b *pb.NodeTemplate) []string {
	show := func(t *pb.NodeTemplate) string {
		if value, present := t.GetLabels()[key]; present {
			return fmt.Sprintf("%q", value)
		}
		return "none"
	}
	if show(a) == show(b) {
		return nil
	}
	return []string{fmt.Sprintf("label %s: %s against %s", key, show(a), show(b))}
}

func keysOf[V any](a, b map[string]V) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.Compact(names)
}
