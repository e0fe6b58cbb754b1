package turns

import "runtime/metrics"

// growth estimates the memory that a job has taken and kept, since Go counts none by goroutine. It
// is the lesser of how much the live heap has grown, and of the job's part of what was allocated in
// its turns. So neither a job's garbage nor what others keep while it waits counts against it.
type growth struct {
	samples []metrics.Sample
	// heapAtFirst has garbage in it, so it is never too low.
	heapAtFirst, allocatedBefore, allocated int64
}

func (g *growth) read() (allocated, heap, live int64) {
	metrics.Read(g.samples)
	return int64(g.samples[0].Value.Uint64()), int64(g.samples[1].Value.Uint64()), int64(g.samples[2].Value.Uint64())
}

// resume notes that a turn begins. A job's first is left out, so that a short job pays nothing.
func (g *growth) resume() {
	if g.samples != nil {
		g.allocatedBefore, _, _ = g.read()
		return
	}
	g.samples = []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}}
	g.allocatedBefore, g.heapAtFirst, _ = g.read()
}

// pause notes the end of a turn in which so many jobs ran, and returns the estimate in bytes.
func (g *growth) pause(jobs int) int64 {
	if g.samples == nil {
		return 0
	}
	allocated, _, live := g.read()
	g.allocated += (allocated - g.allocatedBefore) / int64(jobs)
	return min(g.allocated, live-g.heapAtFirst)
}
