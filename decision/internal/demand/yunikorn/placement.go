package yunikorn

import (
	"errors"
	"fmt"
	"strings"
)

// The kinds of placement rule.
const (
	provided = "provided"
	byTag    = "tag"
	fixed    = "fixed"
	byUser   = "user"
)

// The tags that YuniKorn gives an application and that can name a queue.
const (
	namespaceTag   = "namespace"
	parentQueueTag = "namespace.parentqueue"
)

const defaultQueue = "root.default"

type rule struct {
	kind, value string
	create      bool
	parent      *rule
	// filtered is set when it holds for some users only, and never when for none.
	filtered, never bool
}

// submission is all that decides an application's queue, its user aside.
type submission struct {
	// request is the queue that it asks for, and parentQueue its namespace's annotation.
	namespace, request, parentQueue string
}

var errNeedsUser = errors.New("a placement rule depends on the user, who is not known")

// place returns the full name of the queue that YuniKorn would choose.
func (c *Config) place(s submission) (string, error) {
	for _, r := range c.rules {
		path, err := c.apply(r, s)
		if err != nil {
			return "", err
		}
		if known := c.queues[path]; path == "" || known != nil && known.parent {
			continue
		}
		if above := c.nearest(path); above != path && !c.queues[above].parent {
			return "", fmt.Errorf("queue %s cannot be created below %s, which is no parent", path, above)
		}
		return path, nil
	}
	if fallback := c.queues[defaultQueue]; fallback != nil && !fallback.parent {
		return defaultQueue, nil
	}
	// YuniKorn takes ROOT.a for a short name. Where that leads nowhere, the full name is the best guess.
	if lower := strings.ToLower(s.request); lower != s.request {
		s.request = lower
		return c.place(s)
	}
	if s.request != "" {
		return "", fmt.Errorf("no placement rule gives it %.70q or any other queue, and there is no %s", s.request, defaultQueue)
	}
	return "", errors.New("it names no queue, no placement rule gives it one, and there is no " + defaultQueue)
}

// apply returns the queue that one rule gives, in lower case, or nothing if the rule does not hold.
func (c *Config) apply(r *rule, s submission) (string, error) {
	name := r.name(s)
	switch {
	case r.never:
		return "", nil
	case r.kind == byUser:
		return "", errNeedsUser
	case name == "":
		return "", nil
	}
	path, err := c.qualify(r, name, s)
	switch {
	case err != nil, path == "":
		return "", err
	case !validPath(path):
		return "", fmt.Errorf("%.70q is no queue's name", name)
	case !r.create && c.queues[path] == nil:
		return "", nil
	case r.filtered:
		return "", errNeedsUser
	}
	return path, nil
}

func (r *rule) name(s submission) string {
	switch {
	case r.kind == provided:
		return s.request
	case r.kind == fixed:
		return r.value
	case r.value == namespaceTag:
		return s.namespace
	case r.value == parentQueueTag:
		return s.parentQueue
	}
	return ""
}

// qualify puts a short name below the queue of the rule's parent rule, or else below the root.
func (c *Config) qualify(r *rule, name string, s submission) (string, error) {
	if strings.HasPrefix(name, root+".") || r.kind == fixed && name == root {
		return strings.ToLower(name), nil
	}
	if r.kind != fixed {
		name = strings.ReplaceAll(name, ".", "_dot_")
	}
	above := root
	if r.parent != nil {
		var err error
		if above, err = c.apply(r.parent, s); above == "" {
			return "", err
		}
	}
	return above + "." + strings.ToLower(name), nil
}

// nearest returns the queue itself if the file has it, or else the closest one above that it has.
func (c *Config) nearest(path string) string {
	for c.queues[path] == nil {
		path = parentOf(path)
	}
	return path
}

func parentOf(path string) string { return path[:strings.LastIndexByte(path, '.')] }
