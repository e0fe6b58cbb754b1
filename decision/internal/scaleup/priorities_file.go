package scaleup

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/plimsoll-dev/plimsoll/internal/files/yamltree"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// parsePriorities reads the priority expander's map from numbers to lists of patterns.
func parsePriorities(text string) (map[int32][]*regexp.Regexp, error) {
	// The text is kept in the ledger.
	const maxLength = 64 << 10
	if len(text) > maxLength {
		return nil, fmt.Errorf("%q is longer than %d bytes", keys.PriorityKey, maxLength)
	}
	root, err := yamltree.ParseFirst([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%q: %w", keys.PriorityKey, err)
	}
	priorities := map[int32][]*regexp.Regexp{}
	var patterns patternReader
	given := map[int64]bool{}
	for _, entry := range root.Entries() {
		priority, err := strconv.ParseInt(entry.KeyValue.Resolved(), 10, 32)
		if err != nil {
			entry.Failf("a priority must be a whole number of 32 bits")
		} else if given[priority] {
			entry.Failf("priority %d appears twice", priority)
		}
		given[priority] = true
		for _, item := range entry.Items() {
			pattern, err := patterns.compile(item.Text())
			if err != nil {
				return nil, fmt.Errorf("priority %d: %w", priority, err)
			}
			priorities[int32(priority)] = append(priorities[int32(priority)], pattern)
		}
	}
	if err := root.Err(); err != nil {
		return nil, fmt.Errorf("%q is not a map from numbers to lists of patterns: %w", keys.PriorityKey, err)
	}
	if len(given) == 0 {
		return nil, fmt.Errorf("it is missing or has no %q", keys.PriorityKey)
	}
	return priorities, nil
}
