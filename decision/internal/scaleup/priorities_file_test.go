package scaleup

import (
	"fmt"
	"strings"
	"testing"
)

func TestParsePriorities(t *testing.T) {
	for text, want := range map[string]string{
		"10: [a, b.*]\n-5: [c]":    "map[-5:[c] 10:[a b.*]] <nil>",
		`{"10": ["a"], "20": []}`:  "map[10:[a]] <nil>",
		"010: [a]\n1_000: [b]":     "map[8:[a] 1000:[b]] <nil>",
		"10: [a]\n---\n20: [b]\n[": "map[10:[a]] <nil>",
		"# nothing":                "it is missing",
		"high: [a]":                "line 1: high: a priority must be a whole number",
		"3000000000: [a]":          "a priority must be a whole number",
		"10: a":                    "line 1: 10: must be a list",
		"10: [a]\n0xa: [b]":        "line 2: 0xa: priority 10 appears twice",
		"10: ['(']":                "priority 10: error parsing regexp",
		"10:\n\t- a":               "indented with a tab",
	} {
		if got := fmt.Sprintln(parsePriorities(text)); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
