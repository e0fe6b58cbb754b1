package steerer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/clustercache"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/report"
	"github.com/plimsoll-dev/plimsoll/internal/kube/holdclient"
)

const (
	// watchLag is how long the cache is given to show that a pod which refused its patch was bound or gone.
	watchLag = 500 * time.Millisecond
	// patchPatience is how long it is given to show a toleration. A webhook may have dropped it.
	patchPatience = 10 * time.Second
)

// patch is a toleration that the cache does not show yet.
type patch struct {
	hold uint64
	// answered is zero while it is in flight.
	answered time.Time
	err      error
}

// watchedPod is a pending pod that has a place.
type watchedPod struct {
	pod       *clustercache.Pending
	hold, set uint64
	node      string
}

// steering is a pod that needs a hold's toleration.
type steering struct {
	pod  *clustercache.Pending
	hold *held
}

// followPods learns what has become of the pods that had places, and of their patches.
func (s *Steerer) followPods(pending []*clustercache.Pending, now time.Time) {
	patches := map[string]*patch{}
	for _, pod := range pending {
		delete(s.watched, pod.UID)
		if p := s.patches[pod.UID]; p != nil && p.hold != pod.Hold && s.stands(p, pod, now) {
			patches[pod.UID] = p
		}
	}
	for _, w := range s.watched {
		bound := s.Cache.Pod(w.pod.Namespace, w.pod.Name)
		if state := s.holds[w.hold]; state != nil && bound.GetUid() == w.pod.UID && bound.GetNodeName() != "" {
			s.lastBinding[w.set] = now
			if bound.GetNodeName() == w.node {
				state.landed = append(state.landed, w.pod.Classes)
			}
		}
	}
	s.patches, s.watched = patches, map[string]watchedPod{}
}

// stands reports whether the pod may still turn out to have the patch. One that is refused ends its hold.
func (s *Steerer) stands(p *patch, pod *clustercache.Pending, now time.Time) bool {
	refused := apierrors.IsForbidden(p.err) || apierrors.IsInvalid(p.err) || apierrors.IsBadRequest(p.err) || apierrors.IsNotFound(p.err)
	switch waited := now.Sub(p.answered); {
	case p.answered.IsZero(), p.err == nil && waited < patchPatience, refused && waited < watchLag:
		return true
	case p.err != nil && !refused:
		return waited < retryGap
	}
	if state := s.holds[p.hold]; state != nil {
		state.over = true
	}
	s.Metrics.PodPatch(report.PatchRefused)
	s.complain.Do(func() {
		s.Log.Warn("a pod did not take its toleration, so its node is not held", zap.String("pod", pod.Namespace+"/"+pod.Name), zap.Error(p.err))
	})
	return false
}

// match gives pods the holds' places, and returns those that need a patch for it, the most urgent first.
func (s *Steerer) match(sets []*set, pending []*clustercache.Pending) (wanted []steering) {
	holds, byID := openHolds(sets), map[uint64]*held{}
	for _, h := range holds {
		byID[h.id] = h
	}
	placed := map[*clustercache.Pending]bool{}
	place := func(pod *clustercache.Pending, h *held) {
		placed[pod], s.watched[pod.UID] = true, watchedPod{pod, h.id, h.set.GetId(), h.GetNode()}
		h.await(pod.Priority)
	}
	narrow, broad := pool{}, pool{}
	slices.SortFunc(pending, oldestFirst)
	for _, pod := range pending {
		p, id := s.patches[pod.UID], pod.Hold
		if p != nil {
			id = p.hold
		}
		if h := byID[id]; h != nil && h.take(pod.Classes) {
			place(pod, h)
		} else if pod.Steerable && p == nil {
			narrow[pod.Narrow], broad[pod.Broad] = append(narrow[pod.Narrow], pod), append(broad[pod.Broad], pod)
		}
	}
	for _, free := range []pool{narrow, broad} {
		for _, h := range holds {
			for _, recorded := range h.GetPlaces() {
				for class := recorded.GetClass(); h.left[class] > 0 && len(free[class]) > 0; free[class] = free[class][1:] {
					if pod := free[class][0]; !placed[pod] {
						h.left[class]--
						place(pod, h)
						wanted = append(wanted, steering{pod, h})
					}
				}
			}
		}
	}
	for _, pod := range pending {
		if !placed[pod] {
			noteUnplaced(sets, pod)
		}
	}
	return wanted
}

// pool has the pods that have no place by their class, oldest first.
type pool map[uint64][]*clustercache.Pending

func oldestFirst(a, b *clustercache.Pending) int {
	if a.Created != b.Created {
		return cmp.Compare(a.Created, b.Created)
	}
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// openHolds returns those that take pods, with their places counted. Those that have a node come first.
func openHolds(sets []*set) []*held {
	var registered, others []*held
	for _, one := range sets {
		for _, h := range one.holds {
			if h.over {
				continue
			}
			h.left = make(map[uint64]int, len(h.GetPlaces()))
			for _, place := range h.GetPlaces() {
				h.left[place.GetClass()] = int(place.GetCount())
			}
			for _, pod := range h.landed {
				h.take(pod)
			}
			if h.node != nil {
				registered = append(registered, h)
			} else {
				others = append(others, h)
			}
		}
	}
	return append(registered, others...)
}

// noteUnplaced passes over a pod from before the purchase, which the server has weighed.
func noteUnplaced(sets []*set, pod *clustercache.Pending) {
	for _, one := range sets {
		one.outranked = one.outranked || pod.Priority > one.lowest && pod.Created >= one.GetTime().GetSeconds()
	}
}

func (s *Steerer) patchPods(ctx context.Context, wanted []steering, now time.Time) {
	for _, one := range wanted[:min(len(wanted), podWriters-s.podWrites)] {
		p, wait := &patch{hold: one.hold.id}, s.podRate.ReserveN(now, 1).DelayFrom(now)
		s.patches[one.pod.UID] = p
		s.write(ctx, &s.podWrites, func(ctx context.Context) error {
			pace.Sleep(ctx, wait)
			ctx, cancel := context.WithTimeout(ctx, pace.CallTimeout)
			defer cancel()
			return holdclient.Steer(ctx, s.Client, one.pod.Pod, p.hold)
		}, func(err error) {
			p.answered, p.err = time.Now(), err
			if err == nil {
				s.Metrics.PodPatch(report.PatchMade)
			} else {
				s.Metrics.PodPatch(report.PatchFailed)
			}
		})
	}
}
