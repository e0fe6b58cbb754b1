package world

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/kube/trim"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// These are the real agent's.
const (
	maxDeletionDelay = 2 * time.Minute
	terminationSlack = time.Minute
)

// drain empties a node in the steps of the real agent's actuator, one step a tick.
type drain struct {
	removal   *pb.Removal
	notBefore time.Time

	triedEvicting, daemonsEvicted bool
	lastRefusal                   error
	delayedSince                  time.Time
}

// liveNode is a node's pods by what a drain does with them.
type liveNode struct {
	*node
	evictable, leaving, daemons []*pod
}

func (w *World) runDrains() {
	for _, d := range w.agent.drains {
		if !w.reached(d.notBefore) {
			continue
		}
		removal := findRemoval(w.ledger, d.removal)
		if err := w.stepDrain(d, removal); err != nil {
			w.failRemoval(removal, err)
		}
	}
	w.followLedger()
}

// stepDrain returns why the removal fails, if it does.
func (w *World) stepDrain(d *drain, removal *pb.Removal) error {
	live, err := w.readLive(removal)
	if err != nil {
		return err
	}
	if len(live.evictable)+len(live.leaving) > 0 {
		return w.clearNode(d, live, removal)
	}
	if live.deletionDelayed() {
		d.delayedSince = cmp.Or(d.delayedSince, w.now)
		if !w.reached(d.delayedSince.Add(maxDeletionDelay)) {
			return nil
		}
	}
	daemons := slices.DeleteFunc(live.daemons, func(p *pod) bool {
		evict, stated := p.Annotations[keys.EnableDaemonSetEviction]
		return evict != "true" && (stated || removal.GetEmpty())
	})
	if len(daemons) > 0 && !d.daemonsEvicted {
		d.daemonsEvicted = true
		w.evictAll(d, daemons)
		return nil
	}
	w.amendRemoval(removal, func(entry *pb.Removal) { entry.Phase = drained })
	return nil
}

func (w *World) clearNode(d *drain, live *liveNode, removal *pb.Removal) error {
	since := removal.GetEvictingSince()
	if since == nil {
		for _, p := range live.evictable {
			if err := w.refusal(p); err != nil {
				return err
			}
		}
		since = timestamppb.New(w.now)
		w.amendRemoval(removal, func(entry *pb.Removal) { entry.EvictingSince = since })
	}
	elapsed, rules := w.now.Sub(since.AsTime()), w.ledger.GetDrainRules()
	evictionTime, grace := rules.GetMaxPodEvictionTime().AsDuration(), rules.GetMaxGracefulTermination().AsDuration()
	switch limit, late := evictionTime+grace+terminationSlack, d.triedEvicting && elapsed > evictionTime; {
	case len(live.evictable) == 0 && grace > 0 && elapsed > limit:
		return fmt.Errorf("pod %s is still terminating after %s", NameOf(live.leaving[0]), limit)
	case len(live.evictable) == 0:
		return nil
	case late && d.lastRefusal != nil:
		return fmt.Errorf("its pods could not be evicted in %s: %w", evictionTime, d.lastRefusal)
	case late:
		return fmt.Errorf("pod %s is on it after %s of evicting", NameOf(live.evictable[0]), evictionTime)
	}
	slices.SortStableFunc(live.evictable, largestFirst)
	w.evictAll(d, live.evictable)
	d.triedEvicting = true
	return nil
}

func largestFirst(a, b *pod) int {
	order := 0
	for _, name := range append(keys.GPUResources(), "cpu", "memory") {
		order = cmp.Or(order, cmp.Compare(b.requests[corev1.ResourceName(name)], a.requests[corev1.ResourceName(name)]))
	}
	return order
}

func (w *World) evictAll(d *drain, pods []*pod) {
	d.lastRefusal = nil
	for _, p := range pods {
		wasHealthy := p.healthy()
		if err := w.evict(p, w.ledger.GetDrainRules().GetMaxGracefulTermination().AsDuration()); err != nil {
			d.lastRefusal = err
			continue
		}
		w.checkEviction(p, d.removal, wasHealthy)
		// Replacements reach the scheduler in the order of the evictions.
		w.runControllers()
	}
}

// readLive returns an error if the removal must not go on.
func (w *World) readLive(removal *pb.Removal) (*liveNode, error) {
	live := &liveNode{node: w.nodeOf(removal)}
	if live.node == nil {
		return nil, errors.New("the node no longer exists")
	}
	if key := live.optOut(); key != "" && removal.GetPhase() != deleting && live.taint(keys.EscalatorForceTaint) == nil {
		return nil, errors.New("it is annotated " + key)
	}
	judge := drainrules.Drain{Rules: w.ledger.GetDrainRules(), Forced: removal.GetForced(), Now: w.now}
	for _, p := range live.pods {
		trimmed := trim.Pod(p.Pod)
		switch fate, why := judge.Judge(trimmed, len(w.pdbsOf(p)) > 0); {
		case fate == drainrules.Blocks:
			return nil, fmt.Errorf("pod %s %s", NameOf(p), why)
		case fate == drainrules.Moves && removal.GetEmpty():
			return nil, fmt.Errorf("pod %s has landed on it since it was found empty", NameOf(p))
		case fate == drainrules.Leaving:
			live.leaving = append(live.leaving, p)
		case fate != drainrules.Stays:
			live.evictable = append(live.evictable, p)
		case drainrules.IsDaemon(trimmed) && p.DeletionTimestamp == nil:
			live.daemons = append(live.daemons, p)
		}
	}
	return live, nil
}

// stillClear is the last look before a machine's deletion is committed.
func (w *World) stillClear(removal *pb.Removal) error {
	live, err := w.readLive(removal)
	if err != nil {
		return err
	}
	if landed := slices.Concat(live.evictable, slices.DeleteFunc(live.leaving, (*pod).comesWithNode)); len(landed) > 0 {
		return fmt.Errorf("pod %s has landed on it since it was drained", NameOf(landed[0]))
	}
	return nil
}

func (n *node) optOut() string {
	for _, key := range []string{keys.ScaleDownDisabled, keys.DoNotDisrupt} {
		if n.Annotations[key] == "true" {
			return key
		}
	}
	return ""
}

func (n *node) deletionDelayed() bool {
	for key := range n.Annotations {
		if strings.HasPrefix(key, keys.DelayDeletionPrefix) {
			return true
		}
	}
	return false
}
