// Package replay runs a trace through the real decision code in virtual time. It plays everything
// else: the cloud, the scheduler, and the agent that carries out the ledger.
package replay

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/simulate/trace"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/files/groupfile"
)

// Scenario is what all the runs of a comparison share.
type Scenario struct {
	Trace  *trace.Trace
	Groups *groupfile.File
	// BootDelay runs from a growth until its nodes are ready, unless BootDelays names the group.
	BootDelay  time.Duration
	BootDelays map[string]time.Duration
	// Progress, if set, is told of each pod that finishes, from any goroutine.
	Progress func()

	// everyScan decides at every scan, also where nothing can have changed.
	everyScan bool
}

// Variant is one choice of settings.
type Variant struct {
	Name     string
	Settings settings.Settings
}

// Result is the outcome of one variant.
type Result struct {
	Name string
	// Timeline has the same length in every result of a comparison.
	Timeline *Timeline
	// Waits holds, in ascending order, how long each pod that finished was without a node.
	Waits []time.Duration
	// Stranded are the jobs with pods that never finished, because no node was had for them.
	Stranded []Stranded
	// Unpriced are the groups that had machines and no price. The price leaves them out.
	Unpriced                            []string
	Evictions, NodesAdded, NodesRemoved int
	Decisions                           int
	// Warnings are the first distinct ones that decisions gave.
	Warnings []string
}

// Stranded are pods of one job that got no node.
type Stranded struct {
	Job  string
	Pods int
	// Why is the last decision's reason.
	Why string
}

// Wait returns the least wait that the given percentage of pods did not exceed. It needs a pod
// to have finished.
func (r *Result) Wait(percent int) time.Duration {
	return r.Waits[max(0, (len(r.Waits)*percent+99)/100-1)]
}

// Run replays the scenario under each variant. Every run lasts until the last of them has nothing
// more to do, so that their prices cover the same time.
func Run(ctx context.Context, scenario Scenario, variants []Variant) ([]*Result, error) {
	if err := scenario.check(); err != nil {
		return nil, err
	}
	worlds := make([]*world, len(variants))
	runs, ctx := errgroup.WithContext(ctx)
	runs.SetLimit(runtime.GOMAXPROCS(0))
	for i, variant := range variants {
		runs.Go(func() (err error) {
			if worlds[i], err = newWorld(scenario, variant.Settings); err != nil {
				return err
			}
			if err := worlds[i].run(ctx); err != nil {
				return fmt.Errorf("%s, %v into the trace: %w", variant.Name, worlds[i].now, err)
			}
			return nil
		})
	}
	if err := runs.Wait(); err != nil {
		return nil, err
	}
	end := time.Second
	for _, w := range worlds {
		end = max(end, w.result.Timeline.Length)
	}
	results := make([]*Result, len(variants))
	for i, w := range worlds {
		results[i] = w.finish(end)
		results[i].Name = variants[i].Name
	}
	return results, nil
}

func (s Scenario) check() error {
	for name := range s.BootDelays {
		if !slices.ContainsFunc(s.Groups.Groups, func(g groupfile.Group) bool { return g.Name == name }) {
			return fmt.Errorf("a boot delay is given for %q, but %s has no such group", name, s.Groups.Name)
		}
	}
	typed := slices.IndexFunc(s.Trace.Jobs, func(job trace.Job) bool { return len(job.GPUTypes) > 0 })
	if typed >= 0 && s.Groups.GPULabel == "" {
		return fmt.Errorf("%q asks for a type of GPU, but %s has no gpuLabel to tell types by", s.Trace.Jobs[typed].Name, s.Groups.Name)
	}
	return nil
}

func (w *world) finish(end time.Duration) *Result {
	w.result.Timeline.extend(end)
	slices.Sort(w.result.Waits)
	for _, g := range w.groups {
		if g.made > 0 && g.PricePerHour == nil {
			w.result.Unpriced = append(w.result.Unpriced, g.Name)
		}
	}
	reasons := map[string]string{}
	for _, unhelped := range w.lastPlan.GetUnhelpedPods() {
		reasons[unhelped.GetPod()] = unhelped.GetReason() + ": " + unhelped.GetDetail()
	}
	rows := map[*trace.Job]int{}
	for _, s := range w.backlog {
		for _, p := range s.waiting {
			if _, seen := rows[p.job]; !seen {
				rows[p.job] = len(w.result.Stranded)
				why := cmp.Or(reasons[namespace+"/"+p.name], "no node was bought for it")
				w.result.Stranded = append(w.result.Stranded, Stranded{Job: p.job.Name, Why: why})
			}
			w.result.Stranded[rows[p.job]].Pods++
		}
	}
	return w.result
}
