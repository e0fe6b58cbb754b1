package yunikorn

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll-dev/plimsoll/internal/files/yamltree"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

const root = "root"

// These bound what a file costs to keep, however its aliases repeat, and what placing one pod costs.
const (
	maxQueues    = 20_000
	maxPathBytes = 1024
	maxRules     = 100
	maxLimits    = 64  // of one queue
	maxRemarks   = 100 // faults, and warnings
)

// Config is YuniKorn's queues file.
type Config struct {
	// queues are by full name, in lower case.
	queues map[string]*configured
	rules  []*rule
	// Warnings name what in the file has no effect, or a surprising one.
	Warnings []string
}

// configured is a queue that the file names.
type configured struct {
	parent bool
	max    []limit
	// childMax is for the queues that a placement rule creates below it.
	childMax []limit
}

// Default is what YuniKorn runs on when its ConfigMaps name no queues: one for each namespace.
func Default() *Config {
	return &Config{queues: map[string]*configured{root: {parent: true}}, rules: []*rule{{kind: byTag, value: namespaceTag, create: true}}}
}

// Parse reads the text of queues.yaml, or of the ConfigMap that holds it.
func Parse(text string) (*Config, error) {
	file, err := yamltree.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	fields, _ := file.SkippingNulls().Split("kind", "data")
	if fields["kind"].Text() != "ConfigMap" {
		return readFile(file)
	}
	data, _ := fields["data"].Split(keys.YuniKornQueuesKey)
	text = data[keys.YuniKornQueuesKey].Text()
	if text == "" {
		return nil, cmp.Or(file.Err(), errors.New("it is a ConfigMap with no key "+keys.YuniKornQueuesKey))
	}
	file, err = yamltree.Parse([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", keys.YuniKornQueuesKey, err)
	}
	config, err := readFile(file)
	if file.Err() != nil {
		// Its line is counted from the start of the key's text.
		return nil, fmt.Errorf("%s: %w", keys.YuniKornQueuesKey, err)
	}
	return config, err
}

func readFile(file yamltree.Value) (*Config, error) {
	r := newReader()
	partitions := r.fields("the file", file.SkippingNulls(), "partitions", "checksum", "kind", "data")["partitions"].Items()
	// The default partition holds a Kubernetes cluster's pods.
	at := slices.IndexFunc(partitions, func(p yamltree.Value) bool {
		return nameOf(p) == "" || strings.EqualFold(nameOf(p), "default")
	})
	for i, partition := range partitions {
		if i == max(at, 0) {
			r.readPartition(partition)
		} else {
			newReader().readPartition(partition) // Only its shape matters: YuniKorn refuses the file for that.
		}
	}
	switch {
	case file.Err() != nil:
		return nil, file.Err()
	case len(partitions) == 0:
		return nil, errors.New("it has no partitions")
	case at < 0 && len(partitions) > 1:
		return nil, errors.New("none of its partitions is named default")
	case len(r.faults) > 0:
		return nil, errors.Join(r.faults...)
	}
	return r.Config, nil
}

func nameOf(v yamltree.Value) string {
	fields, _ := v.Split("name")
	return fields["name"].Text()
}

// reader builds a Config, and gathers all that is wrong with the file.
type reader struct {
	*Config
	faults []error
	// rulesRead counts parent rules too.
	rulesRead int
}

func newReader() *reader { return &reader{Config: &Config{queues: map[string]*configured{}}} }

func (r *reader) fail(place, format string, args ...any) {
	if len(r.faults) < maxRemarks {
		r.faults = append(r.faults, fmt.Errorf("%s: %s", place, fmt.Sprintf(format, args...)))
	}
}

func (r *reader) warn(place, format string, args ...any) {
	if len(r.Warnings) < maxRemarks {
		r.Warnings = append(r.Warnings, place+": "+fmt.Sprintf(format, args...))
	}
}

// fields returns the keys that YuniKorn has, and warns of others, since a misspelt one would lift a limit.
func (r *reader) fields(place string, v yamltree.Value, known ...string) map[string]yamltree.Value {
	fields, others := v.Split(known...)
	for _, other := range others {
		r.warn(place, "the key %.40q is not known, and is ignored", other.Key)
	}
	return fields
}

func (r *reader) readPartition(v yamltree.Value) {
	fields := r.fields("the partition", v, "name", "queues", "placementrules",
		"limits", "preemption", "nodesortpolicy", "usergroupresolver", "statedumpfilepath")
	queues := fields["queues"].Items()
	switch {
	case len(queues) == 0:
		r.fail("the partition", "it has no queues")
	case len(queues) == 1 && strings.EqualFold(nameOf(queues[0]), root):
		r.readQueue(root, queues[0], nil)
	default:
		r.queues[root] = &configured{parent: true}
		r.readChildren(root, queues, nil)
	}
	for i, item := range fields["placementrules"].Items() {
		r.rules = append(r.rules, r.readRule(fmt.Sprintf("placementrules[%d]", i), item))
	}
	if len(r.rules) == 0 {
		r.rules = []*rule{{kind: provided}}
	}
}

var queueName = regexp.MustCompile(`^[\w:#/@-]{1,64}$`)

func validPath(path string) bool {
	return len(path) <= maxPathBytes && !slices.ContainsFunc(strings.Split(path, "."), func(name string) bool { return !queueName.MatchString(name) })
}

func (r *reader) readQueue(path string, v yamltree.Value, childMax []limit) {
	place := "queue " + path
	fields := r.fields(place, v, "name", "parent", "resources", "childtemplate", "queues",
		"maxapplications", "properties", "adminacl", "submitacl", "limits")
	if template := fields["childtemplate"]; !isBlankTemplate(template) {
		place := place + ": childtemplate"
		resources := r.fields(place, template, "resources", "maxapplications", "properties")["resources"]
		childMax = r.readMax(place, r.maxOf(place, resources))
	}
	children := fields["queues"].Items()
	queue := &configured{parent: fields["parent"].Bool() || len(children) > 0 || path == root, childMax: childMax}
	most := r.maxOf(place, fields["resources"])
	if path != root {
		queue.max = r.readMax(place, most)
	} else if most.Present() {
		r.warn(place, "its max is ignored: YuniKorn allows none there")
	}
	r.queues[path] = queue
	r.readChildren(path, children, childMax)
}

// isBlankTemplate reports whether a childtemplate sets nothing, so that the parent's is inherited.
func isBlankTemplate(v yamltree.Value) bool {
	template, others := v.Split("resources")
	resources, otherResources := template["resources"].Split("max")
	return len(others)+len(otherResources)+len(resources["max"].Entries()) == 0
}

func (r *reader) readChildren(path string, children []yamltree.Value, childMax []limit) {
	for _, child := range children {
		name := nameOf(child)
		switch childPath := path + "." + strings.ToLower(name); {
		case !queueName.MatchString(name):
			r.fail("queue "+path, "its child's name %.70q must be 1 to 64 letters, digits or _:#/@-", name)
		case r.queues[childPath] != nil:
			r.fail("queue "+path, "it has two children named %s, letter case aside", name)
		case len(childPath) > maxPathBytes:
			r.fail("queue "+path, "its child's full name is longer than %d bytes", maxPathBytes)
		case len(r.queues) >= maxQueues:
			r.fail("the partition", "it has more than %d queues", maxQueues)
			return
		default:
			r.readQueue(childPath, child, childMax)
		}
	}
}

func (r *reader) maxOf(place string, resources yamltree.Value) yamltree.Value {
	return r.fields(place+": resources", resources, "max", "guaranteed")["max"]
}

func (r *reader) readMax(place string, most yamltree.Value) []limit {
	var limits []limit
	_, amounts := most.Split()
	if len(amounts) > maxLimits {
		r.fail(place, "its max names more than %d resources", maxLimits)
		return nil
	}
	for _, entry := range amounts {
		name := entry.Key
		amount, err := parseAmount(name, entry.Text())
		switch lower := strings.ToLower(name); {
		case err != nil:
			r.fail(place, "its max of %.70s is %.40q, and %v", name, entry.Text(), err)
		case name != vcore && name != memory && slices.Contains([]string{"cpu", vcore, "vcores", memory}, lower):
			r.warn(place, "its max of %s limits nothing: YuniKorn's names are vcore and memory", name)
		case name == memory && amount > 0 && amount < 1<<20:
			r.warn(place, "its max of memory is only %d bytes; give it a unit, such as Mi", amount)
		}
		limits = append(limits, limit{name, amount})
	}
	if len(limits) > 0 && allZero(limits) {
		r.warn(place, "its max is all zeros, which YuniKorn takes for no limit")
		return nil
	}
	return limits
}

func (r *reader) readRule(place string, v yamltree.Value) *rule {
	if r.rulesRead++; r.rulesRead > maxRules {
		if r.rulesRead == maxRules+1 {
			r.fail("the partition", "it has more than %d placement rules", maxRules)
		}
		return nil
	}
	fields := r.fields(place, v, "name", "value", "create", "parent", "filter")
	name, value := fields["name"].Text(), fields["value"].Text()
	filter, _ := fields["filter"].Split("type", "users", "groups")
	filtered := len(filter["users"].Texts())+len(filter["groups"].Texts()) > 0
	read := &rule{
		kind: strings.ToLower(name), value: strings.ToLower(value), create: fields["create"].Bool(),
		filtered: filtered, never: filter["type"].Text() == "deny" && !filtered,
	}
	switch {
	case !slices.Contains([]string{provided, byTag, fixed, byUser}, read.kind):
		r.fail(place, "its name is %.40q, and must be provided, tag, fixed or user", name)
	case read.value == "" && (read.kind == byTag || read.kind == fixed):
		r.fail(place, "a %s rule needs a value", read.kind)
	case read.kind == fixed && !validPath(read.value):
		r.fail(place, "its value %.70q is no queue's name", value)
	}
	if fields["parent"].Present() {
		read.parent = r.readRule(place+".parent", fields["parent"])
	}
	return read
}
