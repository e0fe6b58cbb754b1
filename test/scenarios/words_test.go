package scenarios

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-dev/plimsoll/internal/contract/listing"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// verb is a step or a query. In its usage a word in brackets is optional, and one with dots may be repeated.
type verb[F any] struct {
	usage string
	do    F
}

// lookUp finds the verb that the first word names, and counts its arguments.
func lookUp[F any](verbs map[string]verb[F], what string, words []string) (do F, err error) {
	v, known := verbs[words[0]]
	if !known {
		return do, unknown(what, words[0], verbs)
	}
	usage, given := strings.Fields(v.usage), len(words)-1
	if given < len(usage)-strings.Count(v.usage, "[") || given > len(usage) && !strings.Contains(v.usage, "...") {
		return do, fmt.Errorf("usage: %s %s", words[0], v.usage)
	}
	return v.do, nil
}

func unknown[V any](what, word string, known map[string]V) error {
	return fmt.Errorf("unknown %s %q; it can be %s", what, word, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
}

// options reads words of the form KEY=VALUE, or KEY alone.
type options map[string]func(value string) error

func (o options) read(words []string) error {
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		if o[key] == nil {
			return unknown("option", key, o)
		}
		if err := o[key](value); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// with makes an option that parses its value and hands it on.
func with[T any](parse func(string) (T, error), use func(T)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err == nil {
			use(value)
		}
		return err
	}
}

func into[T any](parse func(string) (T, error), to *T) func(string) error {
	return with(parse, func(value T) { *to = value })
}

func appendTo[T any](parse func(string) (T, error), to *[]T) func(string) error {
	return with(parse, func(value T) { *to = append(*to, value) })
}

// entry makes an option whose value is KEY=VALUE.
func entry(to map[string]string) func(string) error {
	return func(text string) error {
		key, value, found := strings.Cut(text, "=")
		if !found || key == "" {
			return fmt.Errorf("%q is not KEY=VALUE", text)
		}
		to[key] = value
		return nil
	}
}

func choice[T any](choices map[string]T) func(string) (T, error) {
	return func(text string) (T, error) {
		value, known := choices[text]
		if !known {
			return value, unknown("value", text, choices)
		}
		return value, nil
	}
}

var (
	present  = choice(map[string]bool{"": true})
	topology = choice(map[string]string{"host": keys.Hostname, "zone": keys.Zone})
)

func word(text string) (string, error) {
	if text == "" {
		return "", errors.New("it needs a value")
	}
	return text, nil
}

func count(text string) (int32, error) {
	const most = 10_000
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 0 || n > most {
		return 0, fmt.Errorf("%q is not a number from 0 to %d", text, most)
	}
	return int32(n), nil
}

func duration(text string) (time.Duration, error) {
	length, err := time.ParseDuration(text)
	if err != nil || length < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 90s or 1h30m", text)
	}
	return length, nil
}

func quantity(text string) (resource.Quantity, error) {
	if !listing.IsAmount(text) {
		return resource.Quantity{}, fmt.Errorf("%q is not a quantity such as 500m or 4Gi", text)
	}
	return resource.ParseQuantity(text)
}

func taint(text string) (corev1.Taint, error) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	if key == "" || !slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, effect) {
		return corev1.Taint{}, fmt.Errorf("%q is not a taint such as KEY=VALUE:NoSchedule", text)
	}
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}, nil
}

// withResources adds the options that give amounts.
func (o options) withResources(to corev1.ResourceList) options {
	for key, name := range map[string]corev1.ResourceName{"cpu": "cpu", "memory": "memory", "gpu": "nvidia.com/gpu"} {
		o[key] = with(quantity, func(amount resource.Quantity) { to[name] = amount })
	}
	return o
}
