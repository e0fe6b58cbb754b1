package yamltree

import (
	"errors"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestSyntaxErrorsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\na: 1\n```\n":          "line 1 is a Markdown fence; delete it)",
		"a:\n\tb: 1\n":                  "line 2 is indented with a tab; use spaces)",
		"a: 1\nb:\u00a02\nc: 3\n":       "line 2 has a no-break space, as text copied from a web page does; use a plain one)",
		"// exported\n{\n\"a\": 1\n}\n": "line 1 starts with //; a comment starts with #)",
		"a: 1\nb: {{ .Values.b }}\n":    "line 2 has a template's {{; render the file first, as `helm template` does)",
		"\x1f\x8b\x08\x00":              "unpack it",
		"a\x00:\x00":                    "UTF-16 with a byte-order mark",
		// A no-break space far from the fault is not blamed for it.
		"a: '\u00a0'\n\n\n\n\nb: c: d\n": "line 6: mapping values are not allowed in this context",
	} {
		err := yaml.Unmarshal([]byte(text), new(any))
		if err == nil {
			t.Fatalf("%q is valid", text)
		}
		err = SyntaxError([]byte(text), err)
		if !errors.Is(err, ErrNotYAML) || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
