package report

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/watchdog"
)

// Need is something without which a leader can complete no round.
type Need string

// The needs, other than a server.
const (
	ForLedger  Need = "ledger"
	ForCluster Need = "cluster"
)

// progress holds the series that say why an agent completes no rounds, and whether another is ready to.
type progress struct {
	stalls  *prometheus.CounterVec
	waiting *prometheus.GaugeVec
	warm    prometheus.Gauge
}

func newProgress(m *Metrics) progress {
	p := progress{
		stalls: collect(m, prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "plimsoll_agent_stalls_total", Help: "Times that a part of this agent made no progress, which fails its liveness probe.",
		}, []string{"part"})),
		waiting: collect(m, prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "plimsoll_agent_waiting", Help: "1 while this agent has the Lease, and cannot claim the ledger or does not have the whole cluster.",
		}, []string{"need"})),
		warm: collect(m, prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "plimsoll_agent_warm_standby", Help: "1 while this agent stands by with the cluster in memory.",
		})),
	}
	for _, part := range watchdog.Parts {
		p.stalls.WithLabelValues(string(part))
	}
	p.waiting.WithLabelValues(string(ForLedger))
	p.waiting.WithLabelValues(string(ForCluster))
	return p
}

// Stalled counts a stall, and ends the agent's roles, which the work that is stuck cannot do.
func (m *Metrics) Stalled(part watchdog.Part) {
	m.progress.stalls.WithLabelValues(string(part)).Inc()
	m.Leading(false)
	m.Connected(false)
	m.Warm(false)
	m.Waiting(ForLedger, false)
	m.Waiting(ForCluster, false)
}

// Waiting says whether the holder of the Lease lacks something.
func (m *Metrics) Waiting(need Need, waiting bool) {
	m.progress.waiting.WithLabelValues(string(need)).Set(flag(waiting))
}

// Warm says whether this agent is the warm standby.
func (m *Metrics) Warm(warm bool) { m.progress.warm.Set(flag(warm)) }
