package actuator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/guard"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/ledgerstore"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/watchdog"
	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// maxDeletionDelay is how long delay-deletion annotations are waited for, as in Cluster Autoscaler.
const maxDeletionDelay = 2 * time.Minute

// errOver ends a drain that the ledger no longer has in the phase DRAINING.
var errOver = errors.New("the drain is over")

// drain empties one node. Each step begins with a live read, so it can be resumed at any point.
type drain struct {
	actuator *Actuator
	removal  *pb.Removal
	ended    atomic.Bool

	// These are the Actuator's loop's.
	admitted time.Time
	tainted  bool
	stop     context.CancelFunc

	// These are the drain's goroutine's.
	triedEvicting  bool
	lastRefusal    error
	delayedSince   time.Time
	daemonsEvicted bool
}

func (d *drain) run(ctx context.Context) {
	// The scheduler may have chosen the node just before it saw the taint.
	ledger, _ := d.actuator.Store.Current()
	wait := ledger.GetDrainRules().GetNodeDeleteDelayAfterTaint().AsDuration()
	pause := pace.Backoff{First: 500 * time.Millisecond, Max: 5 * time.Second}
	for ; pace.Sleep(ctx, wait); wait = pause.Next() {
		err := d.step(ctx)
		if why, final := errors.AsType[terminalError](err); final {
			if err = d.actuator.fail(ctx, d.removal, why); err == nil {
				return
			}
		}
		switch {
		case errors.Is(err, errOver), errors.Is(err, ledgerstore.ErrLost), ctx.Err() != nil:
			return
		case err != nil:
			d.actuator.Metrics.APIError()
			d.actuator.Log.Warn("a drain is held up", zap.String("node", d.removal.GetNode()), zap.Error(err))
		}
	}
}

// committed returns the removal and the rules as the ledger has them now.
func (d *drain) committed() (*pb.Removal, *pb.DrainRules, error) {
	ledger, _ := d.actuator.Store.Current()
	removal := guard.Find(ledger, d.removal)
	if removal.GetPhase() != pb.RemovalPhase_REMOVAL_PHASE_DRAINING || ledger.GetDrainRules() == nil {
		return nil, nil, errOver
	}
	return removal, ledger.GetDrainRules(), nil
}

// step returns nil when the drain needs another.
func (d *drain) step(ctx context.Context) error {
	ctx, done := watchdog.Watch(ctx, watchdog.Actuator, "draining the node "+d.removal.GetNode())
	defer done()
	removal, rules, err := d.committed()
	if err != nil {
		return err
	}
	live, err := d.actuator.readLive(ctx, removal, rules)
	if err != nil {
		return err
	}
	if len(live.evictable)+len(live.leaving) > 0 {
		return d.clear(ctx, live, removal, rules)
	}
	if waiting, err := d.awaitVolumes(ctx, live, removal); waiting {
		return err
	}
	if live.deletionDelayed() {
		if d.delayedSince.IsZero() {
			d.delayedSince = time.Now()
		}
		if time.Since(d.delayedSince) < maxDeletionDelay {
			return nil
		}
	}
	if daemons := d.daemonsToEvict(live, removal); len(daemons) > 0 && !d.daemonsEvicted {
		// They go last, since the others may need them, and their refusals hold nothing up.
		err := d.evictAll(ctx, daemons, rules)
		d.daemonsEvicted = err == nil
		return err
	}
	drained, err := d.actuator.amend(ctx, removal, func(entry *pb.Removal) { entry.Phase = pb.RemovalPhase_REMOVAL_PHASE_DRAINED })
	if err != nil {
		return err
	}
	if drained {
		d.actuator.Log.Info("drained a node", zap.String("node", removal.GetNode()))
	}
	return errOver
}

// clear evicts the pods that must go, as fast as their PDBs allow, and waits for those that are going.
func (d *drain) clear(ctx context.Context, live *liveNode, removal *pb.Removal, rules *pb.DrainRules) error {
	judge, left := drainrules.Drain{Rules: rules, Now: time.Now()}, live.left()
	if removal.GetEvictingSince() == nil {
		if may, err := live.mayBegin(judge, removal); !may {
			return err
		}
	}
	removal, err := d.noteProgress(ctx, removal, left)
	if removal == nil {
		return err
	}
	if len(live.evictable) == 0 {
		if pod, waited := judge.Lingering(removal, left); pod != nil {
			return terminalErrorf("pod %s/%s is still terminating after %s", pod.GetNamespace(), pod.GetName(), waited)
		}
		return nil
	}
	// A leader that takes over late still tries once.
	if allowed, out := judge.OutOfTime(removal, left); out && d.triedEvicting {
		return d.outOfTime(live, allowed)
	}
	order := judge.Order(removal)
	slices.SortFunc(live.evictable, func(a, b evictablePod) int { return order(a.trimmed, b.trimmed) })
	err = d.evictAll(ctx, live.evictable, rules)
	d.triedEvicting = d.triedEvicting || err == nil
	return err
}

// noteProgress commits that the drain has begun or moved on, if it has, so that its times hold for
// the next leader too. It returns the removal as it then is, or nil if it could not be amended.
func (d *drain) noteProgress(ctx context.Context, removal *pb.Removal, left drainrules.Left) (*pb.Removal, error) {
	if removal.GetEvictingSince() != nil && !left.Progressed(removal) {
		return removal, nil
	}
	var noted *pb.Removal
	amended, err := d.actuator.amend(ctx, removal, func(entry *pb.Removal) {
		left.Note(entry, time.Now())
		noted = proto.CloneOf(entry)
	})
	if !amended {
		return nil, err
	}
	return noted, nil
}

func (d *drain) outOfTime(live *liveNode, allowed time.Duration) error {
	for _, p := range live.evictable {
		d.actuator.Metrics.Evicted(false)
		d.actuator.Events.Pod(p.pod, corev1.EventTypeWarning, "ScaleDownFailed", "failed to evict the pod for the removal of its node")
	}
	if d.lastRefusal != nil {
		return terminalErrorf("its pods could not be evicted in %s: %v", allowed, d.lastRefusal)
	}
	return terminalErrorf("pod %s is on it after %s of evicting", nameOf(live.evictable[0].pod), allowed)
}

// daemonsToEvict picks those that Cluster Autoscaler would, so that they can flush and deregister.
func (d *drain) daemonsToEvict(live *liveNode, removal *pb.Removal) []evictablePod {
	var pods []evictablePod
	for _, pod := range live.daemons {
		evict, stated := pod.Annotations[keys.EnableDaemonSetEviction]
		mayBeThisAgent := live.node.GetRunsPlimsoll() && pod.Namespace == d.actuator.Namespace
		if !mayBeThisAgent && (evict == "true" || !stated && !removal.GetEmpty()) {
			pods = append(pods, evictablePod{pod: pod})
		}
	}
	return pods
}

// evictAll asks once for each pod, but stops asking a PDB that has refused, so that its pods go in
// order. A refusal is no error: the next read finds the pod again.
func (d *drain) evictAll(ctx context.Context, pods []evictablePod, rules *pb.DrainRules) error {
	// A leader that was deposed while it slept must not evict for a drain that has been undone.
	if err := d.actuator.Store.Verify(ctx); err != nil {
		return err
	}
	d.lastRefusal = nil
	spent := map[string]bool{}
	for _, p := range pods {
		pod, pdb := p.pod, ""
		if charged := p.charged(); len(charged) > 0 {
			pdb = pod.Namespace + "/" + charged[0].GetName()
		}
		if spent[pdb] {
			continue
		}
		if _, _, err := d.committed(); err != nil {
			return err
		}
		switch err := d.evict(ctx, pod, rules); {
		case err == nil:
			d.actuator.Metrics.Evicted(true)
			d.actuator.Events.Pod(pod, corev1.EventTypeNormal, "ScaleDown", "deleting pod for node scale down")
		case ctx.Err() != nil:
			return ctx.Err()
		case !apierrors.IsNotFound(err):
			spent[pdb] = pdb != "" && apierrors.IsTooManyRequests(err)
			d.lastRefusal = fmt.Errorf("pod %s: %w", nameOf(pod), err)
			d.actuator.Log.Debug("an eviction was refused", zap.Error(d.lastRefusal))
		}
	}
	return nil
}

func (d *drain) evict(ctx context.Context, pod *corev1.Pod, rules *pb.DrainRules) error {
	grace := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if own := pod.Spec.TerminationGracePeriodSeconds; own != nil {
		grace = *own
	}
	if limit := rules.GetMaxGracefulTermination().GetSeconds(); limit > 0 {
		grace = min(grace, limit)
	}
	ctx, cancel := pace.Call(ctx)
	defer cancel()
	eviction := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		// The UID spares a StatefulSet's replacement, which has the same name and runs elsewhere.
		DeleteOptions: &metav1.DeleteOptions{GracePeriodSeconds: &grace, Preconditions: &metav1.Preconditions{UID: &pod.UID}},
	}
	core := d.actuator.Client.CoreV1()
	if core.RESTClient() == (*rest.RESTClient)(nil) { // A fake client has none, and never retries.
		return core.Pods(pod.Namespace).EvictV1(ctx, eviction)
	}
	// EvictV1 would sleep through a refusal's Retry-After, and hold up the other pods.
	return core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
}
