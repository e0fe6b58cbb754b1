package options

import (
	"fmt"
	"strings"
	"testing"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
)

func TestRanges(t *testing.T) {
	for _, c := range []struct{ name, allowed, refused, must string }{
		{"scan-interval", "1ns", "0s", "be more than zero"},
		{"scale-down-unneeded-time", "0s", "-1s", "not be negative"},
		{"replace-nodes-min-saving", "1", "1.01", "be from 0 to 1"},
		{"max-total-unready-percentage", "100", "101", "be from 0 to 100"},
		{"max-nodes-total", "0", "-1", "not be negative"},
		{"scale-up-waves", "1", "0", "be at least 1"},
		{"steered-scale-up-waves", "1", "0", "be at least 1"},
		{"cores-total", "4:4", "5:4", "have 0 <= minimum <= maximum"},
	} {
		for text, want := range map[string]string{
			c.allowed: "<nil>",
			c.refused: fmt.Sprintf("%s is %s, and must %s", c.name, c.refused, c.must),
		} {
			s := settings.Default()
			v, _ := Find(All(&s), c.name)
			if err := v.Set([]string{text}); err != nil {
				t.Fatal(err)
			}
			if got := fmt.Sprint(Check(s)); got != want {
				t.Errorf("%s=%s: got %s, want %s", c.name, text, got, want)
			}
		}
	}
}

func TestEveryNumberButThePriorityCutoffHasARange(t *testing.T) {
	negative := map[string]string{
		"int": "-1", "float": "-1", "duration": "-1s", "MIN:MAX": "-1:1", "TYPE:MIN:MAX": "a10:-1:1",
	}
	s, group := settings.Default(), settings.Group{}
	var want []string
	for prefix, among := range map[string][]Option{"": All(&s), "node group g: ": OfGroup(&group)} {
		for _, o := range among {
			text, numeric := negative[o.Value.TypeName()]
			if !numeric || o.Name == "expendable-pods-priority-cutoff" {
				continue
			}
			if err := o.Value.Set([]string{text}); err != nil {
				t.Fatal(err)
			}
			want = append(want, prefix+o.Name)
		}
	}
	s.NodeGroups = map[string]settings.Group{"g": group}
	faults := "\n" + fmt.Sprint(Check(s))
	for _, name := range want {
		if !strings.Contains(faults, "\n"+name+" ") {
			t.Errorf("%s may be negative", name)
		}
	}
}
