package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// startingTaint stands for the not-ready taint on Karpenter's nodes. They register with no Ready
// condition, so the node controller takes the real one off at once.
var startingTaint = corev1.Taint{Key: "test.plimsoll.dev/starting", Effect: corev1.TaintEffectNoSchedule}

// openWhenReady takes startingTaint off each node, delay after it has registered, until ctx ends.
func openWhenReady(ctx context.Context, client kubernetes.Interface, factory informers.SharedInformerFactory, delay time.Duration) error {
	const writers, retryAfter = 8, 100 * time.Millisecond
	nodes := factory.Core().V1().Nodes()
	lister := nodes.Lister()
	due := workqueue.NewTypedDelayingQueue[string]()
	context.AfterFunc(ctx, due.ShutDown)

	open := func(name string) {
		defer due.Done(name)
		node, err := lister.Get(name)
		if err != nil {
			return
		}
		i := slices.Index(node.Spec.Taints, startingTaint)
		if i < 0 {
			return
		}
		patch := fmt.Appendf(nil, `[{"op":"test","path":"/spec/taints/%d/key","value":%q},{"op":"remove","path":"/spec/taints/%[1]d"}]`, i, startingTaint.Key)
		if _, err := client.CoreV1().Nodes().Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{}); err != nil {
			due.AddAfter(name, retryAfter)
		}
	}
	for range writers {
		go func() {
			for name, ended := due.Get(); !ended; name, ended = due.Get() {
				open(name)
			}
		}()
	}

	// Karpenter adds the taint in an update, which may come after the delay.
	readyAt := map[string]time.Time{}
	note := func(node *corev1.Node) {
		if _, seen := readyAt[node.Name]; !seen {
			readyAt[node.Name] = time.Now().Add(delay)
		}
		if slices.Contains(node.Spec.Taints, startingTaint) {
			due.AddAfter(node.Name, time.Until(readyAt[node.Name]))
		}
	}
	_, err := nodes.Informer().AddEventHandler(onChange(note))
	return err
}

func onChange[T any](note func(T)) cache.ResourceEventHandlerFuncs {
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { note(object.(T)) },
		UpdateFunc: func(_, object any) { note(object.(T)) },
	}
}
