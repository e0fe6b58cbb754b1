package failover

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// podKind is a set of pods that the auditor counts.
type podKind struct {
	pool  string
	bulky bool
	// bound counts only those that have a node.
	bound bool
}

type podCount struct {
	kind  podKind
	count int
}

// countPod adds a pod, which may be nil, to the counts or, with -1, takes it away.
func (a *auditor) countPod(pod *corev1.Pod, sign int) {
	if pod == nil {
		return
	}
	kinds := []podKind{{pool: poolOf(pod), bulky: cpusOf(pod) == bulkyCPUs}}
	if pod.Spec.NodeName != "" {
		kinds = append(kinds, podKind{pool: poolOf(pod), bound: true})
	}
	for _, kind := range kinds {
		a.lastAt[podCount{kind, a.pods[kind]}] = time.Now()
		a.pods[kind] += sign
	}
}

// mostLately is the most such pods that there have been within the auditor's staleness.
func (a *auditor) mostLately(kind podKind) int {
	pods := a.pods[kind]
	for key, at := range a.lastAt {
		if key.kind == kind && time.Since(at) <= a.staleness() {
			pods = max(pods, key.count)
		}
	}
	return pods
}

// mostNeeded counts the machines for the most pods that the pool has lately had, and those that
// were of no use.
func (a *auditor) mostNeeded(pool string) int {
	spoiled := 0
	for key, until := range a.spoiled {
		if key.pool == pool && time.Since(until) <= a.staleness() {
			spoiled++
		}
	}
	small, bulky := a.mostLately(podKind{pool: pool}), a.mostLately(podKind{pool: pool, bulky: true})
	switch w := a.world; {
	case bulky > 0:
		// At worst the scheduler pairs the small pods, and a pair leaves no room for a bulky one.
		return spoiled + bulky + divideUp(small, podsPerNode-bulkyCPUs+1)
	case w.has(policy, pool):
		return spoiled + divideUp(100*small, growAbove*podsPerNode)
	case w.has(quota, pool):
		// This scheduler knows no queues, and fills any room that there is.
		small = min(small, max(quotaCPUs, a.mostLately(podKind{pool: pool, bound: true})))
	}
	return spoiled + divideUp(small, podsPerNode)
}

func divideUp(n, by int) int { return (n + by - 1) / by }
