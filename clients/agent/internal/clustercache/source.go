package clustercache

import (
	"context"
	"math"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/internal/kube/kinds"
)

const (
	pageTimeout = time.Minute
	// client-go would wait up to a minute, long after a restarted API server is back.
	firstRetry, longestRetry = 250 * time.Millisecond, 3 * time.Second
)

// source is an informer for one kind: client-go's reflector, with the Cache as its store.
type source struct {
	cache  *Cache
	kind   *kinds.Kind
	client kinds.Client
	name   string
	// only is the name of the one object to watch. Empty for all.
	only string

	objects          map[objectName]*object
	listed, watching bool
	// off is set while the agent does without an optional source, and sends none of its objects.
	off bool
	// worked says that an optional source has been current since its last attempt ended. If it has
	// not, failure is why that one ended.
	worked  bool
	failure error
}

var _ cache.TransformingStore = (*source)(nil)

// current reports whether no change can be missing. The caller holds the lock.
func (s *source) current() bool { return s.listed && s.watching }

// interrupted reports whether the agent has to wait for the source. The caller holds the lock.
func (s *source) interrupted() bool { return !s.current() && !s.off }

func (s *source) runRequired(ctx context.Context) {
	retry := pace.Backoff{First: firstRetry, Max: longestRetry}
	for {
		err := s.listAndWatch(ctx, &retry)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			s.cache.options.Log.Warn("cannot watch "+s.name, zap.Error(err))
		}
		if !pace.Sleep(ctx, retry.Next()) {
			return
		}
	}
}

// listAndWatch keeps the source current until its watch cannot be resumed. If that was for
// long, it resets the backoff.
func (s *source) listAndWatch(ctx context.Context, retry *pace.Backoff) error {
	started := time.Now()
	lister := cache.ToListWatcherWithWatchListSemantics(
		&cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}, s.client.Origin)
	err := cache.NewReflectorWithOptions(lister, s.kind.New(), s, cache.ReflectorOptions{
		Name:    s.name,
		Backoff: &wait.Backoff{Duration: firstRetry, Factor: 2, Cap: longestRetry, Steps: math.MaxInt32},
	}).ListAndWatchWithContext(ctx)
	s.cache.changeState(func() { s.listed, s.watching = false, false })
	if time.Since(started) > time.Minute {
		retry.Reset()
	}
	return err
}

func (s *source) setState(state *bool, value bool) {
	s.cache.changeState(func() {
		*state = value
		if s.current() {
			s.switchOn()
		}
	})
}

func (s *source) fieldSelector() string {
	if s.only == "" {
		return ""
	}
	return fields.OneTermEqualSelector(metav1.ObjectNameField, s.only).String()
}

// list trims page by page, where the reflector's own paging would hold every whole object at once.
// It asks for the newest state: a lagging API server must not show a new leader the past.
func (s *source) list(ctx context.Context, _ metav1.ListOptions) (_ runtime.Object, err error) {
	all := &internalversion.List{}
	all.ResourceVersion, err = kinds.ListAll(ctx, s.listPage, func(whole runtime.Object) {
		all.Items = append(all.Items, s.trim(whole))
	})
	return all, err
}

func (s *source) listPage(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	options.FieldSelector = s.fieldSelector()
	return s.client.List(ctx, options)
}

func (s *source) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.FieldSelector = s.fieldSelector()
	watcher, err := s.client.Watch(ctx, options)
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
func (s *source) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return s.trim(item), nil }
}

func (s *source) Add(whole any) error { return s.Update(whole) }

// Update removes an object that is no longer to be kept, as a new list would.
func (s *source) Update(whole any) error {
	trimmed := s.trim(whole)
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.set(s, nameOf(whole), trimmed)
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
