package failover

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/go-logr/logr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"github.com/plimsoll-dev/plimsoll/internal/testing/seed"
)

// maxJournals keeps the output of a bad run readable.
const maxJournals = 5

// defaultSeeds are fewer under the race detector, which makes a seed about ten times dearer.
func defaultSeeds() string {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return "20"
	}
	return "200"
}

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	// client-go throttles its error log by a clock that all bubbles would share.
	utilruntime.ErrorHandlers = nil
	debug.SetGCPercent(800)
	os.Exit(m.Run())
}

func runSeed(t *testing.T, seed uint64, s sabotage) (w *world) {
	t.Helper()
	synctest.Test(t, func(*testing.T) { w = simulate(seed, s) })
	return w
}

func TestFailover(t *testing.T) {
	first, last := seed.Range(t, defaultSeeds())
	var next atomic.Uint64
	next.Store(first)
	var sum summary
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := next.Add(1) - 1; seed <= last; seed = next.Add(1) - 1 {
				sum.add(t, seed, runSeed(t, seed, intact))
			}
		})
	}
	workers.Wait()

	t.Logf("%d seeds, of which %d failed", sum.seeds, sum.failed)
	for _, name := range sum.names {
		t.Logf("%8d %s", sum.counts[name], name)
		if sum.counts[name] == 0 && sum.seeds >= 100 {
			t.Errorf("%q never happened", name)
		}
	}
}

// summary counts the faults and Plimsoll's deeds over all seeds.
type summary struct {
	mu            sync.Mutex
	seeds, failed int
	names         []string
	counts        map[string]int
}

func (s *summary) add(t *testing.T, seed uint64, w *world) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seeds++
	for f, count := range w.injected {
		s.count("fault: "+faults[f].name, count)
	}
	done := w.audit.tally
	s.count("growths", done.growths)
	s.count("cancelled growths", done.cancellations)
	s.count("deleted machines", done.deletions)
	s.count("evictions", done.evictions)
	s.count("failed removals", done.failedRemovals)
	s.count("changes of leader", done.takeovers)
	s.count("seeds with a second wave", done.laterWave)
	s.count("replacements begun", done.replacements)
	s.count("machines replaced", done.replaced)
	s.count("taints by the policy", done.policyTaints)
	s.count("untaints by the policy", done.policyUntaints)
	s.count("machines deleted by the policy", done.policyRemovals)
	s.count("seeds with pods held by a quota", done.heldByQuota)
	if len(w.audit.violations) == 0 {
		return
	}
	report := fmt.Sprintf("seed %d: %s: %s", seed, w.audit.violations[0].property, w.audit.violations[0].detail)
	if s.failed++; s.failed <= maxJournals {
		report += "\n" + w.journal.String()
	}
	t.Error(report)
}

func (s *summary) count(name string, more int) {
	if s.counts == nil {
		s.counts = map[string]int{}
	}
	if _, known := s.counts[name]; !known {
		s.names = append(s.names, name)
	}
	s.counts[name] += more
}
