package clustercache

import (
	"context"
	"path"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/watchdog"
	"github.com/plimsoll-dev/plimsoll/internal/kube/kinds"
)

// attempt is the reflector's view of a source, for one list and the watches that follow it.
type attempt struct {
	*source
	ctx context.Context
	// silence ends the attempt, unless the API server is heard from.
	silence *time.Timer
}

var (
	_ cache.TransformingStore      = (*attempt)(nil)
	_ cache.ResourceVersionUpdater = (*attempt)(nil)
)

// list trims page by page, where the reflector's own paging would hold every whole object at once.
// It asks for the newest state: a lagging API server must not show a new leader the past.
func (s *attempt) list(ctx context.Context, _ metav1.ListOptions) (_ runtime.Object, err error) {
	all := &internalversion.List{}
	all.ResourceVersion, err = kinds.ListAll(ctx, s.listPage, func(whole runtime.Object) {
		all.Items = append(all.Items, s.trim(whole))
	})
	return all, err
}

func (s *attempt) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.FieldSelector = s.fieldSelector()
	watcher, err := s.client.Watch(ctx, options)
	s.silence.Reset(silenceLimit)
	s.setState(&s.watching, err == nil)
	return watcher, err
}

// trim returns nil for an object that is not to be kept, and the present object if nothing in it
// has changed, so that listing again does not double the memory.
func (s *attempt) trim(item any) *object {
	if trimmed, ok := item.(*object); ok {
		return trimmed
	}
	id := nameOf(item)
	if s.only != "" && id.name != s.only {
		return nil
	}
	s.silence.Reset(silenceLimit)
	_, done := watchdog.Watch(s.ctx, watchdog.Cache, "reading the "+s.kind.Name+" "+path.Join(id.namespace, id.name))
	defer done()
	trimmed, err := s.encode(id, item.(runtime.Object))
	if err != nil {
		s.cache.options.Log.Error("leaving out one of the "+s.name,
			zap.String("namespace", id.namespace), zap.String("name", id.name), zap.Error(err))
		return nil
	}
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	if present := s.objects[id]; present.equal(trimmed) {
		return present
	}
	return trimmed
}

func nameOf(whole any) objectName {
	object := whole.(metav1.Object)
	return objectName{object.GetNamespace(), object.GetName()}
}

// Transformer trims the objects of a streamed list as they arrive.
func (s *attempt) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return s.trim(item), nil }
}

func (s *attempt) Add(whole any) error { return s.Update(whole) }

// Update removes an object that is no longer to be kept, as a new list would.
func (s *attempt) Update(whole any) error {
	trimmed := s.trim(whole)
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.set(s.source, nameOf(whole), trimmed)
	return nil
}

func (s *attempt) Delete(whole any) error {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.set(s.source, nameOf(whole), nil)
	return nil
}

func (s *attempt) Replace(items []any, version string) error {
	listed := make(map[objectName]*object, len(items))
	for _, item := range items {
		if trimmed := s.trim(item); trimmed != nil {
			listed[trimmed.id] = trimmed
		}
	}
	s.cache.mu.Lock()
	for id := range s.objects {
		if listed[id] == nil {
			s.cache.set(s.source, id, nil)
		}
	}
	for id, trimmed := range listed {
		s.cache.set(s.source, id, trimmed)
	}
	s.version = version
	s.cache.mu.Unlock()
	s.setState(&s.listed, true)
	return nil
}

func (s *attempt) Resync() error { return nil }

// UpdateResourceVersion is called once a change or a bookmark has been taken in.
func (s *attempt) UpdateResourceVersion(version string) {
	s.silence.Reset(silenceLimit)
	s.cache.mu.Lock()
	s.version = version
	awaited := s.awaited != "" && atLeast(version, s.awaited)
	s.cache.mu.Unlock()
	if awaited {
		s.cache.changeState(func() {})
	}
}
