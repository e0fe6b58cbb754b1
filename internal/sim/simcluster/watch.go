package simcluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// bookmarkLead is how long before the end of a watch its last bookmark comes.
const bookmarkLead = 2 * time.Second

// watcher is the body of a watch's response. Its queue has no bound, so a slow reader loses
// nothing and holds up no writer.
type watcher struct {
	cluster *Cluster
	request *request
	done    <-chan struct{}
	cancel  context.CancelFunc
	// timeout and queue are guarded by the cluster's lock; frames belongs to the reader.
	timeout *time.Timer
	queue   []watch.Event
	queued  chan struct{}
	frames  bytes.Buffer
}

func (c *Cluster) watch(ctx context.Context, r *request) (*watcher, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.store
	w := &watcher{cluster: c, request: r, queued: make(chan struct{}, 1)}
	from, err := strconv.Atoi(cmp.Or(r.query.Get("resourceVersion"), "0"))
	missed := s.revision - from
	switch {
	case err != nil || missed < 0:
		return nil, apierrors.NewBadRequest("no such resourceVersion: " + r.query.Get("resourceVersion"))
	case r.query.Get("sendInitialEvents") == "true":
		w.offerAll(s)
		end := r.kind.empty()
		end.SetResourceVersion(strconv.Itoa(s.revision))
		end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		w.push(watch.Bookmark, end)
	case from == 0:
		w.offerAll(s)
	case missed > len(s.history):
		return nil, apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d", from))
	default:
		for _, change := range s.history[len(s.history)-missed:] {
			w.offer(change)
		}
	}
	ctx, w.cancel = context.WithCancel(ctx)
	w.done = ctx.Done()
	s.watchers[w] = true
	if seconds, err := strconv.Atoi(r.query.Get("timeoutSeconds")); err == nil {
		w.timeout = time.AfterFunc(time.Duration(seconds)*time.Second-bookmarkLead, w.expire)
	}
	return w, nil
}

// expire ends a watch that has a timeout, with a bookmark first if it takes them.
func (w *watcher) expire() {
	w.cluster.With(func(s *Store) {
		if w.request.query.Get("allowWatchBookmarks") == "true" {
			bookmark := w.request.kind.empty()
			bookmark.SetResourceVersion(strconv.Itoa(s.revision))
			w.push(watch.Bookmark, bookmark)
		}
		w.timeout = time.AfterFunc(bookmarkLead, w.cancel)
	})
}

func (w *watcher) offerAll(s *Store) {
	for _, object := range s.all(w.request.kind.pointer) {
		w.offer(Change{New: object})
	}
}

// offer queues the change as this watch sees it: to enter or leave its selection is to be added
// or deleted.
func (w *watcher) offer(change Change) {
	if reflect.TypeOf(cmp.Or(change.New, change.Old)) != w.request.kind.pointer {
		return
	}
	switch was, is := w.request.selects(change.Old), w.request.selects(change.New); {
	case was && is:
		w.push(watch.Modified, change.New)
	case is:
		w.push(watch.Added, change.New)
	case was:
		last := clone(change.Old)
		last.SetResourceVersion(strconv.Itoa(change.revision))
		w.push(watch.Deleted, last)
	}
}

func (w *watcher) push(what watch.EventType, object Object) {
	w.queue = append(w.queue, watch.Event{Type: what, Object: object})
	signal(w.queued)
}

// Read yields the events as protobuf messages, each after its length.
func (w *watcher) Read(p []byte) (int, error) {
	for w.frames.Len() == 0 {
		select {
		case <-w.done:
			return 0, io.EOF
		case <-w.queued:
		}
		var events []watch.Event
		w.cluster.With(func(*Store) { events, w.queue = w.queue, nil })
		for _, event := range events {
			if err := w.frame(event); err != nil {
				return 0, err
			}
		}
	}
	return copy(p, w.frames.Next(len(p))), nil
}

func (w *watcher) frame(event watch.Event) error {
	object, err := encode(event.Object)
	if err != nil {
		return err
	}
	frame, err := (&metav1.WatchEvent{Type: string(event.Type), Object: runtime.RawExtension{Raw: object}}).Marshal()
	if err != nil {
		return fmt.Errorf("encode a watch event: %w", err)
	}
	w.frames.Write(binary.BigEndian.AppendUint32(w.frames.AvailableBuffer(), uint32(len(frame))))
	w.frames.Write(frame)
	return nil
}

// Close ends the watch.
func (w *watcher) Close() error {
	w.cancel()
	w.cluster.With(func(s *Store) {
		if delete(s.watchers, w); w.timeout != nil {
			w.timeout.Stop()
		}
	})
	return nil
}
