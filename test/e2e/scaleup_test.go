//go:build e2e

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/test/rig"
)

var (
	general    = []group{{name: "general"}}
	threeZones = []group{{name: "zone-a", zone: "a"}, {name: "zone-b", zone: "b"}, {name: "zone-c", zone: "c"}}
)

func TestFromZeroAndBack(t *testing.T) {
	s := newScene(t, general, "--boot-delay=2s")
	s.attach(append(quickScaleDown, "--scan-interval=5s")...) // a shorter one would cut the batching window short
	s.passRounds(1)

	began := time.Now()
	s.deploy("web", 200, "1")
	s.await(s.targetAtLeast("general", 50))
	arrival := time.Since(began)
	s.settle(s.running("web", 200), s.nodesReady(50), s.targetsAre(sizes{"general": 50}), s.history.nodesEverAre(50))

	// A handful. On a busy machine the pods trickle in, so they fall into more batches.
	t.Logf("%d resizes in %.1f s", s.calls("Grow"), arrival.Seconds())
	s.must(atMost("resizes", s.calls("Grow"), min(5+int(arrival.Seconds())/2, 30)))
	s.await(s.eventSeen("TriggeredScaleUp"))

	s.scale("web", 0)
	s.settle(s.nodesReady(0), s.targetsAre(nil), s.nothingInFlight, s.history.nodesEverAre(50))
	s.await(s.eventSeen("ScaleDown"), s.counted("cluster_autoscaler_scaled_up_nodes_total", 50),
		s.counted("cluster_autoscaler_scaled_down_nodes_total", 50, "reason=empty"))
}

func (s *scene) counted(metric string, want int, labels ...string) condition {
	return func() error { return exactly(metric, int(s.metrics(s.agent).Sum(metric, labels...)), want) }
}

func TestZoneSpreadAndOnePerHost(t *testing.T) {
	s := newScene(t, threeZones, "--boot-delay=2s")
	s.deploy("spread", 9, "1", overThreeZones)
	s.deploy("lonely", 10, "500m", onePerHost)
	s.await(s.unschedulable("spread", 9), s.unschedulable("lonely", 10))
	s.attach()
	s.settle(s.running("spread", 9), s.running("lonely", 10), s.everyNodeHolds(1), s.history.nodesEverAre(10), s.nothingInFlight)

	// Now the rules also count pods that are running.
	s.scale("spread", 60)
	s.settle(s.running("spread", 60), s.everyNodeHolds(1), s.nothingInFlight)
}

func TestThreeZonesStayBalanced(t *testing.T) {
	s := newScene(t, threeZones, "--boot-delay=1s")
	s.attach("--balance-similar-node-groups")
	s.deploy("web", 36, "1")
	s.settle(s.running("web", 36), s.targetsAre(sizes{"zone-a": 3, "zone-b": 3, "zone-c": 3}))

	// One node at a time must come out even too.
	for _, replicas := range []int{40, 44, 48} {
		s.scale("web", replicas)
		s.await(s.running("web", replicas))
	}
	s.settle(s.targetsAre(sizes{"zone-a": 4, "zone-b": 4, "zone-c": 4}), s.history.nodesEverAre(12))
}

func TestLateGPUsAreBoughtOnce(t *testing.T) {
	// The nodes stand empty for far longer than the unneeded time before their GPUs show.
	s := newScene(t, []group{{name: "general"}, {name: "gpu", gpus: 2, price: 2}}, "--gpu-delay=12s")
	s.deploy("train", 4, "1", withGPU)
	s.await(s.unschedulable("train", 4))
	s.attach(quickScaleDown...)
	s.settle(s.running("train", 4), s.targetsAre(sizes{"gpu": 2}), s.history.nodesEverAre(2))
	s.must(exactly("resizes", s.calls("Grow"), 1))
	s.await(s.counted("cluster_autoscaler_scaled_up_nodes_total", 2, "gpu_resource_name="+gpuResource, "gpu_name=t4"))
}

func TestOutOfStockFallsBack(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]string{"refused": "--out-of-stock=spot", "accepted and never filled": "--out-of-stock-later=spot"} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, []group{{name: "spot", price: 0.05}, {name: "on-demand"}}, fault, "--log-level=debug")
			s.deploy("web", 12, "1")
			s.await(s.unschedulable("web", 12))
			s.attach()
			s.await(s.running("web", 12))

			// A round lists the groups once, and the test has not listed them so far.
			calls := s.providerCalls()
			first := slices.Index(calls, "Grow")
			between := calls[first+1:]
			second := slices.Index(between, "Grow")
			if first < 0 || second < 0 {
				t.Fatalf("the provider's calls were %v, want a Grow for each group", calls)
			}
			rounds := strings.Count(strings.Join(between[:second], " "), "ListGroups")
			s.must(atMost("rounds before the fallback", rounds, 2))

			s.settle(s.targetsAre(sizes{"on-demand": 3}), s.history.nodesEverAre(3))
			s.must(exactly("resizes", s.calls("Grow"), 2))
		})
	}
}

// providerCalls are the methods in the provider's debug log, in order.
func (s *scene) providerCalls() []string {
	var methods []string
	for line := range strings.Lines(s.provider.Log()) {
		var entry struct {
			Method string `json:"grpc.method"`
		}
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Method != "" {
			methods = append(methods, entry.Method)
		}
	}
	return methods
}

func TestMachinesThatNeverRegisterAreDeleted(t *testing.T) {
	// The group has a node from before it broke. With none, its machines might have nodes under
	// other names, and they would be kept.
	groups := []group{{name: "broken", price: 0.05, nodes: 1}, {name: "sound"}}
	s := newScene(t, groups)
	s.deploy("first", 4, "1")
	s.await(s.running("first", 4))
	s.provider.Kill()
	s.startProvider(groups, "--never-register=broken")

	config, err := s.WriteFile("config.yaml", []byte("node-groups: {broken: {max-node-provision-time: 4s}}"))
	s.must(err)
	s.deploy("web", 8, "1")
	s.await(s.unschedulable("web", 8))
	s.attach("--config=" + config)
	s.settle(s.running("web", 8), s.targetsAre(sizes{"broken": 1, "sound": 2}), s.history.nodesEverAre(3))
	s.must(atLeast("deletions", s.calls("DeleteInstances"), 1))
}

func TestPriorityExpanderReadsItsConfigMap(t *testing.T) {
	s := newScene(t, []group{{name: "cheap", price: 0.05}, {name: "reserved"}})
	s.must(s.Apply(t.Context(), []byte(`
apiVersion: v1
kind: ConfigMap
metadata: {name: `+keys.PriorityConfigMap+`, namespace: `+rig.Namespace+`}
data:
  priorities: |
    50: [reserved]
    10: [".*"]
`)))
	s.attach("--expander=priority")
	s.deploy("web", 8, "1")
	s.settle(s.running("web", 8), s.targetsAre(sizes{"reserved": 2}))
}
