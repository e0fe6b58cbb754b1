package turns

import (
	"runtime"
	"runtime/metrics"
)

// growth estimates the memory that a job has taken and kept, since Go counts none by goroutine. It
// is the lesser of how much the live heap has grown, and of the job's part of what was allocated in
// its turns. So neither a job's garbage nor what others keep while it waits counts against it.
type growth struct {
	limit   int64
	samples []metrics.Sample
	// allocatedBefore is the process's total when the turn began. The heap is measured when the job's
	// own, allocated, passes due.
	allocatedBefore, allocated, due int64
	// floor is the least that the heap has been since the job began, and kept the last estimate.
	floor, kept int64
}

func (g *growth) read() (allocated, heap, live int64) {
	metrics.Read(g.samples)
	return int64(g.samples[0].Value.Uint64()), int64(g.samples[1].Value.Uint64()), int64(g.samples[2].Value.Uint64())
}

// resume notes that a turn begins. A job's first is left out, so that a short job pays nothing.
func (g *growth) resume() {
	switch {
	case g.limit == 0:
	case g.samples == nil:
		g.samples = []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}}
		g.allocatedBefore, g.floor, _ = g.read()
		// The heap may be full of garbage now, so it is measured once before the limit is in reach.
		g.due = g.limit / 2
	default:
		g.allocatedBefore, _, _ = g.read()
	}
}

// pause notes the end of a turn in which so many jobs ran, and reports whether the limit is passed.
func (g *growth) pause(jobs int) bool {
	if g.samples == nil {
		return false
	}
	total, _, _ := g.read()
	if g.allocated += (total - g.allocatedBefore) / int64(jobs); g.allocated < g.due {
		return false
	}
	// Left to itself, the collector would look only when the heap had doubled.
	runtime.GC()
	_, _, live := g.read()
	g.floor = min(g.floor, live)
	g.kept = min(g.allocated, live-g.floor)
	g.due = g.allocated + max(g.limit-g.kept, g.limit/8)
	return g.kept > g.limit
}

// release frees what a large job has left, which would otherwise lie under the next one's.
func (g *growth) release() {
	if g.kept > g.limit/4 {
		runtime.GC()
	}
}
