package demand

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
)

// OverQuota returns the requests that wait for their queues' headroom, and may yet get it in this round.
func (l *List) OverQuota() []*Request {
	return slices.DeleteFunc(slices.Clone(l.Requests), func(r *Request) bool { return r.Held.Code != reasons.QueueQuota || r.Final })
}

// ReassignHeadroom takes the queues' headroom from the requests that a packing had no place for, and
// from those held back that would fare no better. If that admits no other request it changes
// nothing, and reports false. why says why a pod had no place.
func (l *List) ReassignHeadroom(unplaceable map[*index.Pod]bool, why func(*index.Pod) reasons.Why) bool {
	overQuota := func(r *Request) bool { return r.Held.Code == reasons.QueueQuota }
	if len(l.OverQuota()) == 0 {
		return false
	}
	queued := slices.DeleteFunc(slices.Clone(l.Requests), func(r *Request) bool { return !r.Queued })
	// A pod with PVCs may be kept out by its own volume, so it says nothing of its replicas.
	hopeless := map[*index.ReplicaGroup]bool{}
	for pod := range unplaceable {
		hopeless[pod.Replicas] = hopeless[pod.Replicas] || len(pod.PVCs) == 0 && !pod.Bound()
	}
	before := make([]Request, len(queued))
	for i, r := range queued {
		before[i] = *r
		r.Final = r.Final || unplaceable[r.Oldest()] || overQuota(r) && hopeless[r.Oldest().Replicas]
	}
	if !l.Admit() {
		for i, r := range queued {
			*r = before[i]
		}
		l.Admit()
		return false
	}
	said := map[*index.ReplicaGroup]reasons.Why{}
	for _, r := range queued {
		switch pod := r.Oldest(); {
		case !unplaceable[pod]:
		case len(pod.PVCs) > 0:
			r.Held = why(pod)
		default:
			if !said[pod.Replicas].Given() {
				said[pod.Replicas] = why(pod)
			}
			r.Held = said[pod.Replicas]
		}
	}
	return true
}
