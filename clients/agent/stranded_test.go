package agent_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

func TestADryRunTellsOfTheDrainsThatItInterrupted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newPod("web", "a"), newNode("peers", tainted(keys.ToBeDeletedTaint)),
			newNode("theirs", tainted(keys.ToBeDeletedTaint), marked("other/plimsoll-ledger")))
		live := w.start(agent.Config{})
		w.commit(removing("a"))
		w.wait(time.Second)
		live.kill()

		dry := w.start(agent.Config{DryRun: true})
		w.put(newNode("unrelated"))
		w.wait(time.Minute)
		told := dry.logs.FilterMessageSnippet("a dry run cannot lift").All()
		if len(told) != 1 || fmt.Sprint(told[0].ContextMap()["nodes"]) != "[a]" || dry.metric("plimsoll_agent_stranded_nodes") != 1 {
			w.Errorf("it logged %v, and counts %v nodes", told, dry.metric("plimsoll_agent_stranded_nodes"))
		}
		if all := dry.made(""); len(all) != len(dry.made("GET ")) {
			w.Errorf("the dry run made the requests %q", all)
		}
		w.put(newNode("a"))
		w.wait(5 * time.Second)
		if got := dry.metric("plimsoll_agent_stranded_nodes"); got != 0 {
			w.Errorf("it counts %v nodes once they are untainted", got)
		}
	})
}

func TestALeaderThatCannotReadItsLedgerUndoesWhatIsSafeAndTellsOfTheRest(t *testing.T) {
	for name, data := range map[string]string{"newer": "plimsoll-ledger 2\nanything", "damaged": "plimsoll-ledger 1\nanything"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(newNode("busy"), newPod("web", "busy"), newNode("doomed"), newPod("logs", "doomed", daemon),
					newNode("theirs", tainted(keys.ToBeDeletedTaint), marked("other/plimsoll-ledger")))
				p := w.start(agent.Config{})
				w.commit(removing("doomed", empty))
				w.wait(10 * time.Second)
				w.commit(deletingMachine("doomed"))
				w.commit(removing("busy"))
				w.put(newPod("bypassed-the-taint", "doomed"))
				w.wait(time.Second)
				w.wantTaints("busy", keys.ToBeDeletedTaint)
				configMap := w.ledgerMap()
				configMap.BinaryData[ledger.Key] = []byte(data)
				w.put(configMap)
				w.wait(time.Minute)

				w.wantTaints("busy")
				w.wantEvicted("web", false)
				w.wantTaints("doomed", keys.ToBeDeletedTaint)
				w.wantTaints("theirs", keys.ToBeDeletedTaint)
				if err := p.stop(); err == nil || !strings.Contains(err.Error(), `the nodes ["doomed"] keep the taint`) {
					w.Errorf("the agent ended with %v", err)
				}
				for _, want := range []string{
					"Node/busy ClusterAutoscalerCleanup", "Node/doomed ScaleDownStranded", "plimsoll-status LedgerUnreadable",
				} {
					if len(containing(w.events(), want)) != 1 {
						w.Errorf("the events are %q, want one with %q", w.events(), want)
					}
				}
				status := get[*corev1.ConfigMap](w, ledger.DefaultNamespace, ledger.DefaultStatusName).Data["status"]
				if !strings.Contains(status, "Unhealthy") || !strings.Contains(status, "doomed") {
					w.Errorf("the status is %s", status)
				}

				// The runbook's way out.
				w.remove(w.ledgerMap())
				w.start(agent.Config{})
				w.wait(5 * time.Second)
				w.wantTaints("doomed")
			})
		})
	}
}
