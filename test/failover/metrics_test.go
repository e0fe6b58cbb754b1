package failover

import (
	"github.com/prometheus/client_golang/prometheus"
)

// agentMetrics keeps an agent's series after it has ended.
type agentMetrics struct{ *prometheus.Registry }

func (agentMetrics) Unregister(prometheus.Collector) bool { return true }

// read returns a metric's values by their only label.
func (m agentMetrics) read(name string) map[string]float64 {
	values := map[string]float64{}
	for _, family := range must(m.Gather()) {
		if family.GetName() != name {
			continue
		}
		for _, series := range family.GetMetric() {
			var key string
			for _, label := range series.GetLabel() {
				key = label.GetValue()
			}
			values[key] = series.GetGauge().GetValue() + series.GetCounter().GetValue()
		}
	}
	return values
}

func (m agentMetrics) leading() bool { return m.read("plimsoll_agent_leader")[""] == 1 }

// countLifts takes the agent's word for why it has lifted its holds.
func (w *world) countLifts(m agentMetrics) {
	lifts := m.read("plimsoll_agent_lifted_holds_total")
	for reason, e := range map[string]event{"bound": liftedBound, "deadline": liftedAtDeadline, "refused": liftedRefused, "leftover": liftedLeftover} {
		for range int(lifts[reason]) {
			w.saw(e)
		}
	}
}
