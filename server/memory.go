package server

import (
	"context"
	"errors"
	"hash/maphash"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	"github.com/plimsoll-dev/plimsoll/server/internal/wire"
)

var (
	syncScale = wire.NewScale(&pb.SyncRequest{}, &pb.Delta{})
	planScale = wire.NewScale(&pb.PlanRequest{}, &pb.Delta{})
)

// hold makes the visit's part of its cluster's memory so many bytes, if the limits allow.
func (v *visit) hold(bytes int) error {
	t := v.tenant.Load()
	if bytes > t.maxBytes {
		return t.tooHeavy()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held+bytes-v.held > maxCopies*t.maxBytes {
		return exhausted("the cluster's streams and plans together would take more than %d MiB, which is %d times the server's --max-cluster-mib",
			maxCopies*t.maxBytes>>20, maxCopies)
	}
	t.held, v.held = t.held+bytes-v.held, bytes
	return nil
}

func (t *tenant) tooHeavy() error {
	return exhausted("the cluster would take more than %d MiB, which is the server's --max-cluster-mib", t.maxBytes>>20)
}

// decode adds a message to what the visit holds, and only then decodes it.
func (v *visit) decode(ctx context.Context, scale wire.Scale, encoded []byte, into proto.Message) (wire.Weight, error) {
	t := v.tenant.Load()
	weight, err := scale.Weigh(ctx, encoded, t.maxBytes-v.held)
	if errors.Is(err, wire.ErrTooHeavy) {
		return weight, t.tooHeavy()
	}
	if err == nil {
		if err := v.hold(v.held + weight.Total); err != nil {
			return weight, err
		}
		err = wire.Decode(ctx, encoded, into)
	}
	if err != nil {
		return weight, malformed("a message cannot be decoded: %v", err)
	}
	return weight, nil
}

// holdings follow what a stream's objects weigh, as they come, change and go. Each counts in full,
// though the index keeps only once what replicas share.
type holdings struct {
	total int
	// weights are by a hash of the object's key, which takes less room than the key. The seed is secret.
	weights map[uint64]int
	seed    maphash.Seed
}

type objectKey struct {
	kind            pb.Kind
	namespace, name string
}

func newHoldings() *holdings { return &holdings{weights: map[uint64]int{}, seed: maphash.MakeSeed()} }

func (h *holdings) set(key objectKey, weight int) {
	hash := maphash.Comparable(h.seed, key)
	h.total += weight - h.weights[hash]
	if weight == 0 {
		delete(h.weights, hash)
	} else {
		h.weights[hash] = weight
	}
}

// follow takes in a message that has the weight.
func (h *holdings) follow(ctx context.Context, request *pb.SyncRequest, weight wire.Weight) error {
	delta := request.GetSnapshotChunk()
	switch {
	case request.GetCommitted() != nil:
		h.set(objectKey{}, weight.Total) // No object has this key.
		return nil
	case request.GetDelta() != nil:
		delta = request.GetDelta().GetDelta()
	}
	for _, key := range delta.GetRemovals() {
		h.set(objectKey{key.GetKind(), key.GetNamespace(), key.GetName()}, 0)
	}
	for _, kind := range deltas.Kinds {
		objects, weights := kind.In(delta), weight.Items[kind.Field.Number()]
		if len(objects) != len(weights) {
			return malformed("a message carries more than one thing")
		}
		for i, object := range objects {
			if pod, ok := object.(*pb.Pod); ok && pod.GetPhase() == pb.PodPhase_POD_PHASE_FINISHED {
				weights[i] = 0
			}
			h.set(objectKey{kind.ID, deltas.NamespaceOf(object), object.GetName()}, weights[i])
			if i%1024 == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	return nil
}
