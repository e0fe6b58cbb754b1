package main

import (
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// podWatch follows what the scheduler does with the workload's pods.
type podWatch struct {
	machines []*corev1.Node

	mu sync.Mutex
	// pods has those that the scheduler has tried, or that came with a node.
	pods map[string]placement
	// held has every hold that a node was ever seen with.
	held      map[nodeHold]bool
	lastBound time.Time
}

type nodeHold struct{ node, value string }

type placement struct {
	// nodeHold is where the pod is bound, and the last hold that it tolerates. Either may be empty.
	nodeHold
	// unfit is for a pending pod that no machine could take.
	unfit bool
}

type tally struct {
	tried, bound, unfit, nodesUsed int
	// steered pods tolerate a hold, and those that landed asPlanned are on the node that had it.
	steered, asPlanned int
	lastBound          time.Time
}

func watchPods(factory informers.SharedInformerFactory, machines []*corev1.Node) (*podWatch, error) {
	w := &podWatch{machines: machines, pods: map[string]placement{}, held: map[nodeHold]bool{}}
	handler := onChange(w.notePod)
	handler.DeleteFunc = w.forget
	_, podErr := factory.Core().V1().Pods().Informer().AddEventHandler(handler)
	_, nodeErr := factory.Core().V1().Nodes().Informer().AddEventHandler(onChange(w.noteNode))
	return w, errors.Join(podErr, nodeErr)
}

func (w *podWatch) noteNode(node *corev1.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, taint := range node.Spec.Taints {
		if taint.Key == keys.HoldTaint {
			w.held[nodeHold{node.Name, taint.Value}] = true
		}
	}
}

func (w *podWatch) notePod(pod *corev1.Pod) {
	refused := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
	if pod.Spec.NodeName == "" && !refused {
		return
	}
	now := placement{nodeHold: nodeHold{node: pod.Spec.NodeName}}
	for _, t := range pod.Spec.Tolerations {
		if t.Key == keys.HoldTaint && t.Value != "" {
			now.value = t.Value
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	key := cache.MetaObjectToName(pod).String()
	before, known := w.pods[key]
	if now.node == "" {
		now.unfit = before.unfit || !known && !fitsSome(pod, w.machines)
	}
	if now.node != before.node {
		w.lastBound = time.Now()
	}
	w.pods[key] = now
}

// forget drops an evicted pod, whose replacement counts instead.
func (w *podWatch) forget(pod any) {
	key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(pod) // every pod has a name
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.pods, key)
}

func (w *podWatch) tally() tally {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := tally{tried: len(w.pods), lastBound: w.lastBound}
	used := map[string]bool{}
	for _, p := range w.pods {
		if p.node != "" {
			t.bound++
			used[p.node] = true
		}
		if p.unfit {
			t.unfit++
		}
		if p.value != "" {
			t.steered++
		}
		if p.value != "" && w.held[p.nodeHold] {
			t.asPlanned++
		}
	}
	t.nodesUsed = len(used)
	return t
}
