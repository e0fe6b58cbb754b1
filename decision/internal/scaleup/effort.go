package scaleup

import (
	"cmp"
	"slices"
)

// A packing has a fixed allowance for searching with care. Beyond it, or with very many kinds of pod, it
// is hurried: every pod is still served, by ways whose cost grows no faster than the pods and the groups.
const (
	// maxPart is how many equivalence groups are solved together. The search grows with their square.
	maxPart = 600
	// fewOptions are never too many to look at them all.
	fewOptions = 32
	// carefulSteps is the allowance, in items that the search looks at. A trial's pod and its check cost
	// about stepsPerPod and stepsPerCheck of them.
	carefulSteps               = 100_000_000
	stepsPerPod, stepsPerCheck = 50, 5
)

type effort struct {
	// crowded is set when there are more equivalence groups than are solved together.
	crowded bool
	steps   int
	// checkBudget is the count of checks after which groups are no longer ranked afresh for each node.
	checkBudget int
}

func (p *Packer) effortFor(pods int) effort {
	const checksPerPod, baseChecks = 200, 200_000
	return effort{crowded: len(p.podGroups) > maxPart, checkBudget: p.Model.Checks + baseChecks + checksPerPod*pods}
}

func (e *effort) hurried() bool { return e.crowded || e.steps > carefulSteps }

// tooMany reports whether a search among so many options, for so many kinds of pod, needs a shortlist.
func (p *Packer) tooMany(options, kinds int) bool {
	const affordable = 2_000_000
	return p.hurried() || options*kinds*max(kinds, len(p.podGroups)) > affordable
}

// part is equivalence groups that are solved together.
type part struct{ podGroups []*equivalenceGroup }

// divide deals the equivalence groups out, so that each part has large pods and small. A few that are
// tied to the same options stay together, since they would otherwise get a small node in each part.
func (p *Packer) divide(podGroups []*equivalenceGroup) []*part {
	count := (len(podGroups) + maxPart - 1) / maxPart
	if count < 2 {
		return []*part{{podGroups}}
	}
	type class struct{ size, part int }
	classes, classOf := map[string]*class{}, make([]*class, len(podGroups))
	for i, eg := range podGroups {
		p.state.Work.Spend(5)
		key := p.catalogue.Admitting(eg.needs).Key()
		classes[key] = cmp.Or(classes[key], &class{part: -1})
		classOf[i] = classes[key]
		classOf[i].size++
	}
	parts, sizes, turn := make([]*part, count), make([]int, count), 0
	for n := range parts {
		parts[n] = new(part)
	}
	for i, eg := range podGroups {
		c := classOf[i]
		if c.size > maxPart/2 {
			c.part, turn = turn%count, turn+1
			sizes[c.part]++
		} else if c.part < 0 {
			c.part = slices.Index(sizes, slices.Min(sizes))
			sizes[c.part] += c.size
		}
		parts[c.part].podGroups = append(parts[c.part].podGroups, eg)
	}
	return parts
}
