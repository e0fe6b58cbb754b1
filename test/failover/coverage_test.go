package failover

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// event is something that is counted, to show that the runs try what they claim to.
type event int

const (
	growth event = iota
	tightPurchase
	cancellation
	deletion
	eviction
	failedRemoval
	takeover
	unlikePurchase
	laterWave
	budgetKeepsNode
	budgetedEviction
	budgetSpent
	replacementBegun
	machineReplaced
	policyTaint
	policyUntaint
	policyRemoval
	heldByQuota
	purchaseUnderQuota
	pauseWaitedOut
	eventKinds
)

var events = [eventKinds]struct {
	name string
	// least is the percentage of seeds that must have it, about half of those that do.
	least int
}{
	growth:             {"a group grows", 50},
	tightPurchase:      {"a purchase would fail the audit with one machine more", 50},
	cancellation:       {"a growth is cancelled", 0},
	deletion:           {"a machine is deleted", 0},
	eviction:           {"a pod is evicted", 0},
	failedRemoval:      {"a removal fails", 0},
	takeover:           {"the leader changes", 0},
	unlikePurchase:     {"sizes: a purchase is for unlike pods", 0},
	laterWave:          {"sizes: a purchase has a second wave", 0},
	budgetKeepsNode:    {"budgets: one keeps a node", 0},
	budgetedEviction:   {"budgets: a pod under one is evicted", 0},
	budgetSpent:        {"budgets: an eviction leaves one with nothing to allow", 0},
	replacementBegun:   {"replacements: one begins", 0},
	machineReplaced:    {"replacements: a dear machine is deleted", 0},
	policyTaint:        {"policy: a node is tainted", 0},
	policyUntaint:      {"policy: a taint is lifted", 0},
	policyRemoval:      {"policy: a machine is deleted", 0},
	heldByQuota:        {"queues: a quota holds pods back", 0},
	purchaseUnderQuota: {"queues: a purchase leaves out pods that are over their quota", 0},
	pauseWaitedOut:     {"a pause after a failed replacement or drain is waited out", 0},
}

func (w *world) saw(e event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen[e]++
}

// planned counts what only a plan shows.
func (w *world) planned(plan *pb.Plan) {
	if plan.GetStatus().GetUnhelpedPods()[string(reasons.QueueQuota)] > 0 {
		w.saw(heldByQuota)
	}
	if plan.GetStatus().GetKeptNodes()[string(reasons.BlockedByBudget)] > 0 {
		w.saw(budgetKeepsNode)
	}
}

const (
	// maxJournals keeps the output of a bad run readable.
	maxJournals = 5
	// enoughSeeds make it all but certain that everything happens.
	enoughSeeds = 200
)

// summary is the outcome of all seeds.
type summary struct {
	mu      sync.Mutex
	failed  int
	settled []time.Duration
	faults  [faultKinds]tally
	events  [eventKinds]tally
}

type tally struct{ times, seeds int }

func (c *tally) add(times int) {
	c.times += times
	c.seeds += min(times, 1)
}

func (s *summary) add(t *testing.T, seed uint64, w *world) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settled = append(s.settled, w.settled)
	for f, times := range w.injected {
		s.faults[f].add(times)
	}
	for e, times := range w.seen {
		s.events[e].add(times)
	}
	if len(w.audit.violations) == 0 {
		return
	}
	report := fmt.Sprintf("seed %d: %s: %s", seed, w.audit.violations[0].property, w.audit.violations[0].detail)
	if s.failed++; s.failed <= maxJournals {
		report += "\n" + w.journal.String()
	}
	t.Error(report)
}

// check prints the counts, and fails if anything was too rare.
func (s *summary) check(t *testing.T) {
	seeds := len(s.settled)
	slices.Sort(s.settled)
	t.Logf("%d seeds, of which %d failed", seeds, s.failed)
	t.Logf("the right state came after %s at the median and %s at most, of %s allowed", s.settled[seeds/2], s.settled[seeds-1], settleLimit)
	t.Logf("%8s %7s", "times", "seeds")
	row := func(name string, c tally, least int) {
		t.Logf("%8d %6.1f%% %s", c.times, 100*float64(c.seeds)/float64(seeds), name)
		if seeds >= enoughSeeds && (c.seeds == 0 || 100*c.seeds < least*seeds) {
			t.Errorf("too few seeds had this: %s", name)
		}
	}
	for f, c := range s.faults {
		row("fault: "+faults[f].name, c, 0)
	}
	for e, c := range s.events {
		row(events[e].name, c, events[e].least)
	}
}
