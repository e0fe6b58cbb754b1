package server

import (
	"context"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	"github.com/plimsoll-dev/plimsoll/internal/kube/aside"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// mirror is a stream's copy of its cluster. It takes a snapshot and then deltas, in order and
// with none missing. After an error it must be thrown away.
type mirror struct {
	cluster    *decision.Cluster
	maxObjects int
	// These count the snapshot's chunks, their objects, and those that are of baseline kinds.
	chunks, received, baseline int

	whole    bool
	sequence uint64
}

func newMirror(maxObjects int) *mirror {
	return &mirror{cluster: decision.NewCluster(), maxObjects: maxObjects}
}

func (m *mirror) addChunk(ctx context.Context, chunk *pb.Delta) error {
	if m.whole {
		return malformed("a snapshot chunk came after the snapshot's end")
	}
	m.chunks++
	m.received += deltas.Count(chunk)
	m.baseline += deltas.CountBaseline(chunk)
	if err := m.checkSize(m.received); err != nil {
		return err
	}
	return m.apply(ctx, chunk)
}

func (m *mirror) endSnapshot(end *pb.SnapshotEnd) error {
	if m.whole {
		return malformed("the snapshot ended twice")
	}
	if end.GetObjects() != int64(m.baseline) {
		return malformed("the snapshot's end counts %d objects, and its chunks held %d", end.GetObjects(), m.baseline)
	}
	if end.GetChunks() != 0 && end.GetChunks() != int64(m.chunks) {
		return malformed("the snapshot's end counts %d chunks, and %d came", end.GetChunks(), m.chunks)
	}
	m.whole = true
	return nil
}

func (m *mirror) addDelta(ctx context.Context, numbered *pb.NumberedDelta) error {
	if !m.whole {
		return malformed("a delta came before the snapshot's end")
	}
	m.sequence++
	if numbered.GetSequence() != m.sequence {
		return malformed("delta %d came where %d was due", numbered.GetSequence(), m.sequence)
	}
	if err := m.checkSize(deltas.Count(numbered.GetDelta())); err != nil {
		return err
	}
	return m.apply(ctx, numbered.GetDelta())
}

func (m *mirror) apply(ctx context.Context, delta *pb.Delta) error {
	if delta == nil {
		return nil
	}
	err := m.cluster.ApplyContext(ctx, delta)
	if err != nil && ctx.Err() == nil {
		// A negative amount is refused. Set aside, it does not end every stream of an agent that passes it on.
		aside.ScreenAll(delta)
		err = m.cluster.ApplyContext(ctx, delta)
	}
	if err != nil {
		return malformed("%v", err)
	}
	return m.checkSize(m.cluster.Objects())
}

func (m *mirror) checkSize(objects int) error {
	if objects > m.maxObjects {
		return exhausted("the cluster has more than %d objects, which is the server's --max-cluster-objects", m.maxObjects)
	}
	return nil
}
