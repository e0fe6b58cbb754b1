// Package simcluster is a small Kubernetes cluster in memory: an API server that real client-go
// clients reach with no socket, a scheduler, replica controllers and kubelets.
//
// It keeps the promises that an autoscaler relies on: resource versions and conflicts, UID
// preconditions, watches that lose nothing, graceful deletion, and evictions under disruption
// budgets. It blocks only on channels and timers, so it also runs under testing/synctest.
package simcluster

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Options set how quickly the cluster's own parts work. With the zero value all is instant.
type Options struct {
	// NodeStart runs from a Node's creation until it is Ready.
	NodeStart time.Duration
	// Bind runs from the scheduler's choice of a node until the pod is bound. The choice is not
	// checked again, so a pod can land on a node that was tainted meanwhile.
	Bind time.Duration
	// PodStart runs from binding until the pod is Running and Ready.
	PodStart time.Duration
	// PodStop runs from a graceful deletion until the pod is gone, within its grace period.
	PodStop time.Duration
	// Admit, unless it is nil, says whether a pod may be scheduled beside those that have a node, as a
	// queue's quota does. One that may not is marked Unschedulable.
	Admit func(pod *corev1.Pod, placed []*corev1.Pod) bool
	// Observe sees every change, in order. It runs with the store locked and must not block.
	Observe func(*Store, Change)
}

// Cluster is a simulated cluster. Its API works at once; the rest works during Run.
type Cluster struct {
	options Options
	mu      sync.Mutex
	store   *Store
}

// New returns an empty cluster.
func New(options Options) *Cluster {
	return &Cluster{options: options, store: newStore(options.Observe)}
}

// With calls f with the store locked, so that all it does is one step. f must not block.
func (c *Cluster) With(f func(*Store)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f(c.store)
}

// Client returns a clientset whose changes are attributed to actor. wrap, unless it is nil, goes
// between the client and the API server.
func (c *Cluster) Client(actor string, wrap func(http.RoundTripper) http.RoundTripper) (kubernetes.Interface, error) {
	var transport http.RoundTripper = &apiServer{cluster: c, actor: actor}
	if wrap != nil {
		transport = wrap(transport)
	}
	config := &rest.Config{Host: "http://simcluster.invalid", QPS: -1, UserAgent: actor}
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfigAndClient(config, &http.Client{Transport: transport})
	if err != nil {
		return nil, fmt.Errorf("make a client of the simulated cluster: %w", err)
	}
	return client, nil
}

// Run plays the scheduler, the controllers and the kubelets until ctx ends.
func (c *Cluster) Run(ctx context.Context) {
	plane := &controlPlane{Store: c.store, options: c.options, chosen: map[types.UID]string{}}
	for {
		var alarm <-chan time.Time
		c.With(func(*Store) {
			if next := plane.reconcile(); !next.IsZero() {
				alarm = time.After(time.Until(next))
			}
		})
		select {
		case <-ctx.Done():
			return
		case <-c.store.changed:
		case <-alarm:
		}
	}
}

// controlPlane is all that acts on the store by itself.
type controlPlane struct {
	*Store
	options Options
	// chosen holds the scheduler's choices that are not bound yet.
	chosen map[types.UID]string
	// waits holds the ends of the delays that are running, and lastWaits those of the pass before.
	waits, lastWaits map[wait]time.Time
}

type wait struct {
	object types.UID
	step   string
}

// reconcile takes every step that is due and returns when the next one is, or the zero time.
func (p *controlPlane) reconcile() time.Time {
	p.lastWaits, p.waits = p.waits, map[wait]time.Time{}
	p.runKubelets()
	p.runReplicaSets()
	p.runDaemonSets()
	p.schedule()
	p.updateBudgets()

	var next time.Time
	for _, end := range p.waits {
		if next.IsZero() || end.Before(next) {
			next = end
		}
	}
	return next
}

// elapsed reports whether delay has passed since the first of an unbroken run of passes that asked.
func (p *controlPlane) elapsed(object types.UID, step string, delay time.Duration) bool {
	key, now := wait{object, step}, time.Now()
	end, running := p.lastWaits[key]
	if !running {
		end = now.Add(delay)
	}
	if now.Before(end) {
		p.waits[key] = end
		return false
	}
	return true
}
