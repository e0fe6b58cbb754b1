package yunikorn

import (
	"fmt"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
)

// Each revision costs a packing, so later ones withdraw more gangs at a time.
const (
	// gentleRevisions withdraw one kind of gang each, in case the others then fit.
	gentleRevisions = 8
	// After firmRevisions the gangs with no pod placed go too, and no more headroom is handed on.
	firmRevisions = 16
)

// Why gives the reason for which a packing had no place for a pod.
type Why func(*index.Pod) (reason, detail string)

// Revise takes the admitted pods that a packing had no place for, and reports whether to pack
// again, for what Admitted then returns. It withdraws gangs that got only some of their places.
// Failing that, it hands the headroom of pods that cannot run to others that might.
func (l *Admission) Revise(stranded []*index.Pod, why Why) (again bool) {
	stranded = slices.DeleteFunc(stranded, func(pod *index.Pod) bool { return !l.asking[pod] })
	if len(stranded) == 0 {
		return false
	}
	l.revisions++
	isStranded := make(map[*index.Pod]bool, len(stranded))
	for _, pod := range stranded {
		isStranded[pod] = true
	}
	if l.withdrawGangs(isStranded, why) {
		l.admit()
		return true
	}
	return l.revisions <= firmRevisions && l.reassignHeadroom(isStranded, why)
}

func (l *Admission) withdrawGangs(stranded map[*index.Pod]bool, why Why) (withdrawn bool) {
	for at, e := range slices.Backward(l.entries) {
		if !e.gang || e.reason != "" {
			continue
		}
		left := slices.DeleteFunc(slices.Clone(e.pods), func(pod *index.Pod) bool { return !stranded[pod] })
		if len(left) == 0 || len(left) == len(e.pods) && l.revisions <= firmRevisions {
			continue
		}
		reason, detail := why(slices.MinFunc(left, index.OldestFirst))
		// The like gangs behind it would only take its places and be withdrawn in turn.
		for _, other := range l.entries[at:] {
			if other != e && (other.settled || !e.alike(other) || other.reason == "" && !stranded[other.oldest]) {
				continue
			}
			if other.settled = true; other.reason == "" {
				other.reason = reason
				other.detail = fmt.Sprintf("%s is bought whole, and %d of its %d pending members would get no node: %s", other.name(), len(left), len(e.pods), detail)
			}
		}
		if withdrawn = true; l.revisions <= gentleRevisions {
			break
		}
	}
	return withdrawn
}

// alike reports whether another gang needs the same of nodes.
func (e *entry) alike(other *entry) bool {
	return other.gang && slices.EqualFunc(e.pods, other.pods, func(a, b *index.Pod) bool {
		return a.Replicas.Scheduling == b.Replicas.Scheduling && len(a.PVCs)+len(b.PVCs) == 0
	})
}

// reassignHeadroom settles the stranded entries, and those held back that would fare no better, if that
// admits any other.
func (l *Admission) reassignHeadroom(stranded map[*index.Pod]bool, why Why) bool {
	if !slices.ContainsFunc(l.entries, func(e *entry) bool { return e.reason == queueQuota && !e.settled }) {
		return false
	}
	// A pod with claims may be stranded by its own volume, so it says nothing of its class.
	hopeless := map[*index.ReplicaGroup]bool{}
	for pod := range stranded {
		hopeless[pod.Replicas] = hopeless[pod.Replicas] || len(pod.PVCs) == 0
	}
	before := make([]entry, len(l.entries))
	for i, e := range l.entries {
		before[i] = *e
		e.settled = e.settled || stranded[e.oldest] || e.reason == queueQuota && hopeless[e.oldest.Replicas]
	}
	if !l.admit() {
		for i, e := range l.entries {
			*e = before[i]
		}
		l.admit()
		return false
	}
	said := map[*index.ReplicaGroup]*entry{}
	for _, e := range l.entries {
		switch alike := said[e.oldest.Replicas]; {
		case !stranded[e.oldest]:
		case alike != nil && len(e.oldest.PVCs) == 0:
			e.reason, e.detail = alike.reason, alike.detail
		default:
			if e.reason, e.detail = why(e.oldest); len(e.oldest.PVCs) == 0 {
				said[e.oldest.Replicas] = e
			}
		}
	}
	return true
}
