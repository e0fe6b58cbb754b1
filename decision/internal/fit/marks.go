package fit

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/bitset"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// marks file a catalogue's templates by their labels, and by their taints that repel.
type marks struct {
	byLabel map[string]*holders
	// byTaint is by key and effect, and byTaintKey by key alone.
	byTaint    map[[2]string]*holders
	byTaintKey map[string]*holders
	// byTaints has the templates with any taint, by all of them in words. taintsOf is those words.
	byTaints holders
	taintsOf []string
}

// holders are the templates that have one key, by its value. They are lists, since most are short.
type holders struct {
	byValue map[string][]int
	any     bitset.Set // nil until asked for
}

func (h *holders) add(value string, at int) *holders {
	if h == nil {
		h = new(holders)
	}
	if h.byValue == nil {
		h.byValue = map[string][]int{}
	}
	h.byValue[value] = append(h.byValue[value], at)
	return h
}

func (c *Catalogue) fileMarks() {
	if c.marks != nil {
		return
	}
	c.marks = &marks{
		byLabel: map[string]*holders{}, byTaint: map[[2]string]*holders{}, byTaintKey: map[string]*holders{}, taintsOf: make([]string, len(c.templates)),
	}
	for at, t := range c.templates {
		c.sim.Work.Spend(2 * (1 + len(t.blank.labels) + len(t.blank.taints)))
		for key, value := range t.blank.labels {
			if key != keys.Hostname {
				c.byLabel[key] = c.byLabel[key].add(value, at)
			}
		}
		c.byLabel[keys.Hostname] = c.byLabel[keys.Hostname].add(t.blank.Name, at)
		for _, taint := range t.blank.taints {
			if repels(taint) {
				key := [2]string{taint.GetKey(), taint.GetEffect()}
				c.byTaint[key], c.byTaintKey[key[0]] = c.byTaint[key].add(taint.GetValue(), at), c.byTaintKey[key[0]].add("", at)
				c.taintsOf[at] += describeTaint(taint) + " "
			}
		}
		if c.taintsOf[at] != "" {
			c.byTaints.add(c.taintsOf[at], at)
		}
	}
}

// withValue returns a new set.
func (c *Catalogue) withValue(h *holders, value string) bitset.Set {
	found := c.None()
	c.sim.Work.Spend(1 + len(h.byValue[value])/32)
	for _, at := range h.byValue[value] {
		found.Add(at)
	}
	return found
}

func (c *Catalogue) withKey(h *holders) bitset.Set {
	if h.any == nil {
		h.any = c.None()
		for _, list := range h.byValue {
			for _, at := range list {
				h.any.Add(at)
			}
		}
	}
	return h.any
}

// question is what a rule asks about one key: whether it is there, and whether its value is one of these.
type question struct {
	values map[string]bool
	// compares is set if the rule can tell other values apart too.
	compares bool
}

func (q *question) add(operator string, values ...string) *question {
	if q == nil {
		q = &question{values: map[string]bool{}}
	}
	q.compares = q.compares || operator == "Gt" || operator == "Lt"
	for _, value := range values {
		q.values[value] = true
	}
	return q
}

// answeringAlike returns a new set of the holders that answer the question as the value does.
func (c *Catalogue) answeringAlike(h *holders, q *question, value string) bitset.Set {
	if q != nil && (q.compares || q.values[value]) {
		return c.withValue(h, value)
	}
	found := c.withKey(h).Clone()
	if q != nil {
		for named := range q.values {
			c.sim.Work.Spend(1 + len(h.byValue[named])/32)
			for _, at := range h.byValue[named] {
				found.Delete(at)
			}
		}
	}
	return found
}

// askedBy returns the questions of a node selector and node affinities, by label.
func askedBy(labels map[string]string, affinities ...*pb.NodeSelector) map[string]*question {
	asked := map[string]*question{}
	for key, value := range labels {
		asked[key] = asked[key].add("In", value)
	}
	for _, affinity := range affinities {
		for _, term := range affinity.GetTerms() {
			for _, r := range term.GetLabels() {
				asked[r.GetKey()] = asked[r.GetKey()].add(r.GetOperator(), r.GetValues()...)
			}
			for _, r := range term.GetFields() {
				asked[keys.Hostname] = asked[keys.Hostname].add(r.GetOperator(), r.GetValues()...)
			}
		}
	}
	return asked
}

// labelledAlike returns a new set of the templates that answer the questions as this one does.
func (c *Catalogue) labelledAlike(at int, asked map[string]*question) bitset.Set {
	c.fileMarks()
	class := c.all.Clone()
	for key, q := range asked {
		switch value, present := c.templates[at].blank.label(key); {
		case present:
			class.Keep(c.answeringAlike(c.byLabel[key], q, value))
		case c.byLabel[key] != nil:
			class.Drop(c.withKey(c.byLabel[key]))
		}
	}
	return class
}

// selected returns a new set of the templates whose labels meet the rule, of which the affinity is part.
func (c *Catalogue) selected(rule *nodeRule, affinity *pb.NodeSelector) bitset.Set {
	asked := askedBy(rule.labels, affinity)
	return c.sift(c.all, func(at int) bitset.Set { return c.labelledAlike(at, asked) }, func(t *Template) bool {
		return c.sim.judge(rule, &t.blank)&selected != 0
	})
}

// tolerated takes out of the set the templates that have a taint which the rule does not tolerate.
func (c *Catalogue) tolerated(rule *nodeRule, found bitset.Set) bitset.Set {
	c.fileMarks()
	var asked *question
	tainted, hopeful := c.withKey(&c.byTaints), c.None()
	for _, t := range rule.tolerations {
		asked = asked.add(t.GetOperator(), t.GetValue())
		if h := c.byTaintKey[t.GetKey()]; h != nil {
			hopeful.Join(c.withKey(h))
		}
	}
	if !slices.ContainsFunc(rule.tolerations, func(t *pb.Toleration) bool { return t.GetKey() == "" }) {
		found.Drop(tainted.Clone().Drop(hopeful))
	}
	left := found.Clone().Keep(tainted)
	for at := range left.All() {
		c.sim.Work.Spend(2 + len(rule.tolerations))
		if taint := rule.untolerated(&c.templates[at].blank); taint != nil {
			found.Drop(c.answeringAlike(c.byTaint[[2]string{taint.GetKey(), taint.GetEffect()}], asked, taint.GetValue()))
			found.Delete(at) // It may have the key twice, and the other value be one that is named.
			left.Keep(found)
		} else {
			left.Drop(c.withValue(&c.byTaints, c.taintsOf[at]))
		}
	}
	return found
}
