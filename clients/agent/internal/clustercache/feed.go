package clustercache

import (
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	// chunkBytes keeps a message well under the 4 MiB that gRPC and its proxies accept by default.
	chunkBytes = 1 << 20
	// These size a chunk's buffer, so that it seldom has to grow.
	typicalBytes, chunkSlack = 1 << 10, 16 << 10
)

// Feed collects what has changed since a snapshot. Many changes to one object count as one, so a
// slow stream costs no more memory than the cluster itself.
type Feed struct {
	cache   *Cache
	changed pace.Signal
	dirty   map[change]struct{}
}

type change struct {
	source *source
	id     objectName
}

// Batch is the cluster, or the changes to it, at one moment.
type Batch struct {
	removals []*pb.ObjectKey
	objects  []*object
}

// Snapshot returns every object and a Feed of the changes from then on. It ends any earlier Feed.
func (c *Cache) Snapshot() (Batch, *Feed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var batch Batch
	for _, s := range c.sources {
		for _, object := range s.objects {
			batch.objects = append(batch.objects, object)
		}
	}
	c.feed = &Feed{cache: c, changed: pace.NewSignal(), dirty: map[change]struct{}{}}
	return batch, c.feed
}

// Changed is raised when there is something to take.
func (f *Feed) Changed() <-chan struct{} { return f.changed }

// Take returns the changes since the last call.
func (f *Feed) Take() Batch {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	var batch Batch
	for changed := range f.dirty {
		if object := changed.source.objects[changed.id]; object != nil {
			batch.objects = append(batch.objects, object)
		} else {
			key := &pb.ObjectKey{Kind: changed.source.kind, Namespace: changed.id.namespace, Name: changed.id.name}
			batch.removals = append(batch.removals, key)
		}
	}
	f.dirty = map[change]struct{}{}
	return batch
}

// Close stops collecting.
func (f *Feed) Close() {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	if f.cache.feed == f {
		f.cache.feed = nil
	}
}

func (f *Feed) note(s *source, id objectName) {
	f.dirty[change{s, id}] = struct{}{}
	f.changed.Raise()
}

// Objects counts the objects that the batch adds or replaces.
func (b Batch) Objects() int { return len(b.objects) }

// Chunks cuts the batch into deltas that are fit only for sending: their objects are already
// encoded, and ride as unknown fields, which a message's encoding repeats as they are.
func (b Batch) Chunks() iter.Seq[*pb.Delta] {
	return func(yield func(*pb.Delta) bool) {
		removals, objects := b.removals, b.objects
		for len(removals)+len(objects) > 0 {
			delta, size := &pb.Delta{}, 0
			for ; len(removals) > 0 && size < chunkBytes; removals = removals[1:] {
				delta.Removals = append(delta.Removals, removals[0])
				size += proto.Size(removals[0])
			}
			encoded := make([]byte, 0, min(len(objects)*typicalBytes, chunkBytes+chunkSlack))
			for ; len(objects) > 0 && size+len(encoded) < chunkBytes; objects = objects[1:] {
				encoded = objects[0].appendDelta(encoded)
			}
			delta.ProtoReflect().SetUnknown(encoded)
			if !yield(delta) {
				return
			}
		}
	}
}
