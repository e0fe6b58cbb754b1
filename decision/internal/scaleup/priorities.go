package scaleup

import (
	"maps"
	"math"
	"regexp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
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
	text := priorityText(s.Index)
	patterns, err := parsePriorities(text)
	if err != nil {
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
			if slices.ContainsFunc(listed, func(pattern *regexp.Regexp) bool { return pattern.MatchString(g.Name) }) {
				ranks[g] = max(ranks[g], int(priority))
			}
		}
	}
	return Priorities{Text: text, ranks: ranks}
}

func priorityText(ix *index.Index) string {
	if own := ix.ConfigMaps[index.Key{Namespace: "kube-system", Name: keys.PriorityConfigMap}]; own != nil {
		return own.GetData()[keys.PriorityKey]
	}
	for _, key := range slices.SortedFunc(maps.Keys(ix.ConfigMaps), index.Key.Compare) {
		if key.Name == keys.PriorityConfigMap {
			return ix.ConfigMaps[key].GetData()[keys.PriorityKey]
		}
	}
	return ""
}
