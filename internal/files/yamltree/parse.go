// Package yamltree reads a YAML or JSON file that a person wrote, with errors that name the line
// and the key. It keeps only the first fault, so that its callers read as a schema. It takes text
// and touches no disk, so the decision may use it.
//
// Decoding into structs would not do: it loses the place of a fault and turns the text 1.10 into 1.1.
package yamltree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Parse returns the text's one document, which is absent if there is none. It skips empty
// documents, which templating tools leave behind.
func Parse(text []byte) (Value, error) {
	var found Value
	for decoder := newDecoder(text); ; {
		next, err := nextDocument(decoder, text)
		switch {
		case errors.Is(err, io.EOF) && found.Present():
			return found, nil
		case errors.Is(err, io.EOF):
			return next, nil
		case err != nil:
			return next, err
		case next.Present() && found.Present():
			return next, fmt.Errorf("line %d: a second document: merge it into the first", next.line)
		case next.Present():
			found = next
		}
	}
}

// ParseFirst returns the text's first document, and does not look at what follows it.
func ParseFirst(text []byte) (Value, error) {
	first, err := nextDocument(newDecoder(text), text)
	if errors.Is(err, io.EOF) {
		return first, nil
	}
	return first, err
}

func newDecoder(text []byte) *yaml.Decoder {
	if json.Valid(text) {
		// Some JSON writers escape slashes, which the YAML library refuses.
		text = []byte(strings.NewReplacer(`\\`, `\\`, `\/`, `/`).Replace(string(text)))
	}
	return yaml.NewDecoder(bytes.NewReader(text))
}

// nextDocument returns an absent value with any error, which is io.EOF after the last document.
func nextDocument(decoder *yaml.Decoder, text []byte) (Value, error) {
	root := Value{file: &file{visitsLeft: visitsAllowed(len(text))}}
	var document yaml.Node
	err := decoder.Decode(&document)
	switch {
	case errors.Is(err, io.EOF):
		return root, err
	case err != nil:
		return root, SyntaxError(text, err)
	case len(document.Content) == 0:
		return root, nil
	}
	return root.child("", document.Content[0].Line, document.Content[0]), nil
}

// Aliases can make a short text stand for a huge or an endless tree. These bound the work on one.
const (
	maxDepth = 200
	// A long text counts as many visits, since whoever reads it goes through all of it each time.
	bytesPerVisit = 16
	// A list's items are all held at once, at every level of a cycle.
	visitsPerItem = 3
	// Every value holds its own copy of its path, which is only for faults.
	maxPathBytes = 200
)

const tooManyVisits = "aliases repeat too much of the file"

func visitsAllowed(textBytes int) int { return 2*textBytes + min(100*textBytes, 2<<20) }
