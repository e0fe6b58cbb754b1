package yamltree

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Text is a scalar as it was typed, whatever type YAML would give it. Only !!binary is decoded.
func (v Value) Text() string {
	if !v.is(yaml.ScalarNode, "a single value") {
		return ""
	}
	text := v.node.Value
	if v.node.Tag == "!!binary" && v.node.Decode(&text) != nil {
		v.Failf("is not base64")
	}
	return text
}

// Texts are the [Value.Text] of a list's items.
func (v Value) Texts() []string {
	var texts []string
	for _, item := range v.Items() {
		texts = append(texts, item.Text())
	}
	return texts
}

// Resolved is a scalar as Kubernetes' YAML library puts it in a string. Unless they are quoted,
// 010 is 8, 1.10 is 1.1 and yes is true.
func (v Value) Resolved() string {
	text := v.Text()
	var typed any
	if text == "" || v.node.Decode(&typed) != nil {
		return text
	}
	switch typed := typed.(type) {
	case bool, int, int64, uint64:
		return fmt.Sprint(typed)
	case float64:
		return strconv.FormatFloat(typed, 'g', -1, 32)
	}
	if truth, ok := ParseBool(text); ok && v.node.Style == 0 {
		return strconv.FormatBool(truth)
	}
	return text
}

// ParseBool reads true and false, and YAML 1.1's yes, no, on and off. No text is false.
func ParseBool(text string) (truth, ok bool) {
	err := (&yaml.Node{Kind: yaml.ScalarNode, Value: text}).Decode(&truth)
	return truth, err == nil
}

// Bool is false for an absent value.
func (v Value) Bool() bool {
	truth, ok := ParseBool(v.Text())
	if !ok {
		v.Failf("%.40q is not true or false", v.Text())
	}
	return truth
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
