package replay

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/simulate/trace"
	"github.com/plimsoll-dev/plimsoll/internal/sim/score"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

type amounts struct {
	milliCPU, memory, gpus, pods int64
}

func (a amounts) plus(b amounts, times int64) amounts {
	return amounts{a.milliCPU + times*b.milliCPU, a.memory + times*b.memory, a.gpus + times*b.gpus, a.pods + times*b.pods}
}

// addAmounts changes a series of cores, and those of GiB and GPUs that follow it.
func (w *world) addAmounts(cores Series, a amounts, times float64) {
	w.add(cores, times*float64(a.milliCPU)/1000)
	w.add(cores+1, times*float64(a.memory)/(1<<30))
	w.add(cores+2, times*float64(a.gpus))
}

// schedule binds waiting pods, oldest first. It pays no heed to the plan, as a real scheduler does not.
func (w *world) schedule() {
	for open := slices.Clone(w.backlog); len(open) > 0; {
		s := slices.MinFunc(open, func(a, b *shape) int { return cmp.Compare(a.waiting[0].serial, b.waiting[0].serial) })
		m := w.bestNode(s)
		if m != nil {
			w.bind(s.waiting[0], m)
			s.waiting = s.waiting[1:]
		} else if newest := s.waiting[len(s.waiting)-1]; newest.created == w.now && !newest.reported {
			w.decideAfterBatch()
		}
		if m == nil || len(s.waiting) == 0 {
			open = slices.DeleteFunc(open, func(other *shape) bool { return other == s })
		}
	}
	w.backlog = slices.DeleteFunc(w.backlog, func(s *shape) bool { return len(s.waiting) == 0 })
}

func (a amounts) room() score.Room { return score.Room{MilliCPU: a.milliCPU, Memory: a.memory} }

func (w *world) bestNode(s *shape) *machine {
	var best *machine
	var bestScore float64
	for _, m := range w.nodes {
		left := m.free.plus(s.needs, -1)
		if !s.suits[m.group.index] || min(left.milliCPU, left.memory, left.gpus, left.pods) < 0 || m.deleted || slices.ContainsFunc(m.taints, repels) {
			continue
		}
		if points := score.Node(left.room(), m.group.size.room(), len(m.taints) > 0); best == nil || points > bestScore {
			best, bestScore = m, points
		}
	}
	return best
}

func (w *world) selects(job *trace.Job, g *group) bool {
	labels := g.Template.GetLabels()
	for key, want := range job.NodeSelector {
		if got, ok := labels[key]; !ok || got != want {
			return false
		}
	}
	return len(job.GPUTypes) == 0 || slices.Contains(job.GPUTypes, labels[w.Groups.GPULabel])
}

func tolerates(keys []string, g *group) bool {
	return !slices.ContainsFunc(g.Template.GetTaints(), func(t *providerv1.Taint) bool {
		return repels(t) && !slices.Contains(keys, t.GetKey())
	})
}

func repels(taint *providerv1.Taint) bool {
	return taint.GetEffect() != preferNoSchedule
}
