package yamltree

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func parse(t *testing.T, text string) Value {
	t.Helper()
	root, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return root
}

// flatten reads everything below v, as path=text.
func flatten(v Value) (all []string) {
	switch {
	case v.IsScalar(), !v.Present():
		return []string{v.path + "=" + v.Text()}
	case v.IsList():
		for _, item := range v.Items() {
			all = append(all, flatten(item)...)
		}
	default:
		for _, e := range v.Entries() {
			all = append(all, flatten(e.Value)...)
		}
	}
	return all
}

func TestAnEarlierMergeWinsWithAllThatItMerges(t *testing.T) {
	root := parse(t, "{<<: [{<<: {a: first, b: first}}, {a: second, c: second}], b: own}")
	if got, want := flatten(root), []string{"b=own", "a=first", "c=second"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNullsAreKeptUnlessSkipped(t *testing.T) {
	root := parse(t, "a:\n- x\n-\n- z\nb:\n~: c\n")
	if got, want := flatten(root), []string{"a[0]=x", "a[1]=", "a[2]=z", "b=", "=c"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := flatten(root.SkippingNulls()), []string{"a[0]=x", "a[2]=z", "b="}; !slices.Equal(got, want) {
		t.Errorf("skipping, got %q, want %q", got, want)
	}
	if fields, _ := root.Split("b", "c"); !fields["b"].Written() || fields["b"].Present() || fields["c"].Written() {
		t.Error("a null is not told from an absent key")
	}
}

func TestScalars(t *testing.T) {
	for text, want := range map[string][2]string{
		"1.10":          {"1.10", "1.1"},
		"'1.10'":        {"1.10", "1.10"},
		"010":           {"010", "8"},
		"no":            {"no", "false"},
		"'no'":          {"no", "no"},
		"2026-01-01":    {"2026-01-01", "2026-01-01"},
		"!!binary YWJj": {"abc", "abc"},
	} {
		if v := parse(t, text); [2]string{v.Text(), v.Resolved()} != want {
			t.Errorf("%s is %q as typed and %q resolved, want %q", text, v.Text(), v.Resolved(), want)
		}
	}
}

func TestAliasesCannotMakeEndlessWork(t *testing.T) {
	doubling := "- &a0 [x, x]\n"
	for i := range 60 {
		doubling += fmt.Sprintf("- &a%d [*a%d, *a%[2]d]\n", i+1, i)
	}
	longText := "[&a " + strings.Repeat("x", 100_000) + strings.Repeat(", *a", 10_000) + "]"
	for text, want := range map[string]string{
		"a: &a {b: *a}":        "in a cycle of aliases",
		"a: &a {<<: [*a, *a]}": "in a cycle of aliases",
		doubling:               "aliases repeat too much",
		longText:               "aliases repeat too much",
	} {
		root := parse(t, text)
		flatten(root)
		if err := root.Err(); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 200 {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestATitleHoldsOnlyBelowItsMapping(t *testing.T) {
	root := parse(t, "groups: [{name: a}]\nsize: x")
	fields := root.Fields("groups", "size")
	fields["groups"].Items()[0].Titled("group", "name")
	fields["size"].Number()
	if got, want := fmt.Sprint(root.Err()), `line 2: size: "x" is not a number`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
