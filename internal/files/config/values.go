package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
)

// value is one field of the settings, read from and written as text.
type value interface {
	// set replaces the field. Only a list takes any number of texts but one.
	set(texts []string) error
	// get returns what set turns back into the field, and nil when a field is unset.
	get() any
	// typeName is the syntax, for --help.
	typeName() string
}

// syntax is how one type is written.
type syntax[T any] struct {
	name   string
	parse  func(string) (T, error)
	format func(T) any
}

func (s syntax[T]) typeName() string { return s.name }

func (s syntax[T]) parseOne(texts []string) (parsed T, err error) {
	if len(texts) != 1 {
		return parsed, errors.New("takes one value")
	}
	return s.parse(texts[0])
}

func (s syntax[T]) one(field *T) value       { return single[T]{s, field} }
func (s syntax[T]) optional(field **T) value { return optional[T]{s, field} }
func (s syntax[T]) list(field *[]T) value    { return list[T]{s, field} }

type single[T any] struct {
	syntax[T]
	field *T
}

func (v single[T]) get() any { return v.format(*v.field) }

func (v single[T]) set(texts []string) (err error) {
	*v.field, err = v.parseOne(texts)
	return err
}

type optional[T any] struct {
	syntax[T]
	field **T
}

func (v optional[T]) get() any {
	if *v.field == nil {
		return nil
	}
	return v.format(**v.field)
}

func (v optional[T]) set(texts []string) error {
	parsed, err := v.parseOne(texts)
	*v.field = &parsed
	return err
}

type list[T any] struct {
	syntax[T]
	field *[]T
}

func (v list[T]) get() any {
	items := []any{}
	for _, item := range *v.field {
		items = append(items, v.format(item))
	}
	return items
}

func (v list[T]) set(texts []string) error {
	*v.field = nil
	for item := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		parsed, err := v.parse(item)
		if err != nil {
			return err
		}
		*v.field = append(*v.field, parsed)
	}
	return nil
}

func isList(v value) bool {
	_, ok := v.get().([]any)
	return ok
}

func itself[T any](v T) any { return v }

var (
	word     = syntax[string]{"strings", func(s string) (string, error) { return s, nil }, itself[string]}
	boolean  = syntax[bool]{"bool", parseBool, itself[bool]}
	count    = syntax[int]{"int", parseInt[int], itself[int]}
	priority = syntax[int32]{"int", parseInt[int32], itself[int32]}
	number   = syntax[float64]{"float", parseFloat, itself[float64]}
	duration = syntax[time.Duration]{"duration", parseDuration, func(d time.Duration) any { return d.String() }}
	span     = syntax[settings.Range]{"MIN:MAX", parseRange, func(r settings.Range) any {
		return fmt.Sprintf("%d:%d", r.Min, r.Max)
	}}
	gpuLimit = syntax[settings.GPULimit]{"TYPE:MIN:MAX", parseGPULimit, func(l settings.GPULimit) any {
		return fmt.Sprintf("%s:%d:%d", l.Type, l.Min, l.Max)
	}}
)

func parseBool(text string) (bool, error) {
	switch lower := strings.ToLower(text); {
	case slices.Contains([]string{"true", "t", "1", "yes", "on"}, lower):
		return true, nil
	case slices.Contains([]string{"false", "f", "0", "no", "off"}, lower):
		return false, nil
	}
	return false, fmt.Errorf("%q is not true or false", text)
}

func parseInt[T int | int32](text string) (T, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || int64(T(n)) != n {
		return 0, fmt.Errorf("%q is not a whole number in range", text)
	}
	return T(n), nil
}

func parseFloat(text string) (float64, error) {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return 0, fmt.Errorf("%q is not a number such as 0.5", text)
	}
	return f, nil
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration such as 30s, 10m or 1h30m", text)
	}
	return d, nil
}

func parseRange(text string) (settings.Range, error) {
	least, most, _ := strings.Cut(text, ":")
	low, errLow := strconv.ParseInt(least, 10, 64)
	high, errHigh := strconv.ParseInt(most, 10, 64)
	if errLow != nil || errHigh != nil {
		return settings.Range{}, fmt.Errorf("%q is not MIN:MAX in whole numbers, such as 0:100", text)
	}
	return settings.Range{Min: low, Max: high}, nil
}

func parseGPULimit(text string) (settings.GPULimit, error) {
	gpuType, bounds, _ := strings.Cut(text, ":")
	r, err := parseRange(bounds)
	if err != nil || gpuType == "" {
		return settings.GPULimit{}, fmt.Errorf("%q is not TYPE:MIN:MAX, such as nvidia.com/gpu:0:16", text)
	}
	return settings.GPULimit{Type: gpuType, Min: r.Min, Max: r.Max}, nil
}
