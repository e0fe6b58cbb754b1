package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v2" // What kubectl reads with: the two agree on yes, no and 0755.
	yamlv3 "go.yaml.in/yaml/v3"
)

// yamlToJSON returns the JSON of each of the text's documents.
//
// sigs.k8s.io/yaml would not do: it silently drops what follows the first document, lets either of
// the keys 1 and "1" win, and fails over a .inf even in an object that is of no interest.
func yamlToJSON(text []byte) ([][]byte, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	// Strictness refuses repeated keys, but also a key that overrides a merged one.
	merges := bytes.Contains(text, []byte("<<:"))
	decoder.SetStrict(!merges)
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

// checkRepeatedKeys asks the later library, which tells a repeated key from one that overrides a merge.
func checkRepeatedKeys(text []byte) error {
	decoder := yamlv3.NewDecoder(bytes.NewReader(text))
	for {
		err := decoder.Decode(new(any))
		if repeats, ok := errors.AsType[*yamlv3.TypeError](err); ok {
			// kubectl takes several merges in one mapping.
			keys := slices.DeleteFunc(repeats.Errors, func(e string) bool { return strings.Contains(e, `"<<"`) })
			if len(keys) > 0 {
				return &yaml.TypeError{Errors: keys}
			}
		} else if err != nil {
			return nil // The end. Whether the syntax is right has been judged already.
		}
	}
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
