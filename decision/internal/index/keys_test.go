package index_test

import (
	"testing"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Ledgers hold these hashes, so a new field must leave them as they are for the pods that lack it.
func TestASchedulingSpecKeepsItsHash(t *testing.T) {
	hash := func(spec *pb.PodSpec) uint64 {
		return index.New().Virtual(&pb.Pod{Spec: spec}, 1)[0].Replicas.Scheduling.Hash
	}
	for want, constraints := range map[uint64]*pb.Constraints{
		0x3e86360f9cfd1660: nil,
		0x75b85f5fec56f76d: {NodeSelector: map[string]string{"a": "b"}},
	} {
		spec := &pb.PodSpec{Requests: &pb.Resources{MilliCpu: 500}, Constraints: constraints}
		if got := hash(spec); got != want {
			t.Errorf("%v: got %#x, want %#x", spec, got, want)
		}
		spec.NeverPreempts = true
		if hash(spec) == want {
			t.Errorf("%v: the preemption policy makes no difference", spec)
		}
	}
}
