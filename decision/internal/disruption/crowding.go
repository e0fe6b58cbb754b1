package disruption

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
)

// mayCrowdOut reports whether some of the candidates' pods can take every place that another has on
// the nodes that stay. The scheduler knows no plan, so it may do just that at every try.
func (p *Planner) mayCrowdOut(candidates []*candidate) bool {
	defer p.model.Undo(p.model.Mark())
	finder := p.newSearch(candidates, podsToMove(candidates)).finder
	var pods []*fit.Needs
	for _, c := range candidates {
		p.model.Close(c.Node)
		for _, pod := range c.moving {
			pods = append(pods, p.model.Needs(pod))
		}
	}
	slices.SortStableFunc(pods, func(a, b *fit.Needs) int { return cmp.Compare(b.Request[fit.CPU], a.Request[fit.CPU]) })
	for i, pod := range pods {
		if slices.Index(pods, pod) == i && p.crowdOut(pod, slices.Delete(slices.Clone(pods), i, i+1), finder) {
			return true
		}
	}
	return false
}

// crowdOut puts the others wherever the pod would go, and reports whether that leaves it no place.
func (p *Planner) crowdOut(pod *fit.Needs, others []*fit.Needs, finder *fit.Finder) bool {
	defer p.model.Undo(p.model.Mark())
	for {
		home, _ := finder.Find(pod, 0)
		if home == nil {
			return true
		}
		at := slices.IndexFunc(others, func(other *fit.Needs) bool { return p.model.Check(other, home) == fit.Fits })
		if at < 0 {
			return false
		}
		p.model.AddPod(others[at], home)
		others = slices.Delete(others, at, at+1)
	}
}
