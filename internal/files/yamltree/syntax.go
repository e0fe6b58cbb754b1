package yamltree

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// ErrNotYAML is wrapped by every [SyntaxError].
var ErrNotYAML = errors.New("not valid YAML")

// slips are what commonly makes YAML invalid without showing, or without the parser saying so.
var slips = []struct {
	in    *regexp.Regexp
	cause string
}{
	{regexp.MustCompile("^```"), "is a Markdown fence; delete it"},
	{regexp.MustCompile(`^ *\t\s*\S`), "is indented with a tab; use spaces"},
	{regexp.MustCompile(`^[^#]*\x{a0}`), "has a no-break space, as text copied from a web page does; use a plain one"},
	{regexp.MustCompile(`^\s*//`), "starts with //; a comment starts with #"},
	{regexp.MustCompile(`(?:^|[:-] )\s*\{\{`), "has a template's {{; render the file first, as `helm template` does"},
}

var namedLine = regexp.MustCompile(`^line (\d+):`)

// SyntaxError words a YAML parser's refusal of text for people, with its likely cause.
func SyntaxError(text []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	switch {
	case bytes.HasPrefix(text, []byte("\x1f\x8b")):
		return fmt.Errorf("%w: the file is compressed with gzip; unpack it", ErrNotYAML)
	case strings.Contains(message, "control characters"), strings.Contains(message, "UTF-8"):
		return fmt.Errorf("%w: %s; the file must be UTF-8, or UTF-16 with a byte-order mark", ErrNotYAML, message)
	case strings.HasPrefix(message, "invalid map key"):
		message = "a key is not plain text" // The rest is a Go value.
	}
	// The parser names the line of the fault or one close by, or none.
	const nearby = 3
	named := 0
	if match := namedLine.FindStringSubmatch(message); match != nil {
		named, _ = strconv.Atoi(match[1]) // The pattern matched digits.
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if named > 0 && (number < named-nearby || number > named+nearby) {
			continue
		}
		for _, slip := range slips {
			if slip.in.Match(line) {
				return fmt.Errorf("%w: %s (line %d %s)", ErrNotYAML, message, number, slip.cause)
			}
		}
	}
	return fmt.Errorf("%w: %s", ErrNotYAML, message)
}
