package failover

import (
	"fmt"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
)

// variety is what a seed has beyond plain growth and shrinking.
type variety int

const (
	plain variety = iota
	// waves begins with a burst of two sizes of pod, which needs over twenty nodes of the batch group.
	waves
	// replacement begins with the web pods on dear nodes.
	replacement
	// policy puts the batch group under the utilisation policy.
	policy
	// quota puts the batch pods in a YuniKorn queue.
	quota
)

// varietyOf gives any twelve seeds in a row some of each. Only one has waves, which cost the most to run.
func varietyOf(seed uint64) variety {
	cycle := []variety{plain, replacement, policy, plain, quota, waves, plain, replacement, policy, plain, quota, plain}
	return cycle[seed%uint64(len(cycle))]
}

const (
	// The policy grows its group above growAbove percent, and taints below taintBelow.
	growAbove, taintBelow = 70, 40
	// quotaCPUs is the most that the batch queue may use.
	quotaCPUs = 2 * podsPerNode
	// burstNodes is how much further the limits are with waves.
	burstNodes = 30
)

var policyFile = fmt.Sprintf(`node_groups:
- name: batch
  label_key: %s
  label_value: batch
  cloud_provider_group_name: batch
  scale_up_threshold_percent: %d
  taint_upper_capacity_threshold_percent: %d
  taint_lower_capacity_threshold_percent: 10
  slow_node_removal_rate: 2
  fast_node_removal_rate: 4
  scale_up_cool_down_period: 10s
  soft_delete_grace_period: 15s
  hard_delete_grace_period: 45s
`, poolLabel, growAbove, taintBelow)

var queuesFile = fmt.Sprintf(`partitions:
- name: default
  placementrules: [{name: fixed, value: root.batch}]
  queues:
  - name: root
    queues: [{name: batch, resources: {max: {vcore: %d}}}]
`, quotaCPUs)

func (v variety) configure(s *settings.Settings) {
	switch v {
	case plain:
	case waves:
		s.MaxNodesTotal += burstNodes
		s.MaxScaleDownParallelism += 10
	case replacement:
		s.ReplaceNodes = true
	case policy:
		s.EscalatorConfig = policyFile
	case quota:
		s.YuniKornQueues = queuesFile
	}
}

// has reports whether the seed has the policy or the quota, and the pool is the one under it.
func (w *world) has(v variety, pool string) bool { return w.variety == v && pool == "batch" }
