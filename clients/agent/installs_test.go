package agent_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const defaultInstall = "kube-system/plimsoll-ledger"

func marked(install string) func(*corev1.Node) {
	return func(node *corev1.Node) { node.Annotations[keys.Tainted] = install }
}

func (w *world) wantMark(node, want string) {
	w.Helper()
	if got := w.node(node).Annotations[keys.Tainted]; got != want {
		w.Fatalf("node %s is marked %q, want %q", node, got, want)
	}
}

func (w *world) relabel(name string, labels map[string]string) {
	node := w.node(name)
	node.Labels = labels
	w.put(node)
}

// install is an agent that scales the group "general", and its stream.
type install struct {
	*process
	w      *world
	stream *stream
}

// startInstall keeps its ledger in a namespace, and selects the nodes with a label.
func (w *world) startInstall(namespace, label string, members ...string) install {
	i := install{w: w, process: w.start(agent.Config{Namespace: namespace, ManagedNodes: selecting(label)})}
	i.stream = w.stream()
	i.commit(func(l *pb.Ledger) { manage(l, members...) })
	return i
}

func (i install) commit(edit func(*pb.Ledger)) {
	i.w.Helper()
	if !i.w.round(i.stream, &pb.Plan{Status: &pb.Status{Groups: []*pb.GroupStatus{{Name: "general"}}}}, edit) {
		i.w.Fatal("the proposal was not committed")
	}
}

func TestTwoInstallsLeaveEachOthersTaints(t *testing.T) {
	inWorld(t, func(w *world) {
		all := []string{"a1", "a2", "b1", "b2"}
		w.put(newNode("a1", labelled("a")), newNode("a2", labelled("a")), newNode("b1", labelled("b")), newNode("b2", labelled("b")))
		a, b := w.startInstall("kube-system", "a", all...), w.startInstall("other", "b", all...)
		a.commit(func(l *pb.Ledger) { removing("a1", empty)(l); unneeded("a2")(l) })
		b.commit(func(l *pb.Ledger) { removing("b1", empty)(l); unneeded("b2")(l) })
		w.wait(4 * time.Minute)
		w.wantTaints("a1", keys.ToBeDeletedTaint)
		w.wantTaints("b2", keys.DeletionCandidateTaint)
		if len(a.made("PATCH")) != 2 || len(b.made("PATCH")) != 2 || removalOf(b.stream.committed, "b1").GetPhase() != drained {
			w.Errorf("the agents wrote %q and %q", a.made("PATCH"), b.made("PATCH"))
		}
		for node, want := range map[string]bool{"a1": false, "a2": false, "b1": true, "b2": false} {
			if got := a.stream.nodes[node].GetForeignDrain(); got != want {
				w.Errorf("the server is told that the drain of %s is another's: %t", node, got)
			}
		}
	})
}

func TestTwoInstallsThatShareANodeDoNotFightOverIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("n", labelled("a"), labelled("b")))
		a, b := w.startInstall("kube-system", "a", "n"), w.startInstall("other", "b", "n")
		a.commit(unneeded("n"))
		w.wait(time.Second)
		b.commit(removing("n", empty))
		w.wait(time.Second)
		a.commit(removing("n", empty))
		w.wait(time.Minute)
		w.wantTaints("n", keys.ToBeDeletedTaint)
		if patches := len(a.made("PATCH")) + len(b.made("PATCH")); patches != 2 {
			w.Errorf("the node was written %d times", patches)
		}
	})
}

func TestANodeThatLeavesTheSelectorInMidRemoval(t *testing.T) {
	for name, labels := range map[string]map[string]string{"for the other install": {"b": "true"}, "for neither": {}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				all := []string{"draining", "idle", "doomed"}
				w.put(newNode("draining", labelled("a")), newNode("idle", labelled("a")), newNode("doomed", labelled("a")),
					newPod("web", "draining"))
				a, b := w.startInstall("kube-system", "a", all...), w.startInstall("other", "b", all...)
				a.commit(removing("doomed", empty))
				w.wait(10 * time.Second)
				a.commit(func(l *pb.Ledger) { deletingMachine("doomed")(l); removing("draining")(l); unneeded("idle")(l) })
				w.wait(time.Second)
				for _, node := range all {
					w.relabel(node, labels)
				}
				w.wait(time.Minute)
				w.wantPhase("draining", failed, "--managed-node-selector")
				w.wantEvicted("web", false)
				for _, node := range all[:2] {
					w.wantTaints(node)
					w.wantMark(node, "")
				}
				w.wantTaints("doomed", keys.ToBeDeletedTaint)
				if wrote := b.made("PATCH"); len(wrote) > 0 {
					w.Errorf("the other install wrote %q", wrote)
				}
			})
		})
	}
}

func TestTheTaintsOfAnInstallThatHasGoneAreTakenOverInTime(t *testing.T) {
	inWorld(t, func(w *world) {
		left := []func(*corev1.Node){tainted(keys.ToBeDeletedTaint), marked("gone/plimsoll-ledger")}
		w.put(newNode("ours", append(left, labelled("a"))...), newNode("unselected", left...),
			newNode("ungrouped", append(left, labelled("a"))...))
		a := w.startInstall("kube-system", "a", "ours", "unselected")
		for minute := range 12 {
			if minute == 9 {
				w.wantTaints("ours", keys.ToBeDeletedTaint)
			}
			a.commit(anyChange)
			w.wait(time.Minute)
		}
		w.wantTaints("ours")
		w.wantMark("ours", "")
		w.wantTaints("unselected", keys.ToBeDeletedTaint)
		w.wantTaints("ungrouped", keys.ToBeDeletedTaint)
	})
}

func TestTheMarksOfTheFirstRelease(t *testing.T) {
	inWorld(t, func(w *world) {
		names := []string{"resumed", "stale", "moved", "theirs"}
		for _, name := range names {
			w.put(newNode(name, labelled("a")))
		}
		old := w.startInstall("kube-system", "a", names...)
		old.commit(func(l *pb.Ledger) { removing("resumed", empty)(l); removing("moved", empty)(l) })
		old.kill()
		left := []func(*corev1.Node){tainted(keys.ToBeDeletedTaint), marked("true")}
		w.put(newNode("resumed", append(left, labelled("a"))...), newNode("stale", append(left, labelled("a"))...),
			newNode("moved", left...), newNode("theirs", left...))

		w.start(agent.Config{ManagedNodes: selecting("a")})
		w.wait(time.Minute)
		w.wantPhase("resumed", drained, "")
		w.wantMark("resumed", defaultInstall)
		w.wantTaints("stale")
		w.wantTaints("moved")
		w.wantTaints("theirs", keys.ToBeDeletedTaint)
		w.wantMark("theirs", "true")
	})
}

func TestAnotherAutoscalersDrainOutsideTheSelectorIsForeign(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("inside", labelled("a"), tainted(keys.ToBeDeletedTaint)), newNode("outside", tainted(keys.ToBeDeletedTaint)))
		w.start(agent.Config{ManagedNodes: selecting("a")})
		if nodes := w.stream().nodes; nodes["inside"].GetForeignDrain() || !nodes["outside"].GetForeignDrain() {
			w.Errorf("the server has %v", nodes)
		}
	})
}
