package clustercache

import (
	"context"
	"fmt"
	"math"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	pageSize    = 500
	pageTimeout = time.Minute
	// client-go would wait up to a minute, long after a restarted API server is back.
	firstRetry, longestRetry = 250 * time.Millisecond, 3 * time.Second
)

// source is an informer for one kind: client-go's reflector, with the Cache as its store.
type source struct {
	cache   *Cache
	name    string
	kind    pb.Kind
	example runtime.Object
	// only is the name of the one object to watch. Empty for all.
	only      string
	listPage  func(context.Context, metav1.ListOptions) (runtime.Object, error)
	openWatch func(context.Context, metav1.ListOptions) (watch.Interface, error)

	objects          map[objectName]*object
	listed, watching bool
}

var _ cache.TransformingStore = (*source)(nil)

func (s *source) run(ctx context.Context) {
	lister := cache.ToListWatcherWithWatchListSemantics(
		&cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}, s.cache.options.Client)
	retry := pace.Backoff{First: firstRetry, Max: longestRetry}
	for {
		started := time.Now()
		err := cache.NewReflectorWithOptions(lister, s.example, s, cache.ReflectorOptions{
			Name:    s.name,
			Backoff: &wait.Backoff{Duration: firstRetry, Factor: 2, Cap: longestRetry, Steps: math.MaxInt32},
		}).ListAndWatchWithContext(ctx)
		s.setState(&s.listed, false)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			s.cache.options.Log.Warn("cannot watch "+s.name, zap.Error(err))
		}
		if time.Since(started) > time.Minute {
			retry.Reset()
		}
		if !pace.Sleep(ctx, retry.Next()) {
			return
		}
	}
}

func (s *source) setState(state *bool, value bool) {
	s.cache.mu.Lock()
	*state = value
	s.cache.mu.Unlock()
	s.cache.progress.Raise()
}

func (s *source) fieldSelector() string {
	if s.only == "" {
		return ""
	}
	return fields.OneTermEqualSelector(metav1.ObjectNameField, s.only).String()
}

// list trims page by page, where the reflector's own paging would hold every whole object at once.
// It asks for the newest state: a lagging API server must not show a new leader the past.
func (s *source) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	all := &internalversion.List{}
	options := metav1.ListOptions{Limit: pageSize, FieldSelector: s.fieldSelector()}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, pageTimeout)
		page, err := s.listPage(pageCtx, options)
		cancel()
		if err != nil {
			return nil, err
		}
		err = meta.EachListItem(page, func(whole runtime.Object) error {
			all.Items = append(all.Items, s.trim(whole))
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("reading a page: %w", err)
		}
		pageMeta := page.(metav1.ListInterface)
		all.ResourceVersion = pageMeta.GetResourceVersion()
		if options.Continue = pageMeta.GetContinue(); options.Continue == "" {
			return all, nil
		}
	}
}

func (s *source) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.FieldSelector = s.fieldSelector()
	watcher, err := s.openWatch(ctx, options)
	s.setState(&s.watching, err == nil)
	return watcher, err
}

// trim returns nil for an object that is not to be kept, and the present object if nothing in it
// has changed, so that listing again does not double the memory.
func (s *source) trim(item any) *object {
	if trimmed, ok := item.(*object); ok {
		return trimmed
	}
	id := nameOf(item)
	if s.only != "" && id.name != s.only {
		return nil
	}
	trimmed, err := s.cache.encode(id, item.(runtime.Object))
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
func (s *source) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return s.trim(item), nil }
}

func (s *source) Add(whole any) error { return s.Update(whole) }

func (s *source) Update(whole any) error {
	if trimmed := s.trim(whole); trimmed != nil {
		s.cache.mu.Lock()
		defer s.cache.mu.Unlock()
		s.cache.set(s, trimmed.id, trimmed)
	}
	return nil
}

func (s *source) Delete(whole any) error {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.set(s, nameOf(whole), nil)
	return nil
}

func (s *source) Replace(items []any, _ string) error {
	listed := make(map[objectName]*object, len(items))
	for _, item := range items {
		if trimmed := s.trim(item); trimmed != nil {
			listed[trimmed.id] = trimmed
		}
	}
	s.cache.mu.Lock()
	for id := range s.objects {
		if listed[id] == nil {
			s.cache.set(s, id, nil)
		}
	}
	for id, trimmed := range listed {
		s.cache.set(s, id, trimmed)
	}
	s.cache.mu.Unlock()
	s.setState(&s.listed, true)
	return nil
}

func (s *source) Resync() error { return nil }
