package clustercache

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// fewObjects come in one page, so listing them again is the cheapest proof.
	fewObjects = 500
	// An API server sends a bookmark two seconds before a watch ends, and otherwise once a minute.
	probeSeconds = 3
	// proofTimeout is how long a watch has to catch up before its kind is listed again.
	proofTimeout = 5 * time.Second
)

// Refresh makes the Cache stale until it is shown to have every change made before this call, as
// one that was listed now would. An open watch shows no such thing, as it may lag by any time.
// The caller must run prove, which returns when that is done or ctx ends.
func (c *Cache) Refresh() (prove func(context.Context)) {
	c.changeState(func() {
		for _, s := range c.sources {
			s.unproven = true
		}
	})
	return func(ctx context.Context) {
		var proofs sync.WaitGroup
		for _, s := range c.sources {
			proofs.Go(func() { s.prove(ctx) })
		}
		proofs.Wait()
	}
}

func (s *source) prove(ctx context.Context) {
	var (
		version string
		objects int
	)
	if !s.cache.await(ctx, func() bool {
		version, objects = s.version, len(s.objects)
		return s.listed
	}) {
		return
	}
	fresh := objects > fewObjects && s.catchUp(ctx, version)
	if objects > fewObjects && !fresh && ctx.Err() == nil {
		s.cache.options.Log.Info("cannot show that the watch is up to date, so listing again", zap.String("kind", s.name))
	}
	s.cache.changeState(func() {
		// If it is not listed any more, its next list begins after this.
		if !fresh && s.listed {
			s.listed = false
			s.endAttempt(errListAgain)
		}
		if s.unproven = false; s.current() {
			s.switchOn()
		}
	})
}

// catchUp reports whether the source, which was at the version from, has reached the present.
func (s *source) catchUp(ctx context.Context, from string) bool {
	ctx, cancel := context.WithTimeout(ctx, proofTimeout)
	defer cancel()
	// A list that names no version is a consistent read.
	page, err := s.listPage(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return false
	}
	now := page.(metav1.ListInterface).GetResourceVersion()
	if !atLeast(now, from) { // etcd was restored, or the versions are not numbers.
		return false
	}
	needed, known := s.lastChange(ctx, from, now)
	if !known {
		return false
	}
	defer s.cache.changeState(func() { s.awaited = "" })
	return s.cache.await(ctx, func() bool {
		s.awaited = needed
		return atLeast(s.version, needed)
	})
}

// lastChange returns the version of the kind's last change after from and up to now, or from if
// there was none. Versions count the changes to all kinds, so a quiet kind's watch would not reach
// now itself until its next bookmark.
func (s *source) lastChange(ctx context.Context, from, now string) (last string, known bool) {
	if from == now {
		return from, true
	}
	probe, err := s.client.Watch(ctx, metav1.ListOptions{
		ResourceVersion: from, FieldSelector: s.fieldSelector(), AllowWatchBookmarks: true, TimeoutSeconds: new(int64(probeSeconds)),
	})
	if err != nil {
		return "", false
	}
	defer probe.Stop()
	for last = from; ; {
		select {
		case <-ctx.Done():
			return "", false
		case event := <-probe.ResultChan():
			object, err := meta.Accessor(event.Object)
			if err != nil { // The watch has failed or ended.
				return "", false
			}
			version := object.GetResourceVersion()
			if event.Type != watch.Bookmark && atLeast(now, version) {
				last = version
			}
			if atLeast(version, now) {
				return last, true
			}
		}
	}
}

// atLeast reports false for versions that cannot be compared.
func atLeast(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order >= 0
}
