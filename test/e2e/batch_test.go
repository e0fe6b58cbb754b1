//go:build e2e

package e2e

import (
	"testing"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

const escalatorFile = `node_groups:
- name: batch
  label_key: plimsoll.dev/node-group
  label_value: batch
  cloud_provider_group_name: batch
  min_nodes: 1
  max_nodes: 10
  scale_up_threshold_percent: 70
  taint_upper_capacity_threshold_percent: 40
  taint_lower_capacity_threshold_percent: 10
  slow_node_removal_rate: 3
  fast_node_removal_rate: 3
  soft_delete_grace_period: 2s
  hard_delete_grace_period: 1h
  scale_up_cool_down_period: 2s
`

func TestUtilisationPolicyTaintsUntaintsAndRemoves(t *testing.T) {
	s := newScene(t, []group{{name: "batch", nodes: 4}})
	policy, err := s.WriteFile("escalator.yaml", []byte(escalatorFile))
	s.must(err)
	s.deploy("job", 4, "500m", inGroup("batch"), onePerHost)
	s.await(s.running("job", 4))

	// Two CPUs are 12.5% of four nodes and 50% of one. The jobs keep their nodes.
	s.attach("--escalator-config="+policy, "--node-delete-delay-after-taint=1s")
	s.settle(s.tainted(keys.EscalatorTaint, 3), s.nodesReady(4), s.running("job", 4))

	// Five CPUs need two nodes to stay under 70%, and a tainted one comes before a new one.
	s.deploy("burst", 3, "1", inGroup("batch"))
	s.settle(s.tainted(keys.EscalatorTaint, 2), s.running("burst", 3), s.targetsAre(sizes{"batch": 4}))
	s.must(exactly("pods evicted", len(s.history.disposedPods()), 0))

	// The tainted nodes go once their jobs end. Three CPUs would be 75% of one node, so two stay.
	s.scale("job", 0)
	s.settle(s.nodesReady(2), s.targetsAre(sizes{"batch": 2}), s.tainted(keys.EscalatorTaint, 0), s.noTaintLeft, s.running("burst", 3))
	s.check(s.history.nodesEverAre(4))
}
