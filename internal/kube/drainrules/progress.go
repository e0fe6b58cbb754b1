package drainrules

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// terminationSlack is allowed on top of the longest grace period.
const terminationSlack = time.Minute

// Left is what a drain still finds on its node.
type Left struct {
	// Evictable pods have yet to be evicted, and Leaving ones are terminating.
	Evictable, Leaving []*pb.Pod
}

func (l Left) count() int32 { return int32(len(l.Evictable) + len(l.Leaving)) }

// Progressed reports whether a pod has left since the removal was last amended, and others still
// wait to be evicted. The eviction time then runs anew.
func (l Left) Progressed(removal *pb.Removal) bool {
	return len(l.Evictable) > 0 && l.count() < removal.GetPodsLeft()
}

// Note writes into a removal that its drain has begun or progressed.
func (l Left) Note(removal *pb.Removal, now time.Time) {
	removal.PodsLeft, removal.Progressed = l.count(), timestamppb.New(now)
	removal.EvictingSince = cmp.Or(removal.GetEvictingSince(), timestamppb.New(now))
}

func lastProgress(removal *pb.Removal) time.Time {
	return cmp.Or(removal.GetProgressed(), removal.GetEvictingSince()).AsTime()
}

// OutOfTime reports whether a drain that has begun must evict no more, and names the time that ran out.
func (d Drain) OutOfTime(removal *pb.Removal, left Left) (allowed time.Duration, out bool) {
	began, evictionTime := removal.GetEvictingSince().AsTime(), d.Rules.GetMaxPodEvictionTime().AsDuration()
	// A StatefulSet replaces a pod only once it has gone, so the clock stands while one terminates.
	// Replacements that tolerate the taint and come back must not keep it standing.
	cameBack := slices.ContainsFunc(left.Evictable, func(pod *pb.Pod) bool { return pod.GetCreatedUnix() >= began.Unix() })
	if (len(left.Leaving) == 0 || cameBack) && d.Now.Sub(lastProgress(removal)) > evictionTime {
		return evictionTime, true
	}
	whole := max(d.Rules.GetMaxNodeDrainTime().AsDuration(), evictionTime)
	return whole, d.Now.Sub(began) > whole
}

// Lingering returns a terminating pod that is waited for no longer, or nil, and how long it was.
// Only a pod that something else deleted, with a longer grace period than a drain gives, can linger.
func (d Drain) Lingering(removal *pb.Removal, left Left) (pod *pb.Pod, waited time.Duration) {
	grace := d.Rules.GetMaxGracefulTermination().AsDuration()
	waited = d.Rules.GetMaxPodEvictionTime().AsDuration() + grace + terminationSlack
	at := slices.IndexFunc(left.Leaving, func(pod *pb.Pod) bool {
		return time.Unix(pod.GetDeletedUnix(), 0).Sub(d.Now) > grace+terminationSlack
	})
	if grace == 0 || at < 0 || d.Now.Sub(lastProgress(removal)) <= waited {
		return nil, 0
	}
	return left.Leaving[at], waited
}

// AwaitsRecovery reports whether a drain that has not begun should wait for a budget that allows
// nothing, and not fail. It should, for the eviction time, if the budget only lacks healthy pods.
func (d Drain) AwaitsRecovery(removal *pb.Removal, pdb *pb.Budget) bool {
	wait := d.Rules.GetNodeDeleteDelayAfterTaint().AsDuration() + d.Rules.GetMaxPodEvictionTime().AsDuration()
	return AllowedAtFullHealth(pdb) > 0 && d.Now.Sub(removal.GetStarted().AsTime()).Abs() < wait
}
