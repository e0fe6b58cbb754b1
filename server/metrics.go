package server

import (
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	proposalCommitted = "committed"
	proposalRejected  = "rejected"
	proposalTooLarge  = "too_large"

	abortedByDeadline = "deadline"
	abortedByMemory   = "memory"
	abortedByPanic    = "panic"
)

// metrics are the server's series. Every label's values come from the configuration or from a
// fixed set, never from a client.
type metrics struct {
	streams, objects, heldBack, lastRound   *prometheus.GaugeVec
	streamsEnded, proposals, calls, aborted *prometheus.CounterVec
	decisionTime, roundTime, callTime       *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) (*metrics, error) {
	const prefix = "plimsoll_server_"
	var all []prometheus.Collector
	gauge := func(name, help string) *prometheus.GaugeVec {
		v := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, []string{"cluster"})
		all = append(all, v)
		return v
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		v := prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
		all = append(all, v)
		return v
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		buckets := []float64{.001, .003, .01, .03, .1, .3, 1, 3, 10, 30}
		v := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, labels)
		all = append(all, v)
		return v
	}
	m := &metrics{
		streams:   gauge("streams", "Agents connected to this replica."),
		objects:   gauge("cluster_objects", "Objects in the cluster at its last round."),
		heldBack:  gauge("groups_held_back", "Groups whose provider failed or answered nonsense in the last round."),
		lastRound: gauge("last_round_timestamp_seconds", "Unix time at which the last round ended."),
		streamsEnded: counter("streams_ended_total",
			"Streams that ended, by status code. The cluster is empty for one that ended before its cluster was known.", "cluster", "code"),
		proposals: counter("proposals_total",
			"Proposed ledgers, by whether the agent committed or rejected them, or they were too_large to send.", "cluster", "outcome"),
		calls: counter("provider_calls_total",
			"Listings and calls, by status code; Refused for a deletion that was refused for an instance.", "cluster", "provider", "method", "code"),
		aborted: counter("decisions_aborted_total",
			"Rounds and Plan calls that the server ended, by reason: deadline, memory or panic.", "cluster", "reason"),
		decisionTime: histogram("decision_duration_seconds", "Time that a round spent deciding, with its waits for the processor.", "cluster"),
		roundTime:    histogram("round_duration_seconds", "Time of a whole round: listing, deciding and sending.", "cluster"),
		callTime:     histogram("provider_call_duration_seconds", "Time spent waiting for a listing or a call.", "cluster", "provider", "method"),
	}
	if registry == nil {
		return m, nil
	}
	for _, collector := range all {
		if err := registry.Register(collector); err != nil {
			return nil, fmt.Errorf("register the server's metrics: %w", err)
		}
	}
	return m, nil
}

// declare exposes a cluster's series before its agent comes, so that its absence can be seen.
func (m *metrics) declare(t *tenant) {
	m.streams.WithLabelValues(t.name)
	m.streamsEnded.WithLabelValues(t.name, codes.OK.String())
	m.aborted.WithLabelValues(t.name, abortedByDeadline)
	m.aborted.WithLabelValues(t.name, abortedByMemory)
	m.aborted.WithLabelValues(t.name, abortedByPanic)
	m.proposals.WithLabelValues(t.name, proposalCommitted)
	m.proposals.WithLabelValues(t.name, proposalRejected)
	m.proposals.WithLabelValues(t.name, proposalTooLarge)
}

// forget drops the readings of a cluster that this replica no longer serves.
func (m *metrics) forget(cluster string) {
	for _, gauge := range []*prometheus.GaugeVec{m.objects, m.heldBack, m.lastRound} {
		gauge.DeleteLabelValues(cluster)
	}
}

func (m *metrics) streamEnded(cluster string, err error) {
	m.streamsEnded.WithLabelValues(cluster, status.Code(err).String()).Inc()
}

// countHeldBack goes by the plan, since the decision holds groups back too.
func countHeldBack(plan *pb.Plan) (count int) {
	for _, group := range plan.GetStatus().GetGroups() {
		if group.GetUnavailable() != "" {
			count++
		}
	}
	return count
}

func (m *metrics) observeRound(cluster string, heldBack, objects int, deciding, whole time.Duration) {
	m.heldBack.WithLabelValues(cluster).Set(float64(heldBack))
	m.objects.WithLabelValues(cluster).Set(float64(objects))
	m.lastRound.WithLabelValues(cluster).SetToCurrentTime()
	m.decisionTime.WithLabelValues(cluster).Observe(deciding.Seconds())
	m.roundTime.WithLabelValues(cluster).Observe(whole.Seconds())
}

func (m *metrics) observeProposal(cluster string, accepted bool) {
	outcome := proposalRejected
	if accepted {
		outcome = proposalCommitted
	}
	m.proposals.WithLabelValues(cluster, outcome).Inc()
}

func (m *metrics) observeCall(cluster, provider, method, code string, took time.Duration) {
	m.calls.WithLabelValues(cluster, provider, method, code).Inc()
	m.callTime.WithLabelValues(cluster, provider, method).Observe(took.Seconds())
}
