package report

import (
	"github.com/prometheus/client_golang/prometheus"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Lift is why a hold's taint was lifted.
type Lift string

// The causes.
const (
	// LiftedBound is the ordinary end: no pod of its purchase is left waiting.
	LiftedBound    Lift = "bound"
	LiftedDeadline Lift = "deadline"
	// LiftedRefused means that one of its pods could not be patched.
	LiftedRefused Lift = "refused"
	// LiftedLeftover is for a taint that the ledger has no hold for, or that its node may not have.
	LiftedLeftover Lift = "leftover"
)

// Patch is what became of giving a pod a toleration.
type Patch string

// The results. A failure is tried again, unless the pod has been bound or has gone. A refusal is not.
const (
	PatchMade    Patch = "made"
	PatchFailed  Patch = "failed"
	PatchRefused Patch = "refused"
)

// steeringCounters count what the agent itself does.
type steeringCounters struct{ lifts, patches *prometheus.CounterVec }

func newSteeringCounters(counter func(name, help string, labels ...string) *prometheus.CounterVec) steeringCounters {
	c := steeringCounters{
		lifts:   counter("plimsoll_agent_lifted_holds_total", "Holds that were lifted from nodes, by cause.", "reason"),
		patches: counter("plimsoll_agent_pod_patches_total", "Tolerations that were given to pods, by result.", "result"),
	}
	for _, why := range []Lift{LiftedBound, LiftedDeadline, LiftedRefused, LiftedLeftover} {
		c.lifts.WithLabelValues(string(why))
	}
	for _, result := range []Patch{PatchMade, PatchFailed, PatchRefused} {
		c.patches.WithLabelValues(string(result))
	}
	return c
}

// Lifted counts a hold whose taint has gone.
func (m *Metrics) Lifted(why Lift) { m.steering.lifts.WithLabelValues(string(why)).Inc() }

// PodPatch counts a patch.
func (m *Metrics) PodPatch(result Patch) { m.steering.patches.WithLabelValues(string(result)).Inc() }

// steeringGauges have no series while steering is off. The totals are the ledger's, so they outlast a failover.
func steeringGauges() []statusGauge {
	series := func(kind prometheus.ValueType, name, help string, read func(*pb.SteeringStatus, emit), labels ...string) statusGauge {
		gauge := labelled("plimsoll_"+name, help, func(s *pb.Status, emit emit) {
			if s.GetSteering() != nil {
				read(s.GetSteering(), emit)
			}
		}, labels...)
		gauge.kind = kind
		return gauge
	}
	return []statusGauge{
		series(prometheus.CounterValue, "steered_pods_total", "Pods for which a node was to be held, by where they landed.",
			func(s *pb.SteeringStatus, emit emit) {
				emit(float64(s.GetPodsAsPlanned()), "as_planned")
				emit(float64(s.GetPlannedPods()-s.GetPodsAsPlanned()), "elsewhere")
			}, "landed"),
		series(prometheus.GaugeValue, "held_nodes", "Nodes that are held for their pods.",
			func(s *pb.SteeringStatus, emit emit) { emit(float64(s.GetHeldNodes())) }),
		series(prometheus.GaugeValue, "steering_failing", "1 while steering keeps failing, and large purchases are made in waves.",
			func(s *pb.SteeringStatus, emit emit) { emit(flag(s.GetFailure() != "")) }),
	}
}
