package world

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/kube/trim"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// maxDeletionDelay is the real agent's.
const maxDeletionDelay = 2 * time.Minute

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
	judge, left := drainrules.Drain{Rules: w.drainRules(), Now: w.now}, drainrules.Left{}
	trimmed := map[*pod]*pb.Pod{}
	for _, p := range live.evictable {
		trimmed[p] = trim.Pod(p.Pod)
		left.Evictable = append(left.Evictable, trimmed[p])
	}
	for _, p := range live.leaving {
		left.Leaving = append(left.Leaving, trim.Pod(p.Pod))
	}
	if removal.GetEvictingSince() == nil {
		if may, err := w.mayBegin(live, judge, removal); !may {
			return err
		}
	}
	if removal.GetEvictingSince() == nil || left.Progressed(removal) {
		w.amendRemoval(removal, func(entry *pb.Removal) { left.Note(entry, w.now) })
		removal = findRemoval(w.ledger, removal)
	}
	lingering, waited := judge.Lingering(removal, left)
	switch allowed, out := judge.OutOfTime(removal, left); {
	case len(live.evictable) == 0 && lingering != nil:
		return fmt.Errorf("pod %s is still terminating after %s", lingering.GetName(), waited)
	case len(live.evictable) == 0:
		return nil
	case out && d.triedEvicting && d.lastRefusal != nil:
		return fmt.Errorf("its pods could not be evicted in %s: %w", allowed, d.lastRefusal)
	case out && d.triedEvicting:
		return fmt.Errorf("pod %s is on it after %s of evicting", NameOf(live.evictable[0]), allowed)
	}
	order := judge.Order(removal)
	slices.SortFunc(live.evictable, func(a, b *pod) int { return order(trimmed[a], trimmed[b]) })
	w.evictAll(d, live.evictable)
	d.triedEvicting = true
	return nil
}

// mayBegin reports whether every PDB lets a first pod go. The error says why waiting will not help.
func (w *World) mayBegin(live *liveNode, judge drainrules.Drain, removal *pb.Removal) (may bool, err error) {
	may = true
	for _, p := range live.evictable {
		switch refusal, pdbs := w.refusal(p), w.pdbsOf(p); {
		case refusal == nil:
		case len(pdbs) == 1 && !w.firstRelease && judge.AwaitsRecovery(removal, trim.Budget(pdbs[0].PodDisruptionBudget)):
			may = false
		default:
			return false, refusal
		}
	}
	return may, nil
}

// UseFirstRelease restarts the agent as that of the first release or, with false, as today's. The
// first names no feature in its hello, and reads none of the drain rules that came with them.
func (w *World) UseFirstRelease(first bool) {
	w.firstRelease = first
	w.StartAgent()
}

// drainRules are the ledger's, as far as the agent knows them.
func (w *World) drainRules() *pb.DrainRules {
	rules := proto.CloneOf(w.ledger.GetDrainRules())
	if w.firstRelease && rules != nil {
		rules.MaxNodeDrainTime, rules.BlockingSystemPodDisruptionTimeout = nil, nil
	}
	return rules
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
	if key := drainrules.Protection(removal, trim.Node(live.Node)); key != "" {
		return nil, errors.New("it is annotated " + key)
	}
	judge := drainrules.Drain{Rules: w.drainRules(), Forced: removal.GetForced(), Now: w.now}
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
