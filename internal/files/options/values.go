package options

import (
	"errors"
	"fmt"
	"strings"
)

// Value is one field of the settings, read from and written as text.
type Value interface {
	// Set replaces the field, whatever its range. Only a list takes any number of texts but one.
	Set(texts []string) error
	// Get returns what Set turns back into the field, and nil when a field is unset.
	Get() any
	// TypeName is the syntax, for --help.
	TypeName() string
	IsList() bool
	// check returns an error that begins with name if the field is out of its range.
	check(name string) error
}

// syntax is how one type is written, and which of its values are allowed.
type syntax[T any] struct {
	name    string
	parse   func(string) (T, error)
	format  func(T) any
	inRange func(name string, value T) error
}

// within returns the syntax with a range, which must says in words.
func (s syntax[T]) within(must string, allowed func(T) bool) syntax[T] {
	s.inRange = func(name string, value T) error {
		if allowed(value) {
			return nil
		}
		return fmt.Errorf("%s is %v, and must %s", name, s.format(value), must)
	}
	return s
}

func (s syntax[T]) TypeName() string { return s.name }
func (s syntax[T]) IsList() bool     { return false }

func (s syntax[T]) parseOne(texts []string) (parsed T, err error) {
	if len(texts) != 1 {
		return parsed, errors.New("takes one value")
	}
	return s.parse(texts[0])
}

func (s syntax[T]) one(field *T) Value       { return single[T]{s, field} }
func (s syntax[T]) optional(field **T) Value { return optional[T]{s, field} }
func (s syntax[T]) list(field *[]T) Value    { return list[T]{s, field} }

type single[T any] struct {
	syntax[T]
	field *T
}

func (v single[T]) Get() any { return v.format(*v.field) }

func (v single[T]) Set(texts []string) (err error) {
	*v.field, err = v.parseOne(texts)
	return err
}

func (v single[T]) check(name string) error { return v.inRange(name, *v.field) }

// leading is a value that sets a later one of the table too.
type leading struct {
	Value
	follower Value
}

func (v leading) Set(texts []string) error {
	// A value that is out of range is reported under the name that it was given by, and no other.
	if err := v.Value.Set(texts); err != nil || v.check("") != nil {
		return err
	}
	return v.follower.Set(texts)
}

// Leads reports whether setting the value sets another, and so has to come first.
func Leads(v Value) bool {
	_, leads := v.(leading)
	return leads
}

type optional[T any] struct {
	syntax[T]
	field **T
}

func (v optional[T]) Get() any {
	if *v.field == nil {
		return nil
	}
	return v.format(**v.field)
}

func (v optional[T]) Set(texts []string) error {
	parsed, err := v.parseOne(texts)
	*v.field = &parsed
	return err
}

func (v optional[T]) check(name string) error {
	if *v.field == nil {
		return nil
	}
	return v.inRange(name, **v.field)
}

type list[T any] struct {
	syntax[T]
	field *[]T
}

func (v list[T]) Get() any {
	items := []any{}
	for _, item := range *v.field {
		items = append(items, v.format(item))
	}
	return items
}

func (v list[T]) Set(texts []string) error {
	*v.field = nil
	for item := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		item = strings.TrimSpace(item)
		if item == "" {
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

func (v list[T]) IsList() bool { return true }

func (v list[T]) check(name string) error {
	var faults []error
	for _, item := range *v.field {
		faults = append(faults, v.inRange(name, item))
	}
	return errors.Join(faults...)
}
