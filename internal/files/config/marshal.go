package config

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/files/options"
)

// Marshal returns a JSON document that [Apply] turns back into s, whatever the defaults are by
// then. It names no files.
func Marshal(s settings.Settings) ([]byte, error) {
	document := valuesOf(options.All(&s))
	for _, o := range options.Files(&s) {
		document[o.Name+inlineSuffix] = *o.Text
	}
	if len(s.NodeGroups) > 0 {
		groups := map[string]any{}
		for name, group := range s.NodeGroups {
			groups[name] = valuesOf(options.OfGroup(&group))
		}
		document[groupsKey] = groups
	}
	text, err := json.Marshal(document)
	if err != nil {
		return nil, fmt.Errorf("writing settings: %w", err)
	}
	return escapeForYAML(text), nil
}

func valuesOf(among []options.Option) map[string]any {
	values := map[string]any{}
	for _, o := range among {
		if v := o.Value.Get(); v != nil {
			values[o.Name] = v
		}
	}
	return values
}

// escapeForYAML escapes the characters that JSON allows in a string and YAML does not.
func escapeForYAML(text []byte) []byte {
	var escaped []byte
	for _, r := range string(text) {
		if r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}
