package fit

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// futureNodes files the nodes that follow a Finder's registered ones by their templates.
type futureNodes struct {
	catalogue *Catalogue
	// slots are in order. Those under nil are of nodes that the catalogue does not speak for.
	slots map[*Template][]int
	// byName has the slots of the others.
	byName map[string]int
}

// Consult lets the Finder pass over the future nodes whose templates, by the catalogue, do not admit a pod,
// and those that lack the pods which it must be near. Their names must all differ.
func (f *Finder) Consult(c *Catalogue) {
	f.future = &futureNodes{catalogue: c, slots: make(map[*Template][]int, len(c.templates)), byName: map[string]int{}}
	for _, t := range c.templates {
		f.future.slots[t] = nil
	}
	for _, node := range f.all.nodes[f.registered:] {
		f.future.add(node)
	}
}

func (f *futureNodes) keyOf(node *Node) *Template {
	if _, known := f.slots[node.template]; known {
		return node.template
	}
	return nil
}

func (f *futureNodes) add(node *Node) {
	if f != nil {
		key := f.keyOf(node)
		if f.slots[key] = append(f.slots[key], node.slot); key != nil {
			f.byName[node.Name] = node.slot
		}
	}
}

func (f *futureNodes) drop(last *Node) {
	if f != nil {
		key := f.keyOf(last)
		f.slots[key] = f.slots[key][:len(f.slots[key])-1]
		delete(f.byName, last.Name)
	}
}

// worthTrying returns lists of slots that hold all the nodes which the pod fits, or nil if they would be more than so many.
func (f *futureNodes) worthTrying(needs *Needs, most int) [][]int {
	sim, lists := f.catalogue.sim, [][]int{f.slots[nil]}
	most -= len(lists[0])
	if r := sim.neighboursOf(needs.replicas); !r.mayLead() {
		for _, c := range r.affinity {
			if len(c.counts) > 0 && (c.topology.key != keys.Hostname || len(c.counts) > most) {
				continue
			}
			var slots []int
			for domain := range c.counts {
				if slot, future := f.byName[c.topology.values[domain]]; future {
					slots = append(slots, slot)
				}
			}
			slices.Sort(slots)
			return append(lists, slots)
		}
	}
	if rule := sim.nodeRuleOf(needs.replicas.spec); rule.byName {
		slots, known := f.namedBy(rule)
		if !known {
			return nil
		}
		lists = append(lists, slots)
	}
	admitting := f.catalogue.Admitting(&needs.replicas.plain)
	if most -= admitting.Len(); most < 0 {
		return nil
	}
	for at := range admitting.All() {
		slots := f.slots[f.catalogue.templates[at]]
		if most, lists = most-len(slots), append(lists, slots); most < 0 {
			return nil
		}
	}
	return lists
}

// namedBy returns the slots of the nodes that the rule names. It judges every other node as it does its template,
// unless it names a template too or compares names as numbers. known is then false.
func (f *futureNodes) namedBy(rule *nodeRule) (slots []int, known bool) {
	asked := askedBy(rule.labels, rule.terms)[keys.Hostname]
	f.catalogue.sim.spend(stepsToMatch * len(asked.values))
	f.catalogue.fileMarks()
	templates := f.catalogue.byLabel[keys.Hostname]
	for name := range asked.values {
		if templates != nil && len(templates.byValue[name]) > 0 {
			return nil, false
		}
		if slot, future := f.byName[name]; future {
			slots = append(slots, slot)
		}
	}
	slices.Sort(slots)
	return slots, !asked.compares
}

// searchFuture is search among the future nodes, if few of them are worth trying.
func (f *Finder) searchFuture(needs *Needs, from, to int) (found int, few bool) {
	if f.future == nil {
		return -1, false
	}
	lists := f.future.worthTrying(needs, (to-from)/patience)
	if f.sim.spend(1 + len(lists)); lists == nil {
		return -1, false
	}
	found = -1
	for _, slots := range lists {
		start, _ := slices.BinarySearch(slots, from)
		for _, slot := range slots[start:] {
			if slot >= to {
				break
			}
			if f.sim.Check(needs, f.all.nodes[slot]) == Fits {
				found, to = slot, slot
			}
		}
	}
	return found, true
}
