package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// facts are what a tree promises, by the name of the thing. A file holds them as lines of NAME = VALUE.
type facts map[string]string

// surfaces are the promises that can be put as facts. Recording and checking call the same function.
var surfaces = map[string]func(*testing.T, *tree, release) facts{
	"flags.txt":         flagFacts,
	"configuration.txt": configurationFacts,
	"output.txt":        outputFacts,
	"reasons.txt":       reasonFacts,
	"metrics.txt":       metricFacts,
	"typescript.txt":    typeScriptFacts,
}

func TestRecordedFactsStillHold(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		for _, file := range slices.Sorted(maps.Keys(surfaces)) {
			t.Run(file, func(t *testing.T) {
				report(t, r.facts(t, file).brokenBy(surfaces[file](t, today(), r)))
			})
		}
	})
}

func (r release) facts(t *testing.T, file string) facts {
	t.Helper()
	recorded := parseFacts(r.read(file))
	if len(recorded) == 0 {
		t.Fatalf("nothing is recorded in %s", file)
	}
	return recorded
}

func report(t *testing.T, broken []string) {
	t.Helper()
	for _, message := range broken {
		t.Error(message)
	}
}

// brokenBy names each fact that is missing from the later ones, or differs there.
func (f facts) brokenBy(later facts) (broken []string) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		switch now, exists := later[name]; {
		case !exists:
			broken = append(broken, fmt.Sprintf("%s is gone; it was %s", name, f[name]))
		case now != f[name]:
			broken = append(broken, fmt.Sprintf("%s was %s, and is now %s", name, f[name], now))
		}
	}
	return broken
}

// without returns the facts whose names do not match.
func (f facts) without(names *regexp.Regexp) facts {
	rest := maps.Clone(f)
	maps.DeleteFunc(rest, func(name, _ string) bool { return names.MatchString(name) })
	return rest
}

func parseFacts(text []byte) facts {
	f := facts{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " = ")
		f[name] = value
	}
	return f
}

func (f facts) text() (text []byte) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		text = fmt.Appendf(text, "%s = %s\n", name, f[name])
	}
	return text
}

// parseJSON keeps numbers as they were written.
func parseJSON(text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	check(decoder.Decode(&value))
	return value
}

// valuesOf has a fact for each plain value in a document, under its path.
func valuesOf(path string, document any) facts {
	f := facts{}
	switch document := document.(type) {
	case map[string]any:
		for key, value := range document {
			maps.Copy(f, valuesOf(path+"."+key, value))
		}
	case []any:
		for i, value := range document {
			maps.Copy(f, valuesOf(fmt.Sprintf("%s[%d]", path, i), value))
		}
	default:
		f[path] = string(must(json.Marshal(document)))
	}
	return f
}

// codeFields hold words that programs compare.
var codeFields = []string{"reason", "rule", "source", "status", "autoscalerStatus", "phase", "kind"}

// shapeOf has a fact for the type of each field in a document, and one for each code that it shows.
func shapeOf(path string, document any) facts {
	f := facts{}
	switch document := document.(type) {
	case map[string]any:
		f[path] = "object"
		for key, value := range document {
			maps.Copy(f, shapeOf(path+"."+key, value))
			if code, ok := value.(string); ok && code != "" && slices.Contains(codeFields, key) {
				f[path+"."+key+" "+code] = "code"
			}
		}
	case []any:
		f[path] = "list"
		for _, value := range document {
			maps.Copy(f, shapeOf(path+"[]", value))
		}
	case json.Number:
		f[path] = "number"
	default:
		f[path] = fmt.Sprintf("%T", document)
	}
	return f
}

// wantBroken is for the tests of the guards themselves. With no words it wants nothing broken.
func wantBroken(t *testing.T, broken []string, words string) {
	t.Helper()
	if all := strings.Join(broken, "\n"); words == "" && all != "" || !strings.Contains(all, words) {
		t.Errorf("got %q, want %q", broken, words)
	}
}

func TestFactsMayOnlyBeAddedTo(t *testing.T) {
	const released = `{"pods": [{"reason": "GROUP_AT_MAX", "count": 1}]}`
	for _, c := range []struct{ later, ofShape, ofValues string }{
		{`{"pods": [{"reason": "GROUP_AT_MAX", "count": 1, "more": true}, {"reason": "NEW"}]}`, "", ""},
		{`{"pods": [{"reason": "GROUP_AT_MAX", "count": 2}]}`, "", "pods[0].count was 1, and is now 2"},
		{`{"pods": [{"reason": "GROUP_AT_MAX"}]}`, "pods[].count is gone", "pods[0].count is gone"},
		{`{"pods": [{"reason": "GROUP_AT_MAX", "count": "1"}]}`, "count was number, and is now string", `is now "1"`},
		{`{"pods": [{"reason": "AT_MAX", "count": 1}]}`, "reason GROUP_AT_MAX is gone", `is now "AT_MAX"`},
	} {
		before, after := parseJSON([]byte(released)), parseJSON([]byte(c.later))
		wantBroken(t, parseFacts(shapeOf("", before).text()).brokenBy(shapeOf("", after)), c.ofShape)
		wantBroken(t, parseFacts(valuesOf("", before).text()).brokenBy(valuesOf("", after)), c.ofValues)
	}
}
