package yunikorn

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/plimsoll-dev/plimsoll/decision/internal/yamldoc"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

const root = "root"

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

// others are the keys that a part of the file has besides those that are read.
type others = map[string]yaml.Node

type fileDoc struct {
	Partitions []partitionDoc
	// Kind and Data are set when the file is the ConfigMap that holds the queues.
	Kind   string
	Data   map[string]string
	Others others `yaml:",inline"`
}

type partitionDoc struct {
	Name           string
	Queues         []queueDoc
	PlacementRules []ruleDoc
	Others         others `yaml:",inline"`
}

type queueDoc struct {
	Name          string
	Parent        bool
	Resources     resourcesDoc
	ChildTemplate templateDoc
	Queues        []queueDoc
	Others        others `yaml:",inline"`
}

type templateDoc struct {
	Resources resourcesDoc
	Others    others `yaml:",inline"`
}

type resourcesDoc struct {
	Max    map[string]string
	Others others `yaml:",inline"`
}

type ruleDoc struct {
	Name, Value string
	Create      bool
	Parent      *ruleDoc
	Filter      struct {
		Type          string
		Users, Groups []string
	}
	Others others `yaml:",inline"`
}

// Default is what YuniKorn runs on when its ConfigMaps name no queues: one for each namespace.
func Default() *Config {
	return &Config{queues: map[string]*configured{root: {parent: true}}, rules: []*rule{{kind: byTag, value: namespaceTag, create: true}}}
}

// Parse reads the text of queues.yaml, or of the ConfigMap that holds it.
func Parse(text string) (*Config, error) {
	const shape = "it must have partitions, a list, in which queues and placementrules are lists too, with each key once"
	var file fileDoc
	if err := yamldoc.Decode(text, shape, &file); err != nil {
		return nil, err
	}
	if file.Kind == "ConfigMap" {
		text, file = file.Data[keys.YuniKornQueuesKey], fileDoc{}
		if text == "" {
			return nil, errors.New("it is a ConfigMap with no key " + keys.YuniKornQueuesKey)
		}
		if err := yamldoc.Decode(text, shape, &file); err != nil {
			return nil, fmt.Errorf("%s: %w", keys.YuniKornQueuesKey, err)
		}
	}
	partition, err := file.partition()
	if err != nil {
		return nil, err
	}
	r := &reader{Config: &Config{queues: map[string]*configured{}}}
	r.ignore("the file", file.Others, "checksum")
	r.readPartition(partition)
	if len(r.faults) > 0 {
		return nil, errors.Join(r.faults...)
	}
	return r.Config, nil
}

// partition returns the one that holds a Kubernetes cluster's pods.
func (f *fileDoc) partition() (*partitionDoc, error) {
	at := slices.IndexFunc(f.Partitions, func(p partitionDoc) bool { return p.Name == "" || strings.EqualFold(p.Name, "default") })
	switch {
	case len(f.Partitions) == 0:
		return nil, errors.New("it has no partitions")
	case at < 0 && len(f.Partitions) > 1:
		return nil, errors.New("none of its partitions is named default")
	}
	return &f.Partitions[max(at, 0)], nil
}

// reader builds a Config, and gathers all that is wrong with the file.
type reader struct {
	*Config
	faults []error
}

func (r *reader) fail(place, format string, args ...any) {
	r.faults = append(r.faults, fmt.Errorf("%s: %s", place, fmt.Sprintf(format, args...)))
}

func (r *reader) warn(place, format string, args ...any) {
	r.Warnings = append(r.Warnings, place+": "+fmt.Sprintf(format, args...))
}

// ignore warns of the keys that YuniKorn does not have, since a misspelt one would lift a limit.
func (r *reader) ignore(place string, found others, known ...string) {
	for _, key := range slices.Sorted(maps.Keys(found)) {
		if !slices.Contains(known, key) {
			r.warn(place, "the key %.40q is not known, and is ignored", key)
		}
	}
}

func (r *reader) readPartition(p *partitionDoc) {
	r.ignore("the partition", p.Others, "limits", "preemption", "nodesortpolicy", "usergroupresolver", "statedumpfilepath")
	if len(p.Queues) == 0 {
		r.fail("the partition", "it has no queues")
	}
	top := queueDoc{Queues: p.Queues}
	if len(p.Queues) == 1 && strings.EqualFold(p.Queues[0].Name, root) {
		top = p.Queues[0]
	}
	if top.Resources.Max != nil {
		r.warn("queue root", "its max is ignored: YuniKorn allows none there")
	}
	top.Parent, top.Resources.Max = true, nil
	r.readQueue(root, &top, nil)
	for i := range p.PlacementRules {
		r.rules = append(r.rules, r.readRule(fmt.Sprintf("placementrules[%d]", i), &p.PlacementRules[i]))
	}
	if len(r.rules) == 0 {
		r.rules = []*rule{{kind: provided}}
	}
}

var queueName = regexp.MustCompile(`^[\w:#/@-]{1,64}$`)

func validPath(path string) bool {
	return !slices.ContainsFunc(strings.Split(path, "."), func(name string) bool { return !queueName.MatchString(name) })
}

func (r *reader) readQueue(path string, doc *queueDoc, childMax []limit) {
	place := "queue " + path
	r.ignore(place, doc.Others, "maxapplications", "properties", "adminacl", "submitacl", "limits")
	if t := doc.ChildTemplate; len(t.Others)+len(t.Resources.Others)+len(t.Resources.Max) > 0 {
		r.ignore(place+": childtemplate", t.Others, "maxapplications", "properties")
		childMax = r.readMax(place+": childtemplate", t.Resources)
	}
	r.queues[path] = &configured{parent: doc.Parent || len(doc.Queues) > 0, max: r.readMax(place, doc.Resources), childMax: childMax}
	for i := range doc.Queues {
		child := &doc.Queues[i]
		switch childPath := path + "." + strings.ToLower(child.Name); {
		case !queueName.MatchString(child.Name):
			r.fail(place, "its child's name %.70q must be 1 to 64 letters, digits or _:#/@-", child.Name)
		case r.queues[childPath] != nil:
			r.fail(place, "it has two children named %s, letter case aside", child.Name)
		default:
			r.readQueue(childPath, child, childMax)
		}
	}
}

func (r *reader) readMax(place string, doc resourcesDoc) []limit {
	r.ignore(place+": resources", doc.Others, "guaranteed")
	var limits []limit
	for _, name := range slices.Sorted(maps.Keys(doc.Max)) {
		amount, err := parseAmount(name, doc.Max[name])
		switch lower := strings.ToLower(name); {
		case err != nil:
			r.fail(place, "its max of %.70s is %.40q, and %v", name, doc.Max[name], err)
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

func (r *reader) readRule(place string, doc *ruleDoc) *rule {
	r.ignore(place, doc.Others)
	filtered := len(doc.Filter.Users)+len(doc.Filter.Groups) > 0
	read := &rule{
		kind: strings.ToLower(doc.Name), value: strings.ToLower(doc.Value), create: doc.Create,
		filtered: filtered, never: !filtered && doc.Filter.Type == "deny",
	}
	switch {
	case !slices.Contains([]string{provided, byTag, fixed, byUser}, read.kind):
		r.fail(place, "its name is %.40q, and must be provided, tag, fixed or user", doc.Name)
	case read.value == "" && (read.kind == byTag || read.kind == fixed):
		r.fail(place, "a %s rule needs a value", read.kind)
	case read.kind == fixed && !validPath(read.value):
		r.fail(place, "its value %.70q is no queue's name", doc.Value)
	}
	if doc.Parent != nil {
		read.parent = r.readRule(place+".parent", doc.Parent)
	}
	return read
}
