package config

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/files/textfile"
	"github.com/plimsoll-dev/plimsoll/internal/files/yamltree"
)

// NoFiles is the folder of a document that may not name files, such as one sent by a client.
const NoFiles = ""

// ApplyFile is [Apply] for a file, whose own folder its paths start from.
func ApplyFile(base settings.Settings, path string) (settings.Settings, error) {
	text, err := textfile.Read(path, textfile.ConfigLimit)
	if err != nil {
		return settings.Settings{}, err
	}
	s, err := Apply(base, text, filepath.Dir(path))
	if err != nil {
		return settings.Settings{}, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// Apply returns base overridden by the keys of a YAML or JSON document, and leaves base as it
// was. A list replaces a list; node-groups are merged key by key. Relative paths start from
// folder, and with [NoFiles] keys that name files are refused.
//
// Apply checks syntax only. Pass the result of the last layer to decision.Check.
func Apply(base settings.Settings, document []byte, folder string) (settings.Settings, error) {
	root, err := yamltree.Document(document)
	if err != nil {
		return settings.Settings{}, err
	}
	return ApplyNode(base, root, folder)
}

// ApplyNode is [Apply] for a part of a larger document.
func ApplyNode(base settings.Settings, root *yaml.Node, folder string) (settings.Settings, error) {
	s := base
	s.NodeGroups = maps.Clone(base.NodeGroups)
	seen := map[string]bool{}
	err := eachKey(root, func(key string, node *yaml.Node) error {
		if file, inline := strings.CutSuffix(key, inlineSuffix); inline && seen[file] {
			return fmt.Errorf("give it or %s, not both", file)
		}
		seen[key] = true
		if key == groupsKey {
			return applyGroups(&s, node)
		}
		for _, o := range fileOptions(&s) {
			switch key {
			case o.name:
				return applyPath(o, node, folder)
			case o.name + inlineSuffix:
				return setValue(word.one(o.text), node)
			}
		}
		return setOption(options(&s), key, node)
	})
	if err != nil {
		return settings.Settings{}, err
	}
	return s, nil
}

func isNull(node *yaml.Node) bool { return node == nil || node.ShortTag() == "!!null" }

// keyError is a fault at a path of keys.
type keyError struct {
	line int
	path string
	err  error
}

func (e *keyError) Error() string { return fmt.Sprintf("line %d: %s: %v", e.line, e.path, e.err) }
func (e *keyError) Unwrap() error { return e.err }

func eachKey(mapping *yaml.Node, visit func(key string, node *yaml.Node) error) error {
	if isNull(mapping) {
		return nil
	}
	if mapping.Kind != yaml.MappingNode {
		return errors.New("expected keys and values, such as `scale-down-unneeded-time: 5m`")
	}
	// Decoding works merge keys in and refuses a key that is there twice.
	var entries map[string]yaml.Node
	if err := mapping.Decode(&entries); err != nil {
		if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
			return errors.New(typeErr.Errors[0])
		}
		return fmt.Errorf("not valid YAML: %w", err)
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		node := entries[key]
		if err := visit(key, resolve(&node)); err != nil {
			if inner, ok := errors.AsType[*keyError](err); ok {
				return &keyError{inner.line, key + "." + inner.path, inner.err}
			}
			return &keyError{node.Line, key, err}
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func applyGroups(s *settings.Settings, section *yaml.Node) error {
	return eachKey(section, func(name string, overrides *yaml.Node) error {
		group := s.NodeGroups[name]
		err := eachKey(overrides, func(key string, node *yaml.Node) error {
			return setOption(groupOptions(&group), key, node)
		})
		if s.NodeGroups == nil {
			s.NodeGroups = map[string]settings.Group{}
		}
		s.NodeGroups[name] = group
		return err
	})
}

func applyPath(o fileOption, node *yaml.Node, folder string) (err error) {
	if folder == NoFiles {
		return fmt.Errorf("keys that name files are refused here; put the file's text under %s", o.name+inlineSuffix)
	}
	var path string
	if err := setValue(word.one(&path), node); err != nil {
		return err
	}
	if path == "" {
		*o.text = ""
		return nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(folder, path)
	}
	*o.text, err = readPolicy(path)
	return err
}

func setOption(among []option, key string, node *yaml.Node) error {
	if v, ok := find(among, key); ok {
		return setValue(v, node)
	}
	squash := strings.NewReplacer("-", "", "_", "")
	for _, o := range append(among, option{name: groupsKey}) {
		if o.name != key && strings.EqualFold(squash.Replace(o.name), squash.Replace(key)) {
			return fmt.Errorf("unknown key; it is spelt %s", o.name)
		}
	}
	if _, global := find(options(&settings.Settings{}), key); global {
		return errors.New("cannot be set for one group")
	}
	return errors.New("unknown key")
}

func setValue(v value, node *yaml.Node) error {
	switch {
	case isNull(node) && isList(v):
		return v.set(nil)
	case isNull(node):
		return errors.New("has no value")
	case node.Kind == yaml.ScalarNode:
		var text string
		if err := node.Decode(&text); err != nil {
			return fmt.Errorf("not valid YAML: %w", err)
		}
		return v.set([]string{text})
	case !isList(v):
		return errors.New("takes one plain value")
	}
	var texts []string
	if node.Decode(&texts) != nil {
		return errors.New("takes a list of plain values")
	}
	return v.set(texts)
}
