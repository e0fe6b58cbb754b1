package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v2"

	"github.com/plimsoll-dev/plimsoll/internal/files/yamltree"
)

// section is a run of whole lines of a YAML file.
type section struct {
	text []byte
	line int
}

// splitDocuments cuts a YAML stream at each "---", so that documents are parsed side by side.
func splitDocuments(text []byte) []section {
	var documents []section
	start, startLine, offset, number := 0, 1, 0, 1
	afterDirective := false
	for line := range bytes.Lines(text) {
		marker := bytes.HasPrefix(line, []byte("---")) && (len(line) == 3 || line[3] <= ' ')
		if marker && !afterDirective && offset > start {
			documents = append(documents, section{text[start:offset], startLine})
			start, startLine = offset, number
		}
		afterDirective = line[0] == '%' || afterDirective && !marker
		offset += len(line)
		number++
	}
	return append(documents, section{text[start:], startLine})
}

// splitItems cuts the elements out of a top-level block "items:", as kubectl prints it. A parsed
// document takes some thirty times its size in memory, which the List of a large cluster cannot afford.
func splitItems(document section) (rest section, items []section) {
	text := document.text
	var dash []byte
	keyAt, start, startLine, offset, number := -1, 0, 0, 0, document.line
	closeItem := func() {
		if dash != nil {
			items = append(items, section{text[start:offset], startLine})
		}
	}
scan:
	for line := range bytes.Lines(text) {
		content := bytes.TrimLeft(line, " ")
		indent := len(line) - len(content)
		switch {
		case keyAt < 0:
			if string(bytes.TrimRight(line, " \r\n")) == "items:" {
				keyAt = offset
			}
		case dash != nil && indent >= len(dash), len(bytes.TrimSpace(content)) == 0, content[0] == '#':
		case content[0] == '-' && len(content) > 1 && content[1] <= ' ' && (dash == nil || indent == len(dash)-1):
			closeItem()
			dash, start, startLine = line[:indent+1], offset, number
		default:
			break scan
		}
		offset += len(line)
		number++
	}
	if dash == nil {
		return document, nil
	}
	closeItem()
	// Empty lines keep the numbers of those after them.
	gap := bytes.Repeat([]byte("\n"), bytes.Count(text[keyAt:offset], []byte("\n")))
	return section{slices.Concat(text[:keyAt], []byte("items: []"), gap, text[offset:]), document.line}, items
}

// errForeignAnchor may mean that an item cannot be parsed apart from its document.
var errForeignAnchor = fmt.Errorf("%w: an alias has no anchor", yamltree.ErrNotYAML)

// toJSON returns the JSON of each of the section's documents.
func (s section) toJSON() ([][]byte, error) {
	documents, err := yamlToJSON(s.text)
	if err == nil {
		return documents, nil
	}
	// The parser counts lines from the start of what it is given.
	inPlace := slices.Concat(bytes.Repeat([]byte("\n"), s.line-1), s.text)
	if _, located := yamlToJSON(inPlace); located != nil {
		err = located
	}
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		return nil, fmt.Errorf(`%w: %s; is a "---" missing between two objects?`, yamltree.ErrNotYAML, typeErr.Errors[0])
	}
	if strings.Contains(err.Error(), "unknown anchor") {
		return nil, fmt.Errorf("%w: %s", errForeignAnchor, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	return nil, yamltree.SyntaxError(inPlace, err)
}

func (s section) place() string { return "line " + strconv.Itoa(s.line) }
