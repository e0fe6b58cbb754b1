package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v2" // What kubectl reads with: the two agree on yes, no and 0755.
	yamlv3 "go.yaml.in/yaml/v3"
)

// maxRepeatedBytes bounds what aliases add to a document. The library counts values, but not their length.
const maxRepeatedBytes = 32 << 20

// yamlToJSON returns the JSON of each of the text's documents.
//
// sigs.k8s.io/yaml would not do: it silently drops what follows the first document, lets either of
// the keys 1 and "1" win, and fails over a .inf even in an object that is of no interest.
func yamlToJSON(text []byte) ([][]byte, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	// Strictness refuses repeated keys, but also a key that overrides a merged one.
	merges := bytes.Contains(text, []byte("<<:"))
	decoder.SetStrict(!merges)
	aliases := bytes.ContainsRune(text, '*')
	var documents [][]byte
	for {
		var value any
		err := decoder.Decode(&value)
		switch {
		case errors.Is(err, io.EOF) && merges:
			return documents, checkRepeatedKeys(text)
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		case aliases && textBytes(value) > 2*len(text)+maxRepeatedBytes:
			return nil, errors.New("aliases repeat too much of the file")
		}
		value, err = withStrings(value)
		if err != nil {
			return nil, err
		}
		// In order, so that the same file always gets the same error.
		document, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// checkRepeatedKeys looks at the keys as they are written, where a repeated one can be told from one
// that overrides a merge. The library's own check takes time with the square of a mapping's size.
func checkRepeatedKeys(text []byte) error {
	decoder := yamlv3.NewDecoder(bytes.NewReader(text))
	for {
		var document yamlv3.Node
		if decoder.Decode(&document) != nil {
			return nil // The end. Whether the syntax is right has been judged already.
		}
		if err := repeatedKey(&document); err != nil {
			return err
		}
	}
}

func repeatedKey(node *yamlv3.Node) error {
	lines := map[string]int{}
	for i, child := range node.Content {
		// kubectl takes several merges in one mapping.
		if node.Kind == yamlv3.MappingNode && i%2 == 0 && child.Kind == yamlv3.ScalarNode && child.Value != "<<" {
			if first, repeated := lines[child.Value]; repeated {
				return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: mapping key %q already defined at line %d", child.Line, child.Value, first)}}
			}
			lines[child.Value] = child.Line
		}
		if err := repeatedKey(child); err != nil {
			return err
		}
	}
	return nil
}

// textBytes adds up the strings in a value, each as often as aliases repeat it.
func textBytes(value any) (sum int) {
	switch v := value.(type) {
	case string:
		return len(v)
	case []any:
		for _, item := range v {
			sum += textBytes(item)
		}
	case map[any]any:
		for key, item := range v {
			sum += textBytes(key) + textBytes(item)
		}
	}
	return sum
}

// withStrings makes strings of what YAML has and JSON lacks: keys of other types, and numbers that are not finite.
func withStrings(value any) (_ any, err error) {
	switch v := value.(type) {
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return fmt.Sprint(v), nil
		}
	case []any:
		for i := range v {
			v[i], err = withStrings(v[i])
			if err != nil {
				return nil, err
			}
		}
	case map[any]any:
		object := make(map[string]any, len(v))
		for key, item := range v {
			name := fmt.Sprint(key)
			if _, taken := object[name]; taken {
				return nil, fmt.Errorf("the key %s is there both with quotes and without", name)
			}
			object[name], err = withStrings(item)
			if err != nil {
				return nil, err
			}
		}
		return object, nil
	}
	return value, nil
}
