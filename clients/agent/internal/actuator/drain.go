package actuator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/guard"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/ledgerstore"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	// maxDeletionDelay is how long delay-deletion annotations are waited for, as in Cluster Autoscaler.
	maxDeletionDelay = 2 * time.Minute
	// terminationSlack is allowed on top of the longest grace period. It is longer than drainrules
	// waits for a stuck pod, so that only a pod with a longer grace period of its own fails a drain.
	terminationSlack = time.Minute
)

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

// clear evicts the pods that must go, and waits for those that are going.
func (d *drain) clear(ctx context.Context, live *liveNode, removal *pb.Removal, rules *pb.DrainRules) error {
	since := removal.GetEvictingSince()
	if since == nil {
		// Better to evict none than some of the pods of a node that will then stay.
		for _, p := range live.evictable {
			if err := p.refusedByPDB(); err != nil {
				return err
			}
		}
		since = timestamppb.Now()
		if begun, err := d.actuator.amend(ctx, removal, func(entry *pb.Removal) { entry.EvictingSince = since }); !begun {
			return err
		}
	}
	elapsed := time.Since(since.AsTime())
	evictionTime, grace := rules.GetMaxPodEvictionTime().AsDuration(), rules.GetMaxGracefulTermination().AsDuration()
	if len(live.evictable) == 0 {
		if limit := evictionTime + grace + terminationSlack; grace > 0 && elapsed > limit {
			return terminalErrorf("pod %s is still terminating after %s", nameOf(live.leaving[0]), limit)
		}
		return nil
	}
	// A leader that takes over late still tries once.
	if d.triedEvicting && elapsed > evictionTime {
		return d.outOfTime(live, evictionTime)
	}
	var pods []*corev1.Pod
	for _, p := range slices.SortedStableFunc(slices.Values(live.evictable), inEvictionOrder) {
		pods = append(pods, p.pod)
	}
	err := d.evictAll(ctx, pods, rules)
	d.triedEvicting = d.triedEvicting || err == nil
	return err
}

func inEvictionOrder(a, b evictablePod) int {
	return drainrules.EvictionOrder(a.trimmed.GetSpec(), b.trimmed.GetSpec())
}

func (d *drain) outOfTime(live *liveNode, evictionTime time.Duration) error {
	for _, p := range live.evictable {
		d.actuator.Metrics.Evicted(false)
		d.actuator.Events.Pod(p.pod, corev1.EventTypeWarning, "ScaleDownFailed", "failed to evict the pod for the removal of its node")
	}
	if d.lastRefusal != nil {
		return terminalErrorf("its pods could not be evicted in %s: %v", evictionTime, d.lastRefusal)
	}
	return terminalErrorf("pod %s is on it after %s of evicting", nameOf(live.evictable[0].pod), evictionTime)
}

// daemonsToEvict picks those that Cluster Autoscaler would, so that they can flush and deregister.
func (d *drain) daemonsToEvict(live *liveNode, removal *pb.Removal) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, pod := range live.daemons {
		evict, stated := pod.Annotations[keys.EnableDaemonSetEviction]
		mayBeThisAgent := live.node.GetRunsPlimsoll() && pod.Namespace == d.actuator.Namespace
		if !mayBeThisAgent && (evict == "true" || !stated && !removal.GetEmpty()) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// evictAll asks once for each pod. A refusal is no error: the next read finds the pod again.
func (d *drain) evictAll(ctx context.Context, pods []*corev1.Pod, rules *pb.DrainRules) error {
	// A leader that was deposed while it slept must not evict for a drain that has been undone.
	if err := d.actuator.Store.Verify(ctx); err != nil {
		return err
	}
	d.lastRefusal = nil
	for _, pod := range pods {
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
	ctx, cancel := context.WithTimeout(ctx, pace.CallTimeout)
	defer cancel()
	return d.actuator.Client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		// The UID spares a StatefulSet's replacement, which has the same name and runs elsewhere.
		DeleteOptions: &metav1.DeleteOptions{GracePeriodSeconds: &grace, Preconditions: &metav1.Preconditions{UID: &pod.UID}},
	})
}
