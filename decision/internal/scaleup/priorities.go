package scaleup

import (
	"maps"
	"math"
	"regexp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Priorities are the groups' ranks under the priority expander.
type Priorities struct {
	// Text is the last text of its ConfigMap that could be read, for the ledger.
	Text  string
	ranks map[*clusterstate.Group]int
}

// ReadPriorities ranks the groups by the priority ConfigMap or, while that is missing or broken, by
// the last good one.
func ReadPriorities(s *clusterstate.State) Priorities {
	if !slices.Contains(s.Settings.Expander, "priority") {
		return Priorities{}
	}
	key := priorityConfigMap(s.Index)
	text := s.Index.ConfigMaps[key].GetData()[keys.PriorityKey]
	patterns, err := parsePriorities(text)
	if err != nil {
		if s.Index.ConfigMaps[key] != nil {
			s.SetAside(pb.Kind_KIND_CONFIG_MAP, key, "it is ignored: %v", err)
		}
		text = s.Priorities()
		patterns, _ = parsePriorities(text)
		if patterns != nil {
			s.Warn("ConfigMap %s: %v; its last good version applies", keys.PriorityConfigMap, err)
		} else {
			s.Warn("ConfigMap %s: %v; no group is preferred", keys.PriorityConfigMap, err)
		}
	}
	ranks := map[*clusterstate.Group]int{}
	for _, g := range s.Groups {
		ranks[g] = math.MinInt32 - 1
		for priority, listed := range patterns {
			s.Work.Spend(len(listed) * len(g.Name))
			if slices.ContainsFunc(listed, func(pattern *regexp.Regexp) bool { return pattern.MatchString(g.Name) }) {
				ranks[g] = max(ranks[g], int(priority))
			}
		}
	}
	return Priorities{Text: text, ranks: ranks}
}

// priorityConfigMap prefers the one in kube-system, and names that if there is none.
func priorityConfigMap(ix *index.Index) index.Key {
	usual := index.Key{Namespace: "kube-system", Name: keys.PriorityConfigMap}
	if ix.ConfigMaps[usual] != nil {
		return usual
	}
	for _, key := range slices.SortedFunc(maps.Keys(ix.ConfigMaps), index.Key.Compare) {
		if key.Name == keys.PriorityConfigMap {
			return key
		}
	}
	return usual
}
