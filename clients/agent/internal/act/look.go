package act

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/guard"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/kube/trim"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const parallelLooks = 8

// sight is a node and its pods as the API server has them now. The mirror may lag, so nothing is
// evicted or deleted on its word.
type sight struct {
	node *pb.Node
	// evictable are the pods that must go, each with the budgets that cover it.
	evictable []budgeted
	// leaving are terminating, and daemons would stay to the end.
	leaving, daemons []*corev1.Pod
}

type budgeted struct {
	pod     *corev1.Pod
	trimmed *pb.Pod
	budgets []*policyv1.PodDisruptionBudget
}

// look returns a verdict as its error if the removal must not go on.
func (a *Actor) look(ctx context.Context, removal *pb.Removal, rules *pb.DrainRules) (*sight, error) {
	node, err := a.getNode(ctx, removal.GetNode())
	if err != nil {
		return nil, err
	}
	s := &sight{}
	if node != nil {
		s.node = a.Mirror.TrimNode(node)
	}
	if err := a.Limits.Remove(removal, s.node); err != nil {
		return nil, verdict(err.Error())
	}
	if !hasTaint(s.node, keys.ToBeDeletedTaint) {
		return nil, verdict("something else lifted its taint " + keys.ToBeDeletedTaint)
	}
	if key := protection(removal, s.node); key != "" {
		return nil, verdict("it is annotated " + key)
	}
	pods, err := a.podsOn(ctx, removal.GetNode())
	if err != nil {
		return nil, err
	}
	judge := drainrules.Drain{Rules: rules, Forced: removal.GetForced(), Now: time.Now()}
	budgets := budgetFinder{client: a.Client}
	for _, pod := range pods {
		if err := s.add(ctx, pod, judge, &budgets, removal.GetEmpty()); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// protection returns the annotation, if any, by which an operator has kept the node since the
// removal was decided. A machine that is being deleted is past keeping.
func protection(removal *pb.Removal, node *pb.Node) string {
	if removal.GetPhase() == pb.RemovalPhase_REMOVAL_PHASE_DELETING || hasTaint(node, keys.EscalatorForceTaint) {
		return ""
	}
	for _, key := range []string{keys.ScaleDownDisabled, keys.DoNotDisrupt} {
		if node.GetAnnotations()[key] == "true" {
			return key
		}
	}
	return ""
}

func (s *sight) add(ctx context.Context, pod *corev1.Pod, judge drainrules.Drain, finder *budgetFinder, wasEmpty bool) error {
	trimmed := trim.Pod(pod)
	// A budget changes only whether a pod blocks, so none is read for pods that are not evicted.
	switch fate, _ := judge.Judge(trimmed, true); fate {
	case drainrules.Leaving:
		s.leaving = append(s.leaving, pod)
		return nil
	case drainrules.Stays:
		if drainrules.IsDaemon(trimmed) && pod.DeletionTimestamp == nil && trimmed.GetPhase() != pb.PodPhase_POD_PHASE_FINISHED {
			s.daemons = append(s.daemons, pod)
		}
		return nil
	}
	budgets, err := finder.covering(ctx, pod)
	if err != nil {
		return err
	}
	switch fate, why := judge.Judge(trimmed, len(budgets) > 0); {
	case fate == drainrules.Blocks:
		return verdictf("pod %s %s", nameOf(pod), why)
	case fate == drainrules.Moves && wasEmpty:
		return verdictf("pod %s has landed on it since it was found empty", nameOf(pod))
	}
	s.evictable = append(s.evictable, budgeted{pod, trimmed, budgets})
	return nil
}

func (s *sight) deletionDelayed() bool {
	for key := range s.node.GetAnnotations() {
		if strings.HasPrefix(key, keys.DelayDeletionPrefix) {
			return true
		}
	}
	return false
}

func (a *Actor) podsOn(ctx context.Context, node string) ([]*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, pace.CallTimeout)
	defer cancel()
	list, err := a.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String(),
	})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of node %s: %w", node, err)
	}
	var pods []*corev1.Pod
	for i := range list.Items {
		if list.Items[i].Spec.NodeName == node { // A fake client ignores the selector.
			pods = append(pods, &list.Items[i])
		}
	}
	return pods, nil
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// LastLook returns nil if the drained nodes are still clear, so that the deletion of their
// machines can be committed. It fails the removal of each one that is not.
func (a *Actor) LastLook(ctx context.Context, removals []*pb.Removal, rules *pb.DrainRules) error {
	var looks errgroup.Group
	looks.SetLimit(parallelLooks)
	for _, removal := range removals {
		looks.Go(func() error {
			err := a.stillClear(ctx, removal, rules)
			if why, final := errors.AsType[verdict](err); final {
				return errors.Join(fmt.Errorf("node %s: %w", removal.GetNode(), why), a.fail(ctx, removal, why))
			}
			return err
		})
	}
	return looks.Wait()
}

func (a *Actor) stillClear(ctx context.Context, removal *pb.Removal, rules *pb.DrainRules) error {
	s, err := a.look(ctx, removal, rules)
	if err != nil {
		return err
	}
	if err := guard.Alone(s.node, a.Mirror.Nodes()); err != nil {
		return verdict(err.Error())
	}
	if len(s.evictable) > 0 {
		return verdictf("pod %s has landed on it since it was drained", nameOf(s.evictable[0].pod))
	}
	for _, pod := range s.leaving {
		if !drainrules.IsDaemon(trim.Pod(pod)) {
			return verdictf("pod %s has landed on it since it was drained", nameOf(pod))
		}
	}
	return nil
}
