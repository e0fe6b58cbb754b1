package escalator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/plimsoll-dev/plimsoll/internal/files/yamltree"
)

// Config is Escalator's node_groups file.
type Config struct {
	groups []*options
	// Warnings name what in the file has no effect, or a surprising one.
	Warnings []string
}

// options are one entry of the file.
type options struct {
	name, providerGroup  string
	labelKey, labelValue string
	// minNodes and maxNodes are both zero when the provider's bounds apply.
	minNodes, maxNodes int
	dryMode            bool

	// The marks are percentages.
	scaleUp, upper, lower int
	slowRate, fastRate    int
	soft, hard, coolDown  time.Duration
	effect                string

	includeTainted, excludeTaintedPods bool

	// maxAge and unhealthyAfter are off at zero.
	maxAge, unhealthyAfter             time.Duration
	newestPercent, maxUnhealthyPercent int
}

// Parse reads the file's text. No text is a Config with no groups.
func Parse(text string) (*Config, error) {
	config := new(Config)
	if text == "" {
		return config, nil
	}
	root, err := yamltree.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	file, others := root.SkippingNulls().Split("node_groups")
	for _, other := range others {
		config.Warnings = append(config.Warnings, fmt.Sprintf("the key %s is not supported, and is ignored", other.Key))
	}
	var faults []error
	for i, group := range file["node_groups"].Items() {
		e := newEntry(group, fmt.Sprintf("node_groups[%d]", i))
		o := e.read()
		if len(e.faults) == 0 {
			e.check(o, config.groups)
		}
		config.groups = append(config.groups, o)
		config.Warnings, faults = append(config.Warnings, e.warnings...), append(faults, e.faults...)
	}
	switch {
	case root.Err() != nil:
		return nil, root.Err()
	case len(config.groups) == 0:
		return nil, errors.New("it has no node_groups; give Escalator's file itself, not the ConfigMap that holds it")
	case len(faults) > 0:
		return nil, errors.Join(faults...)
	}
	return config, nil
}

// entry reads one group, and gathers all that is wrong with it.
type entry struct {
	// fields are the keys that have not been read yet.
	fields   map[string]yamltree.Value
	place    string
	faults   []error
	warnings []string
}

func newEntry(group yamltree.Value, place string) *entry {
	e := &entry{fields: map[string]yamltree.Value{}, place: place}
	for _, field := range group.Entries() {
		e.fields[field.Key] = field.Value
	}
	return e
}

const required, optional = true, false

func (e *entry) read() *options {
	o := &options{name: e.text("name", required)}
	if o.name != "" {
		e.place = "group " + o.name
	}
	o.labelKey, o.labelValue = e.text("label_key", required), e.text("label_value", required)
	o.providerGroup = e.text("cloud_provider_group_name", required)
	o.minNodes, o.maxNodes = e.count("min_nodes", optional), e.count("max_nodes", optional)
	o.dryMode = e.flag("dry_mode")
	o.scaleUp = e.count("scale_up_threshold_percent", required)
	o.upper = e.count("taint_upper_capacity_threshold_percent", required)
	o.lower = e.count("taint_lower_capacity_threshold_percent", required)
	o.slowRate, o.fastRate = e.count("slow_node_removal_rate", optional), e.count("fast_node_removal_rate", optional)
	o.soft, o.hard = e.duration("soft_delete_grace_period", required), e.duration("hard_delete_grace_period", required)
	o.coolDown = e.duration("scale_up_cool_down_period", required)
	o.effect = cmp.Or(e.text("taint_effect", optional), "NoSchedule")
	o.includeTainted, o.excludeTaintedPods = e.flag("include_tainted_in_capacity"), e.flag("exclude_tainted_node_pods")
	o.maxAge, o.unhealthyAfter = e.duration("max_node_age", optional), e.duration("unhealthy_node_grace_period", optional)
	o.newestPercent = e.count("health_check_newest_nodes_percent", o.unhealthyAfter > 0)
	o.maxUnhealthyPercent = e.count("max_unhealthy_nodes_percent", optional)
	e.flag("scale_on_starve") // Fit is always checked, so it changes nothing.
	for _, key := range slices.Sorted(maps.Keys(e.fields)) {
		e.warn("the key %s is not supported, and is ignored", key)
	}
	return o
}

func (e *entry) check(o *options, earlier []*options) {
	e.unless(o.lower > 0, "taint_lower_capacity_threshold_percent must be more than 0")
	e.unless(o.lower < o.upper, "taint_lower_capacity_threshold_percent (%d) must be less than taint_upper_capacity_threshold_percent (%d)", o.lower, o.upper)
	e.unless(o.upper < o.scaleUp, "taint_upper_capacity_threshold_percent (%d) must be less than scale_up_threshold_percent (%d)", o.upper, o.scaleUp)
	e.unless(o.minNodes <= o.maxNodes, "min_nodes (%d) must not be more than max_nodes (%d)", o.minNodes, o.maxNodes)
	e.unless(o.slowRate <= o.fastRate, "slow_node_removal_rate (%d) must not be more than fast_node_removal_rate (%d)", o.slowRate, o.fastRate)
	e.unless(o.soft < o.hard, "soft_delete_grace_period (%s) must be less than hard_delete_grace_period (%s)", o.soft, o.hard)
	e.unless(slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, o.effect),
		"taint_effect is %.40q, and must be NoSchedule, PreferNoSchedule or NoExecute", o.effect)
	e.unless(!o.includeTainted || !o.excludeTaintedPods,
		"include_tainted_in_capacity and exclude_tainted_node_pods cannot both be set: tainted nodes would count as empty room")
	if o.unhealthyAfter > 0 {
		e.unless(o.newestPercent >= 1 && o.newestPercent <= 100, "health_check_newest_nodes_percent is %d, and must be from 1 to 100", o.newestPercent)
		e.unless(o.maxUnhealthyPercent < 100, "max_unhealthy_nodes_percent is %d, and must be from 0 to 99", o.maxUnhealthyPercent)
	}
	for _, other := range earlier {
		e.unless(other.name != o.name, "its name is given twice")
		e.unless(other.providerGroup != o.providerGroup, "cloud_provider_group_name %s is also that of group %s", o.providerGroup, other.name)
	}
	if o.effect == "NoExecute" {
		e.warn("with taint_effect NoExecute, Kubernetes deletes a node's pods as soon as it is tainted, whatever protects them")
	}
	if o.fastRate == 0 {
		e.warn("slow_node_removal_rate and fast_node_removal_rate are 0, so a low reading never shrinks it")
	}
}

func (e *entry) unless(ok bool, format string, args ...any) {
	if !ok {
		e.faults = append(e.faults, fmt.Errorf("%s: %s", e.place, fmt.Sprintf(format, args...)))
	}
}

func (e *entry) warn(format string, args ...any) {
	e.warnings = append(e.warnings, e.place+": "+fmt.Sprintf(format, args...))
}

// text takes a key's value as it was typed, so that the label value 1.10 is not read as 1.1.
func (e *entry) text(key string, needed bool) string {
	value := e.fields[key]
	delete(e.fields, key)
	switch {
	case value.Present() && !value.IsScalar():
		e.unless(false, "%s must be a single value", key)
	case !value.Present(), value.Text() == "":
		e.unless(!needed, "%s is required", key)
	default:
		return value.Text()
	}
	return ""
}

func (e *entry) count(key string, needed bool) int {
	text := e.text(key, needed)
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 31)
	e.unless(err == nil, "%s is %.40q, and must be a whole number from 0 to 2147483647", key, text)
	return int(n)
}

func (e *entry) flag(key string) bool {
	text := e.text(key, optional)
	set, ok := yamltree.ParseBool(text)
	e.unless(ok, "%s is %.40q, and must be true or false", key, text)
	return set
}

// duration allows zero only for an optional key, which that switches off.
func (e *entry) duration(key string, needed bool) time.Duration {
	text := e.text(key, needed)
	if text == "" {
		return 0
	}
	length, err := time.ParseDuration(text)
	e.unless(err == nil && (length > 0 || length == 0 && !needed), "%s is %.40q, and must be a positive length of time such as 10m or 2h", key, text)
	return length
}
