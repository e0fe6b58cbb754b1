package escalator

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-dev/plimsoll/internal/testing/stall"
)

const oneGroup = `node_groups:
- name: shared
  label_key: version
  label_value: 1.10
  cloud_provider_group_name: shared-nodes
  scale_up_threshold_percent: 70
  taint_upper_capacity_threshold_percent: 40
  taint_lower_capacity_threshold_percent: 10
  slow_node_removal_rate: 2
  fast_node_removal_rate: 5
  scale_up_cool_down_period: 2m
  soft_delete_grace_period: 1m
  hard_delete_grace_period: 10m
`

const everyKey = oneGroup + `  min_nodes: 1
  max_nodes: 30
  dry_mode: true
  scale_on_starve: false
  taint_effect: PreferNoSchedule
  max_node_age: 24h
  unhealthy_node_grace_period: 15m
  health_check_newest_nodes_percent: 50
  max_unhealthy_nodes_percent: 20
  exclude_tainted_node_pods: true
  aws: {launch_template_id: lt-1}
`

func changed(from, to string) string { return strings.Replace(oneGroup, from, to, 1) }

// faulty are files, by what their error must say.
var faulty = map[string]string{
	"not valid YAML":                                "node_groups: [",
	"no node_groups":                                "kind: ConfigMap",
	"line 1: node_groups: must be a list":           "node_groups: {name: shared}",
	"node_groups[0].name: appears twice":            oneGroup + "  name: again",
	"a second document":                             oneGroup + "---\n" + oneGroup,
	"name is given twice":                           oneGroup + strings.TrimPrefix(oneGroup, "node_groups:\n"),
	"group shared: label_key is required":           changed("label_key: version", "label_key:"),
	`threshold_percent is "70%"`:                    changed("70", "70%"),
	`soft_delete_grace_period is "60"`:              changed("1m", "60"),
	"(10m0s) must be less than hard":                changed("1m", "10m"),
	"(40) must be less than taint_upper":            changed("percent: 10", "percent: 40"),
	"slow_node_removal_rate (9) must not be more":   changed("rate: 2", "rate: 9"),
	"min_nodes (3) must not be more":                oneGroup + "  min_nodes: 3",
	`min_nodes is "-1"`:                             oneGroup + "  min_nodes: -1",
	`dry_mode is "maybe"`:                           oneGroup + "  dry_mode: maybe",
	"dry_mode must be a single value":               oneGroup + "  dry_mode: [true]",
	`taint_effect is "Never"`:                       oneGroup + "  taint_effect: Never",
	"health_check_newest_nodes_percent is required": oneGroup + "  unhealthy_node_grace_period: 5m",
	"cannot both be set":                            everyKey + "  include_tainted_in_capacity: true",
}

func TestEveryKeyIsRead(t *testing.T) {
	got, err := Parse(everyKey)
	want := &Config{
		groups: []*options{{
			name: "shared", providerGroup: "shared-nodes", labelKey: "version", labelValue: "1.10", minNodes: 1, maxNodes: 30, dryMode: true,
			scaleUp: 70, upper: 40, lower: 10, slowRate: 2, fastRate: 5, soft: time.Minute, hard: 10 * time.Minute, coolDown: 2 * time.Minute,
			effect: "PreferNoSchedule", excludeTaintedPods: true,
			maxAge: 24 * time.Hour, unhealthyAfter: 15 * time.Minute, newestPercent: 50, maxUnhealthyPercent: 20,
		}},
		Warnings: []string{"group shared: the key aws is not supported, and is ignored"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestGroupsMayShareKeysByAnAnchor(t *testing.T) {
	got, err := Parse(changed("- name", "- &first\n  name") + "- {<<: *first, name: second, cloud_provider_group_name: other, fast_node_removal_rate: 9}")
	if err != nil {
		t.Fatal(err)
	}
	if second := got.groups[1]; second.name != "second" || second.scaleUp != 70 || second.fastRate != 9 || len(got.Warnings) > 0 {
		t.Fatalf("got %+v, with the warnings %q", second, got.Warnings)
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for want, text := range faulty {
		if _, err := Parse(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestShortfallIsExact(t *testing.T) {
	const huge = 1<<63 - 1
	for want, r := range map[int]utilization{
		0:         {requested: amounts{2100, 0}, capacity: amounts{3000, 1}, nodes: 3},
		1:         {requested: amounts{2101, 0}, capacity: amounts{3000, 1}, nodes: 3},
		3:         {requested: amounts{1800, 1}},
		6:         {requested: amounts{1, 5000}, capacity: amounts{2000, 2000}, nodes: 2},
		1<<31 - 1: {requested: amounts{huge, huge}, capacity: amounts{1, 1}, nodes: 5000},
	} {
		if got := r.shortfall(70, amounts{1000, 1000}); got != want {
			t.Errorf("%+v is %d nodes short, want %d", r, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyKey)
	for _, text := range faulty {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		stall.Limit(t)
		config, err := Parse(text)
		if err != nil {
			return
		}
		for _, o := range config.groups {
			if o.lower <= 0 || o.lower >= o.upper || o.upper >= o.scaleUp || o.soft <= 0 || o.soft >= o.hard || o.minNodes > o.maxNodes ||
				o.includeTainted && o.excludeTaintedPods || o.unhealthyAfter > 0 && (o.newestPercent < 1 || o.newestPercent > 100) {
				t.Fatalf("it accepts %+v", o)
			}
		}
	})
}
