// Package yunikorn works out which pending pods YuniKorn's queues would let run, so that nodes are
// bought for no others. YuniKorn's own mark on a pod does not say: it is never withdrawn, and the
// applications of a queue are all marked against the same headroom.
package yunikorn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// The reasons for which a pod is held back.
const (
	queueQuota     = "QUEUE_QUOTA"
	gangIncomplete = "GANG_INCOMPLETE"
)

// Admission is one round's pending YuniKorn pods, in the order in which they get their queues' headroom.
type Admission struct {
	state        *clusterstate.State
	queues       map[string]*queue
	applications map[applicationKey]*application
	entries      []*entry
	// others are the pods of other schedulers, which no queue holds back.
	others []*index.Pod
	asking map[*index.Pod]bool
	// spare says why a pod is not counted, of a placeholder and its real pod.
	spare map[*index.Pod]string

	revisions, warnings int
}

// entry is what is admitted or held back as one: a pod, or a gang.
type entry struct {
	app  *application
	gang bool
	pods []*index.Pod
	// asks are its pods' requests, and unseen those of a gang's members that ask for no node.
	asks, unseen []ask
	priority     int32
	oldest       *index.Pod
	// incomplete says why a gang is not ready to be bought for.
	incomplete string

	// reason is set while it is held back, and settled when it is to stay so.
	reason, detail string
	settled        bool
}

func (e *entry) add(pod *index.Pod) {
	if e.oldest == nil || pod.Spec().GetPriority() > e.priority {
		e.priority = pod.Spec().GetPriority()
	}
	e.pods, e.asks, e.oldest = append(e.pods, pod), append(e.asks, ask{pod.Spec().GetRequests(), 1}), older(e.oldest, pod)
}

func (e *entry) name() string {
	switch {
	case !e.gang:
		return "it"
	case e.app.id == "":
		return "its gang"
	}
	return fmt.Sprintf("its gang %.70s", e.app.id)
}

// Concerns reports whether YuniKorn schedules any of the pods.
func Concerns(pods []*index.Pod) bool { return slices.ContainsFunc(pods, scheduled) }

// New lines up the pods that ask for a node. With a nil config no queue is known, and only gangs count.
func New(config *Config, f *clusterstate.State, asking []*index.Pod) *Admission {
	l := &Admission{
		state: f, queues: map[string]*queue{}, applications: map[applicationKey]*application{},
		asking: make(map[*index.Pod]bool, len(asking)), spare: map[*index.Pod]string{},
	}
	for _, pod := range asking {
		if scheduled(pod) {
			l.asking[pod] = true
		} else {
			l.others = append(l.others, pod)
		}
	}
	applications := l.gatherApplications()
	if config != nil {
		l.findQueues(config, applications)
	}
	for _, app := range applications {
		before := len(l.entries)
		if l.enrol(app); app.untold != nil && len(l.entries) > before {
			l.warn("the queue of pod %s and its application cannot be told, so it is treated as unlimited: %v", app.first.Key(), app.untold)
		}
	}
	slices.SortFunc(l.entries, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), index.OldestFirst(a.oldest, b.oldest))
	})
	l.admit()
	return l
}

func (l *Admission) single(app *application, pod *index.Pod) {
	if l.asking[pod] {
		e := &entry{app: app}
		e.add(pod)
		l.entries = append(l.entries, e)
	}
}

// warn keeps a cluster of many faulty applications from flooding the plan.
func (l *Admission) warn(format string, args ...any) {
	const most = 10
	if l.warnings++; l.warnings <= most {
		l.state.Warn(format, args...)
	} else {
		l.state.Warn("there are more warnings about YuniKorn's pods than these %d", most)
	}
}

// admit deals out the headroom afresh. As in YuniKorn, an entry that does not fit lets those
// behind it pass. It reports whether any that was held back is now admitted.
func (l *Admission) admit() (more bool) {
	for _, q := range l.queues {
		for i := range q.accounts {
			q.accounts[i].promised = 0
		}
	}
	var last shortage
	var words string
	for _, e := range l.entries {
		if e.settled {
			continue
		}
		switch short, lacking := e.app.queue.lacks(append(slices.Clip(e.asks), e.unseen...)); {
		case lacking && e.gang:
			e.reason, e.detail = queueQuota, short.describe(e.name())
		case lacking:
			if short != last {
				last, words = short, short.describe(e.name())
			}
			e.reason, e.detail = queueQuota, words
		case e.incomplete != "":
			e.reason, e.detail = gangIncomplete, e.incomplete
		default:
			more = more || e.reason != ""
			e.reason = ""
			e.app.queue.promise(e.asks)
		}
	}
	return more
}

// Admitted returns the pods to find a place for.
func (l *Admission) Admitted() []*index.Pod {
	pods := slices.Clone(l.others)
	for _, e := range l.entries {
		if e.reason == "" {
			pods = append(pods, e.pods...)
		}
	}
	return pods
}

// WithoutGangs returns those of the pods whose place does not hang on that of others.
func (l *Admission) WithoutGangs(pods []*index.Pod) []*index.Pod {
	inGang := map[*index.Pod]bool{}
	for _, e := range l.entries {
		for _, pod := range e.pods {
			if e.gang {
				inGang[pod] = true
			}
		}
	}
	return slices.DeleteFunc(pods, func(pod *index.Pod) bool { return inGang[pod] })
}

// Record adds the pods that are held back to the plan.
func (l *Admission) Record(plan *pb.Plan) {
	for _, e := range l.entries {
		if e.reason == "" {
			continue
		}
		slices.SortFunc(e.pods, index.OldestFirst)
		for _, pod := range e.pods {
			plan.UnhelpedPods = append(plan.UnhelpedPods, &pb.UnhelpedPod{Pod: pod.Key().String(), Reason: e.reason, Detail: e.detail})
		}
	}
}

// Spare says why a gang's pod is not counted, or nothing if it is.
func (l *Admission) Spare(pod *index.Pod) string { return l.spare[pod] }

// Describe says in a sentence what an unbound pod's queue makes of it alone, or nothing if it has none.
func (l *Admission) Describe(pod *index.Pod) string {
	app := l.applications[keyOf(pod.Replicas)]
	switch {
	case !scheduled(pod):
		return ""
	case app.untold != nil:
		return fmt.Sprintf("Its queue cannot be told, so it is treated as unlimited: %v.", app.untold)
	case app.queue == nil:
		return "YuniKorn's queues are not known, so its queue is treated as unlimited."
	}
	if !l.asking[pod] && l.spare[pod] == "" {
		if short, lacking := app.queue.lacks([]ask{{pod.Spec().GetRequests(), 1}}); lacking {
			return fmt.Sprintf("Its queue is %s, and %s.", app.queue.path, short.describe("it"))
		}
	}
	return "Its queue is " + app.queue.path + "."
}
