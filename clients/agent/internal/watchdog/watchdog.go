// Package watchdog notices work that is stuck: it neither ends nor waits for anything outside the
// process. The watchdog travels in a context, and without one nothing is watched.
package watchdog

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// Limit is how long work may stand still. It is far above any step that computes.
	Limit = 2 * time.Minute
	// Time is counted in ticks. A suspended process misses them, so it does not wake to find itself stuck.
	tick = 5 * time.Second
)

// Part is a part of the agent, as logs and metrics name it.
type Part string

// The parts.
const (
	Cache    Part = "cache"
	Stream   Part = "stream"
	Commit   Part = "commit"
	Actuator Part = "actuator"
	Election Part = "election"
	Shutdown Part = "shutdown"
)

// Parts lists them all.
var Parts = []Part{Cache, Stream, Commit, Actuator, Election, Shutdown}

// Stall is work that makes no progress.
type Stall struct {
	Part Part
	// Doing completes "stuck ...", as in "reading the pod default/web".
	Doing string
}

func (s *Stall) Error() string { return fmt.Sprintf("the agent's %s is stuck %s", s.Part, s.Doing) }

type watchdog struct {
	mu    sync.Mutex // Also guards the tasks' counts.
	tasks map[*task]struct{}
}

type task struct {
	Stall
	dog *watchdog
	// A task that has begun others is judged by those.
	children int
	// excuse is set for a wait, which may last for as long as that context does.
	excuse context.Context
	still  time.Duration
	ended  chan struct{}
}

type taskKey struct{}

// Run calls work, and returns nil when that has returned. If a part of it is stuck first, Run
// cancels its context and returns at once, with a function that waits for the work and that part.
func Run(ctx context.Context, work func(context.Context)) (_ *Stall, wait func()) {
	dog := &watchdog{tasks: map[*task]struct{}{}}
	root := &task{dog: dog, Stall: Stall{Shutdown, "stopping its work"}}
	ctx, cancel := context.WithCancel(context.WithValue(ctx, taskKey{}, root))
	defer cancel()
	over := make(chan struct{})
	go func() {
		defer close(over)
		defer Await(ctx)()
		work(ctx)
	}()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-over:
			return nil, nil
		case <-ticker.C:
			if stuck := dog.age(); stuck != nil {
				// client-go abandons a list when its context ends, so the work may return without it.
				return &stuck.Stall, func() { <-over; <-stuck.ended }
			}
		}
	}
}

// age adds a tick to every task that stands still, and returns one that has reached the limit.
func (d *watchdog) age() (stuck *task) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for t := range d.tasks {
		if t.children > 0 || t.excuse != nil && t.excuse.Err() == nil {
			continue
		}
		// Whatever holds up a shutdown says more than the shutdown does.
		if t.still += tick; t.still > Limit && (stuck == nil || stuck.Part == Shutdown) {
			stuck = t
		}
	}
	return stuck
}

// Watch begins work that must end, or pass through an [Await] or another Watch, within the [Limit].
func Watch(ctx context.Context, part Part, doing string) (_ context.Context, done func()) {
	parent, ok := ctx.Value(taskKey{}).(*task)
	if !ok {
		return ctx, func() {}
	}
	t := &task{Stall: Stall{part, doing}}
	return context.WithValue(ctx, taskKey{}, t), parent.begin(t)
}

// Await begins a wait of the watched work for something else, such as a server. The wait may be of
// any length, but is stuck if it outlasts ctx.
func Await(ctx context.Context) (done func()) {
	parent, ok := ctx.Value(taskKey{}).(*task)
	if !ok {
		return func() {}
	}
	return parent.begin(&task{Stall: parent.Stall, excuse: ctx})
}

func (t *task) begin(child *task) (done func()) {
	dog := t.dog
	child.dog, child.ended = dog, make(chan struct{})
	dog.mu.Lock()
	defer dog.mu.Unlock()
	dog.tasks[child] = struct{}{}
	t.children++
	return func() {
		dog.mu.Lock()
		defer dog.mu.Unlock()
		if _, running := dog.tasks[child]; running {
			delete(dog.tasks, child)
			close(child.ended)
			t.children--
			t.still = 0
		}
	}
}
