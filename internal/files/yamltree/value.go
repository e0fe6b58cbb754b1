// Package yamltree reads a YAML or JSON file that a person wrote, with errors that name the line
// and the key. It keeps only the first fault, so that its callers read as a schema.
//
// Decoding into structs would not do: it loses the place of a fault and turns the text 1.10 into 1.1.
package yamltree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/plimsoll-dev/plimsoll/internal/files/textfile"
)

// maxMerges bounds the work on one mapping, since "<<" keys can refer to each other in a cycle.
const maxMerges = 100

type reader struct {
	subject string
	fault   error
}

// Value is a place in the file, which may be absent or null.
type Value struct {
	*reader
	node *yaml.Node
	path string
	line int
}

// Entry is a value with its key.
type Entry struct {
	Key string
	Value
}

// Parse returns the text's one document, which is absent if there is none.
func Parse(text []byte) (Value, error) {
	root := Value{reader: &reader{}}
	node, err := Document(text)
	if node == nil {
		return root, err
	}
	return root.child("", node.Line, node), nil
}

// Document returns the text's one document, or nil. It skips empty documents, which templating
// tools leave behind.
func Document(text []byte) (root *yaml.Node, err error) {
	if json.Valid(text) {
		// Some JSON writers escape slashes, which the YAML library refuses.
		text = []byte(strings.NewReplacer(`\\`, `\\`, `\/`, `/`).Replace(string(text)))
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, textfile.YAMLError(text, err)
		case len(next.Content) == 0 || next.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document: merge it into the first", next.Content[0].Line)
		default:
			root = next.Content[0]
		}
	}
}

// Err returns the first fault that was found anywhere in the file.
func (v Value) Err() error { return v.fault }

// Line is where the value's key is, or for an absent value its parent's.
func (v Value) Line() int { return v.line }

// Titled makes later faults begin with the noun and this mapping's value for key, such as
// `group "gpu"`, in place of the path so far.
func (v Value) Titled(noun, key string) Value {
	v.subject, v.path = v.path, ""
	if v.Present() && v.node.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(v.node.Content, 2) {
			if pair[0].Value == key && pair[1].Value != "" {
				v.subject = fmt.Sprintf("%s %q", noun, pair[1].Value)
			}
		}
	}
	return v
}

func (v Value) child(path string, line int, node *yaml.Node) Value {
	if node != nil && node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node != nil && node.ShortTag() == "!!null" {
		node = nil
	}
	return Value{reader: v.reader, node: node, path: path, line: line}
}

func (v Value) below(key string) string {
	if v.path == "" {
		return key
	}
	return v.path + "." + key
}

// Failf records a fault at the value.
func (v Value) Failf(format string, args ...any) {
	if v.fault != nil {
		return
	}
	place := []string{"line " + strconv.Itoa(v.line), v.subject, v.path}
	place = slices.DeleteFunc(place, func(s string) bool { return s == "" })
	v.fault = fmt.Errorf("%s: %s", strings.Join(place, ": "), fmt.Sprintf(format, args...))
}

// Present reports whether the value is neither absent nor null.
func (v Value) Present() bool { return v.node != nil }

// Required records a fault unless the value is present.
func (v Value) Required() Value {
	if !v.Present() {
		v.Failf("is required")
	}
	return v
}

func (v Value) is(kind yaml.Kind, want string) bool {
	if v.Present() && v.node.Kind != kind {
		v.Failf("must be %s", want)
	}
	return v.Present() && v.fault == nil
}

// Entries are a mapping's own keys in order, then those that it merges.
func (v Value) Entries() []Entry {
	var all []Entry
	depth := map[string]int{}
	for i, queue := 0, []Value{v}; i < len(queue); i++ {
		if i > maxMerges {
			v.Failf("has more than %d merge keys, or a cycle of them", maxMerges)
		}
		if !queue[i].is(yaml.MappingNode, "a mapping of keys to values") {
			continue
		}
		for pair := range slices.Chunk(queue[i].node.Content, 2) {
			key := v.child(v.path, pair[0].Line, pair[0]).Text()
			item := v.child(v.below(key), pair[0].Line, pair[1])
			at, seen := depth[key]
			switch {
			case pair[0].ShortTag() == "!!merge" && item.Present() && item.node.Kind == yaml.SequenceNode:
				queue = append(queue, item.Items()...)
			case pair[0].ShortTag() == "!!merge":
				queue = append(queue, item)
			case !seen:
				depth[key] = i
				all = append(all, Entry{key, item})
			case at == i:
				item.Failf("appears twice")
			}
		}
	}
	return all
}

// Fields returns a value for each known key and refuses any other.
func (v Value) Fields(known ...string) map[string]Value {
	fields := make(map[string]Value, len(known))
	for _, key := range known {
		fields[key] = v.child(v.below(key), v.line, nil)
	}
	for _, e := range v.Entries() {
		if !slices.Contains(known, e.Key) {
			e.Failf("unknown key; the keys here are %s", strings.Join(known, ", "))
		}
		fields[e.Key] = e.Value
	}
	return fields
}

// Items are a list's values.
func (v Value) Items() []Value {
	if !v.is(yaml.SequenceNode, "a list") {
		return nil
	}
	items := make([]Value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.child(fmt.Sprintf("%s[%d]", v.path, i), node.Line, node)
	}
	return items
}

// Text is a scalar as it was typed, whatever type YAML would give it.
func (v Value) Text() string {
	if !v.is(yaml.ScalarNode, "a single value") {
		return ""
	}
	return v.node.Value
}

// Number is a finite number that is not negative, or zero for an absent value.
func (v Value) Number() float64 {
	if !v.Present() {
		return 0
	}
	n, err := strconv.ParseFloat(v.Text(), 64)
	switch {
	case err != nil || math.IsNaN(n) || math.IsInf(n, 0):
		v.Failf("%q is not a number", v.Text())
	case n < 0:
		v.Failf("%s is negative", v.Text())
	}
	return n
}

// Size is a [Value.Number] that is whole.
func (v Value) Size() int32 {
	n := v.Number()
	if n != math.Trunc(n) || n > math.MaxInt32 {
		v.Failf("%s is not a whole number up to %d", v.Text(), math.MaxInt32)
		return 0
	}
	if strings.HasSuffix(v.Text(), ".000") {
		v.Failf("%s could be %d or %d: write it with no point", v.Text(), int64(n), int64(n)*1000)
	}
	return int32(n)
}
