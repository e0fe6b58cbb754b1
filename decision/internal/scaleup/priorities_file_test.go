package scaleup

import (
	"errors"
	"fmt"
	"regexp/syntax"
	"strings"
	"testing"

	"github.com/plimsoll-dev/plimsoll/internal/testing/stall"
)

// priorityFiles have what each is read as, or what its error must say.
var priorityFiles = map[string]string{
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
}

func TestParsePriorities(t *testing.T) {
	for text, want := range priorityFiles {
		if got := fmt.Sprintln(parsePriorities(text)); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestPatternsShareTheirRoom(t *testing.T) {
	stall.Limit(t)
	list := func(pattern string, count int) string {
		return "1: [&a '" + pattern + "'" + strings.Repeat(", *a", count-1) + "]"
	}
	for text, want := range map[string]error{
		list(`.*m5\.xlarge-spot-.*`, 2000):   nil,
		list("東京-プール-.*", 1000):              nil,
		list("(.?){1000}", 10_000):           errTooIntricate,
		list(`(?i)[B-\x{1e942}]`, 10_000):    errTooIntricate,
		list(strings.Repeat(`\pL`, 9000), 1): errTooIntricate,
	} {
		if _, err := parsePriorities(text); !errors.Is(err, want) {
			t.Errorf("%.40s: got %v, want %v", text, err, want)
		}
	}
}

func FuzzPriorities(f *testing.F) {
	for text := range priorityFiles {
		f.Add(text)
	}
	f.Add(`{1: &a ['(?i)[a-\x{ff}]{9}', '(.?){99}\pL|x'], 2: *a}`)
	f.Fuzz(func(t *testing.T, text string) {
		stall.Limit(t)
		priorities, _ := parsePriorities(text)
		var instructions int
		for _, patterns := range priorities {
			for _, pattern := range patterns {
				parsed, _ := syntax.Parse(pattern.String(), syntax.Perl)
				program, _ := syntax.Compile(parsed.Simplify())
				instructions += len(program.Inst)
				pattern.MatchString("general-m5-xlarge-us-east-1a")
			}
		}
		// A step stands for up to 16 letters, and a repeat adds a branch to each.
		if instructions > 20*patternSteps {
			t.Errorf("the patterns have %d instructions", instructions)
		}
	})
}
