package wire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/testing/stall"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

var scale = NewScale(&pb.PlanRequest{}, &pb.Delta{})

func encode(t testing.TB, count int, pod *pb.Pod) []byte {
	encoded, err := proto.Marshal(&pb.PlanRequest{Cluster: "c", Snapshot: &pb.Delta{Pods: slices.Repeat([]*pb.Pod{pod}, count)}})
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func shapes() map[string]*pb.Pod {
	labels := map[string]string{}
	for i := range 100 {
		labels[fmt.Sprint("key-", i)] = "value"
	}
	return map[string]*pb.Pod{
		"empty":       {},
		"one label":   {Labels: map[string]string{"a": "b"}},
		"many labels": {Labels: labels},
		"long name":   {Name: strings.Repeat("x", 2000)},
		"empty texts": {Claims: make([]string, 100)},
		"empty parts": {Spec: &pb.PodSpec{Constraints: &pb.Constraints{Tolerations: slices.Repeat([]*pb.Toleration{{}}, 100)}}},
	}
}

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestWeightIsNearTheMemoryTaken(t *testing.T) {
	for name, pod := range shapes() {
		const count = 2000
		encoded, request := encode(t, count, pod), &pb.PlanRequest{}
		weight, err := scale.Weigh(t.Context(), encoded, math.MaxInt)
		before := heap()
		if err := errors.Join(err, Decode(t.Context(), encoded, request)); err != nil {
			t.Fatal(err)
		}
		if taken := heap() - before; weight.Total < taken*2/3 || weight.Total > taken*2 {
			t.Errorf("%s: it weighs %d and takes %d", name, weight.Total, taken)
		}
		runtime.KeepAlive(encoded)
		pods := weight.Items[request.GetSnapshot().ProtoReflect().Descriptor().Fields().ByName("pods").Number()]
		if len(pods) != count || weight.Total-pods[0]*count > 1000 {
			t.Errorf("%s: %d pods were weighed, of a total of %d", name, len(pods), weight.Total)
		}
		if _, err := scale.Weigh(t.Context(), encoded, weight.Total-1); !errors.Is(err, ErrTooHeavy) {
			t.Errorf("%s: over the limit, got %v", name, err)
		}
	}
}

func TestReadingStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	encoded := encode(t, 100_000, &pb.Pod{})
	_, err := scale.Weigh(ctx, encoded, math.MaxInt)
	if !errors.Is(err, context.Canceled) || !errors.Is(Decode(ctx, encoded, &pb.PlanRequest{}), context.Canceled) {
		t.Error("it went on")
	}
}

// FuzzDecode holds that these readers agree with protobuf's own. Its input is repeated, to span pieces.
func FuzzDecode(f *testing.F) {
	for _, pod := range shapes() {
		f.Add(encode(f, 1, pod), uint8(200))
		f.Add(encode(f, 100, pod), uint8(2))
	}
	f.Add(encode(f, 2, &pb.Pod{Claims: make([]string, pieceBytes)}), uint8(1))
	f.Add([]byte{0x12, 0x7f}, uint8(1))
	f.Fuzz(func(t *testing.T, part []byte, times uint8) {
		stall.Limit(t)
		encoded := bytes.Repeat(part, min(int(times), 1<<20/(len(part)+1)))
		var got, want pb.PlanRequest
		_, weighErr := scale.Weigh(t.Context(), encoded, math.MaxInt)
		err, wantErr := errors.Join(weighErr, Decode(t.Context(), encoded, &got)), proto.Unmarshal(encoded, &want)
		if (err == nil) != (wantErr == nil) || err == nil && (!proto.Equal(&got, &want) || Text(encoded, 1) != want.GetCluster()) {
			t.Errorf("it differs from proto.Unmarshal; the errors are %v and %v", err, wantErr)
		}
	})
}
