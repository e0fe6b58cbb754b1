package decision

import (
	"fmt"

	"github.com/plimsoll-dev/plimsoll/decision/internal/escalator"
)

// parsed remembers what a file's text was last read as, so that it is not read again each round.
type parsed[T any] struct {
	text  string
	value *T
	err   error
}

func (p *parsed[T]) of(text string, parse func(string) (*T, error)) (*T, error) {
	if p.value == nil && p.err == nil || p.text != text {
		p.text = text
		p.value, p.err = parse(text)
	}
	return p.value, p.err
}

func parseEscalator(text string) (*escalator.Config, error) {
	config, err := escalator.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("escalator-config: %w", err)
	}
	return config, nil
}

func prefixed(prefix string, warnings []string) []string {
	var all []string
	for _, warning := range warnings {
		all = append(all, prefix+": "+warning)
	}
	return all
}
