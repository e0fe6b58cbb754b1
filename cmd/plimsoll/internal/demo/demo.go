// Package demo shows the real agent, server and kwok provider scaling a simulated cluster.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
)

const (
	bootDelay    = 2 * time.Second
	unneededTime = 2 * time.Second
	lookInterval = 300 * time.Millisecond
	// actLimit is far more than an act needs, even on a busy machine.
	actLimit = 2 * time.Minute
)

// act is a change of the workload, and the state of the cluster that answers it.
type act struct {
	title string
	begin func(*simcluster.Store)
	done  func(before, now view) bool
}

func acts() []act {
	const web, cache, training, quietWeb = 40, 4, 4, 10
	return []act{{
		title: fmt.Sprintf("A burst: %d web pods (1 CPU), %d caches (2 CPUs, 28 GiB) and %d training pods (1 GPU).", web, cache, training),
		begin: func(s *simcluster.Store) {
			s.Put(simcluster.ReplicaSet("web", web, requests("1", "1Gi")))
			s.Put(simcluster.ReplicaSet("cache", cache, requests("2", "28Gi")))
			const gpu = "nvidia.com/gpu"
			needs := requests("4", "16Gi")
			needs[gpu] = resource.MustParse("1")
			set := simcluster.ReplicaSet("training", training, needs)
			set.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: gpu, Operator: corev1.TolerationOpExists}}
			s.Put(set)
		},
		done: func(_, now view) bool { return now.running == web+cache+training },
	}, {
		title: fmt.Sprintf("The rush is over: %d web pods stay, scattered over the nodes.", quietWeb),
		begin: func(s *simcluster.Store) {
			s.Scale("web", quietWeb)
			s.Scale("cache", 0)
			s.Scale("training", 0)
		},
		done: func(before, now view) bool {
			return now.running == quietWeb && now.pending == 0 && now.nodes <= before.nodes/3 && now.idle
		},
	}, {
		title: "The last pods end.",
		begin: func(s *simcluster.Store) { s.Scale("web", 0) },
		done:  func(_, now view) bool { return now.nodes == 0 && now.idle },
	}}
}

func requests(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

// Run plays the demo in real time and writes what happens to out.
func Run(ctx context.Context, out io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error {
		s, err := startStage(ctx, parts, out)
		if err == nil {
			err = s.play(ctx)
		}
		if err == nil {
			stop()
		}
		return err
	})
	if err := parts.Wait(); err != nil {
		return fmt.Errorf("demo: %w", err)
	}
	return nil
}

func (s *stage) play(ctx context.Context) error {
	fmt.Fprintf(s.out, "Plimsoll's agent, server and kwok provider are talking gRPC on loopback, with a simulated cluster.\n"+
		"Here a node boots in %v and goes after %v unneeded; the default is 10m. The node groups are:\n\n", bootDelay, unneededTime)
	s.narrator.describeGroups()
	for _, a := range acts() {
		if err := s.playAct(ctx, a); err != nil {
			return err
		}
	}
	s.narrator.sumUp()
	return nil
}

func (s *stage) playAct(ctx context.Context, a act) error {
	ctx, cancel := context.WithTimeoutCause(ctx, actLimit, errors.New("the cluster did not get there in time"))
	defer cancel()
	before, err := s.look(ctx)
	if err != nil {
		return err
	}
	s.narrator.announce(a.title)
	s.cluster.With(a.begin)
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(lookInterval):
		}
		now, err := s.look(ctx)
		if err != nil {
			return err
		}
		s.narrator.tell(now)
		if a.done(before, now) {
			return nil
		}
	}
}
