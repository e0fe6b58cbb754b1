package actuator

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/guard"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// desiredTaints is a ledger, indexed for the question of which taints a node should have.
type desiredTaints struct {
	limits   guard.Limits
	members  guard.Members
	steered  []string
	doomed   map[string]bool
	removals map[string][]*pb.Removal
	unneeded map[string]*pb.Unneeded
	changes  map[string]*pb.TaintChange
	// named are the nodes that the ledger removes, has failed to remove, or finds unneeded.
	named map[string]bool
	// abandoned are the marks that another install has left for too long.
	abandoned map[foreignMark]bool
}

func (a *Actuator) desiredTaintsOf(ledger *pb.Ledger, members guard.Members) *desiredTaints {
	desired := &desiredTaints{
		limits: a.Limits, members: members, steered: *a.steered.Load(), doomed: guard.Doomed(ledger),
		removals: map[string][]*pb.Removal{}, unneeded: map[string]*pb.Unneeded{}, changes: map[string]*pb.TaintChange{},
		named: map[string]bool{}, abandoned: map[foreignMark]bool{},
	}
	for _, removal := range ledger.GetRemovals() {
		desired.named[removal.GetNode()] = true
		phase := removal.GetPhase()
		refused := phase == pb.RemovalPhase_REMOVAL_PHASE_DRAINING && a.drainOf(removal) == nil
		if phase != pb.RemovalPhase_REMOVAL_PHASE_FAILED && !refused {
			desired.removals[removal.GetNode()] = append(desired.removals[removal.GetNode()], removal)
		}
	}
	for _, unneeded := range ledger.GetUnneeded() {
		if !unneeded.GetDryRun() {
			desired.unneeded[unneeded.GetNode()], desired.named[unneeded.GetNode()] = unneeded, true
		}
	}
	for _, change := range ledger.GetTaintChanges() {
		desired.changes[change.GetNode()] = change
	}
	return desired
}

// edits are the changes that a node needs. The zero value is none.
type edits struct {
	// taints holds, by key, the taint to set, or nil to remove it.
	taints map[string]*corev1.Taint
	// mark and unmark set and clear the annotation that says whose the hard and soft taints are.
	mark, unmark bool
	// removing is set for a node that is to have the hard taint.
	removing bool
}

func (e *edits) set(key string, taint *corev1.Taint) {
	if e.taints == nil {
		e.taints = map[string]*corev1.Taint{}
	}
	e.taints[key] = taint
}

func (e *edits) none() bool { return len(e.taints) == 0 && !e.mark && !e.unmark }

// urgent reports whether they bear on where pods can run, or hold up a drain. DeletionCandidate is only a hint.
func (e *edits) urgent() bool {
	_, hard := e.taints[keys.ToBeDeletedTaint]
	_, policy := e.taints[keys.EscalatorTaint]
	return hard || policy || e.removing && e.mark
}

func (e *edits) apply(taints []corev1.Taint) []corev1.Taint {
	taints = slices.DeleteFunc(slices.Clone(taints), func(taint corev1.Taint) bool {
		_, edited := e.taints[taint.Key]
		return edited
	})
	for _, key := range slices.Sorted(maps.Keys(e.taints)) {
		if taint := e.taints[key]; taint != nil {
			taints = append(taints, *taint)
		}
	}
	return taints
}

func (desired *desiredTaints) edits(node *pb.Node) edits {
	var (
		e          edits
		hard, soft *corev1.Taint
		group      string
	)
	owner := desired.owner(node)
	if desired.limits.Touch(node) == nil {
		group, hard = desired.members.Group(node), desired.hardTaint(node)
	} else if owner == guard.ThisInstall && desired.deleting(node) {
		return e // Its labels changed too late to save it, so it must still take no pods.
	}
	if group != "" {
		if unneeded := desired.unneeded[node.GetName()]; unneeded != nil {
			soft = timedTaint(keys.DeletionCandidateTaint, corev1.TaintEffectPreferNoSchedule, unneeded.GetSince())
		}
		desired.policyEdit(&e, node)
	}
	// Neither install changes the other's hard taint, so even two that share a node do not fight over it.
	startsRemoval := hard != nil && !hasTaint(node, keys.ToBeDeletedTaint)
	if owner == guard.OtherInstall && !startsRemoval && !desired.abandoned[markOf(node)] {
		return e
	}
	marked := owner != guard.Unmarked
	ours := marked || group != "" && slices.Contains(desired.steered, group)
	for key, want := range map[string]*corev1.Taint{keys.ToBeDeletedTaint: hard, keys.DeletionCandidateTaint: soft} {
		has := findTaint(node, key)
		if want == nil && has != nil && ours || want != nil && (has.GetValue() != want.Value || has.GetEffect() != string(want.Effect)) {
			e.set(key, want)
		}
	}
	wanted := hard != nil || soft != nil
	e.mark, e.unmark = wanted && node.GetAnnotations()[keys.Tainted] != desired.limits.Install, marked && !wanted
	e.removing = hard != nil
	return e
}

// owner also knows an unnamed mark by the ledger, on a node that has since left the selector.
func (desired *desiredTaints) owner(node *pb.Node) guard.Owner {
	if node.GetAnnotations()[keys.Tainted] == guard.UnnamedMark && desired.named[node.GetName()] {
		return guard.ThisInstall
	}
	return desired.limits.Owner(node)
}

// scales reports whether the node is this install's to taint, in a group that is not in dry run.
func (desired *desiredTaints) scales(node *pb.Node) bool {
	return desired.limits.Touch(node) == nil && slices.Contains(desired.steered, desired.members.Group(node))
}

// deleting reports whether the deletion of the node's machine has been committed.
func (desired *desiredTaints) deleting(node *pb.Node) bool {
	return desired.doomed[node.GetProviderId()] || slices.ContainsFunc(desired.removals[node.GetName()], func(r *pb.Removal) bool {
		return guard.Concerns(r, node) && r.GetPhase() == pb.RemovalPhase_REMOVAL_PHASE_DELETING
	})
}

func (desired *desiredTaints) hardTaint(node *pb.Node) *corev1.Taint {
	// The value is the removal's own. Each new removal therefore writes to the node, and a deposed
	// leader's late attempt to lift an older taint fails on the node's version.
	for _, removal := range desired.removals[node.GetName()] {
		if guard.Concerns(removal, node) {
			return timedTaint(keys.ToBeDeletedTaint, corev1.TaintEffectNoSchedule, removal.GetStarted())
		}
	}
	// A call may still delete the machine: it registered late, or its removal has been undone.
	if !desired.doomed[node.GetProviderId()] {
		return nil
	}
	value := cmp.Or(findTaint(node, keys.ToBeDeletedTaint).GetValue(), strconv.FormatInt(time.Now().Unix(), 10))
	return &corev1.Taint{Key: keys.ToBeDeletedTaint, Value: value, Effect: corev1.TaintEffectNoSchedule}
}

// policyEdit never rewrites a taint that is there, since its value is the policy's clock.
func (desired *desiredTaints) policyEdit(e *edits, node *pb.Node) {
	change := desired.changes[node.GetName()]
	if change == nil || change.GetNodeUid() != node.GetUid() || change.GetAdd() == hasTaint(node, keys.EscalatorTaint) {
		return
	}
	var taint *corev1.Taint
	if change.GetAdd() {
		effect := cmp.Or(corev1.TaintEffect(change.GetEffect()), corev1.TaintEffectNoSchedule)
		taint = timedTaint(keys.EscalatorTaint, effect, change.GetTime())
	}
	e.set(keys.EscalatorTaint, taint)
}

func timedTaint(key string, effect corev1.TaintEffect, at *timestamppb.Timestamp) *corev1.Taint {
	return &corev1.Taint{Key: key, Value: strconv.FormatInt(max(at.GetSeconds(), 0), 10), Effect: effect}
}

func findTaint(node *pb.Node, key string) *providerv1.Taint {
	for _, taint := range node.GetTaints() {
		if taint.GetKey() == key {
			return taint
		}
	}
	return nil
}

func hasTaint(node *pb.Node, key string) bool { return findTaint(node, key) != nil }
