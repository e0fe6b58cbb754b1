package scaleup

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

func parsePriorities(text string) (map[int32][]*regexp.Regexp, error) {
	// The text is kept in the ledger.
	const maxLength = 64 << 10
	if len(text) > maxLength {
		return nil, fmt.Errorf("%q is longer than %d bytes", keys.PriorityKey, maxLength)
	}
	var listed map[int32][]string
	if err := yaml.UnmarshalStrict([]byte(text), &listed); err != nil {
		return nil, fmt.Errorf("%q is not a map from numbers to lists of patterns: %w", keys.PriorityKey, err)
	}
	if len(listed) == 0 {
		return nil, fmt.Errorf("it is missing or has no %q", keys.PriorityKey)
	}
	priorities := map[int32][]*regexp.Regexp{}
	for _, priority := range slices.Sorted(maps.Keys(listed)) {
		for _, source := range listed[priority] {
			pattern, err := regexp.Compile(source)
			if err != nil {
				return nil, fmt.Errorf("priority %d: %w", priority, err)
			}
			priorities[priority] = append(priorities[priority], pattern)
		}
	}
	return priorities, nil
}
