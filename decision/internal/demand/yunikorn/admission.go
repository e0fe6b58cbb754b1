// Package yunikorn works out which pending pods YuniKorn's queues would let run, so that nodes are
// bought for no others. YuniKorn's own mark on a pod does not say: it is never withdrawn, and the
// applications of a queue are all marked against the same headroom.
package yunikorn

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/demand"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/contract/reasons"
)

// Admission is one round's account of YuniKorn's queues. Its Requests is a source of demand, and
// its Admit a gate.
type Admission struct {
	// config is nil when no queue is known, and only gangs then count.
	config       *Config
	state        *clusterstate.State
	queues       map[string]*queue
	applications map[applicationKey]*application
	// entries are in the order in which they get their queues' headroom.
	entries []*entry
	asking  map[*index.Pod]bool
	// spare says why a pod is not counted, of a placeholder and its real pod.
	spare    map[*index.Pod]string
	warnings []string
}

// entry is what is admitted or held back as one: a pod, or a gang.
type entry struct {
	demand.Request
	app *application
	// asks are its pods' requests, and unseen those of a gang's members that ask for no node.
	asks, unseen []ask
	priority     int32
	oldest       *index.Pod
	// incomplete says why a gang is not ready to be bought for.
	incomplete string
}

func newEntry(app *application, gang bool) *entry {
	// Waves suit kube-scheduler, and would leave a gang with part of its nodes.
	e := &entry{app: app, Request: demand.Request{Name: "it", Atomic: gang, Queued: true, AtOnce: true}}
	if gang {
		e.Name = strings.TrimSpace(fmt.Sprintf("its gang %.70s", app.id))
	}
	return e
}

func (e *entry) add(pod *index.Pod) {
	if e.oldest == nil || pod.Spec().GetPriority() > e.priority {
		e.priority = pod.Spec().GetPriority()
	}
	e.Pods, e.asks, e.oldest = append(e.Pods, pod), append(e.asks, ask{pod.Spec().GetRequests(), 1}), older(e.oldest, pod)
}

// New returns an empty account of the queues. config may be nil.
func New(config *Config) *Admission { return &Admission{config: config} }

// Requests asks for room for YuniKorn's pending pods: one request for each gang, and one for each
// other pod.
func (l *Admission) Requests(s *clusterstate.State) []*demand.Request {
	asking := demand.Asking(s, scheduled)
	if len(asking) == 0 {
		return nil
	}
	if l.config == nil {
		s.Warn("YuniKorn's queues are not known, so they are treated as unlimited; give --yunikorn-queues, or the agent --yunikorn-namespace")
	}
	l.enrolAll(s, asking)
	// A cluster of many faulty applications must not flood the plan.
	const most = 10
	for _, warning := range l.warnings[:min(len(l.warnings), most)] {
		s.Warn("%s", warning)
	}
	if len(l.warnings) > most {
		s.Warn("there are more warnings about YuniKorn's pods than these %d", most)
	}
	requests := make([]*demand.Request, len(l.entries))
	for i, e := range l.entries {
		requests[i] = &e.Request
	}
	return requests
}

func (l *Admission) enrolAll(s *clusterstate.State, asking []*index.Pod) {
	l.state, l.queues, l.applications = s, map[string]*queue{}, map[applicationKey]*application{}
	l.asking, l.spare = make(map[*index.Pod]bool, len(asking)), map[*index.Pod]string{}
	for _, pod := range asking {
		l.asking[pod] = true
	}
	applications := l.gatherApplications()
	if l.config != nil {
		l.findQueues(l.config, applications)
	}
	for _, app := range applications {
		s.Work.Spend(20 * len(app.replicaGroups))
		before := len(l.entries)
		l.enrol(app)
		if app.untold != nil && len(l.entries) > before {
			l.warn("the queue of pod %s and its application cannot be told, so it is treated as unlimited: %v", app.first.Key(), app.untold)
		}
	}
	slices.SortFunc(l.entries, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), index.OldestFirst(a.oldest, b.oldest))
	})
}

func (l *Admission) single(app *application, pod *index.Pod) {
	if l.asking[pod] {
		e := newEntry(app, false)
		e.add(pod)
		l.entries = append(l.entries, e)
	}
}

func (l *Admission) warn(format string, args ...any) {
	l.warnings = append(l.warnings, fmt.Sprintf(format, args...))
}

// Admit deals out the queues' headroom afresh, to its own requests. As in YuniKorn, one that does
// not fit lets those behind it pass.
func (l *Admission) Admit([]*demand.Request) {
	for _, q := range l.queues {
		for i := range q.accounts {
			q.accounts[i].promised = 0
		}
	}
	var last shortage
	var words string
	for _, e := range l.entries {
		l.state.Work.Spend(2 + len(e.asks))
		if e.Final {
			continue
		}
		switch short, lacking := e.app.queue.lacks(append(slices.Clip(e.asks), e.unseen...)); {
		case lacking && e.Atomic:
			e.Held = reasons.Because(reasons.QueueQuota, short.describe(e.Name))
		case lacking:
			if short != last {
				last, words = short, short.describe(e.Name)
			}
			e.Held = reasons.Because(reasons.QueueQuota, words)
		case e.incomplete != "":
			e.Held = reasons.Because(reasons.GangIncomplete, e.incomplete)
		default:
			e.Held = reasons.Why{}
			e.app.queue.promise(e.asks)
		}
	}
}

// Explain says why an unbound pod of a gang is not counted, if it is not, and in a sentence what its
// queue makes of it alone. Both are empty for a pod of another scheduler.
func (l *Admission) Explain(s *clusterstate.State, pod *index.Pod) (spare, queue string) {
	if !scheduled(pod) {
		return "", ""
	}
	if l.state == nil {
		// No pod asks for a node. YuniKorn does not mark one that is over its quota, which is worth saying.
		l = New(l.config)
		l.enrolAll(s, nil)
	}
	return l.spare[pod], l.describeQueue(pod)
}

func (l *Admission) describeQueue(pod *index.Pod) string {
	app := l.applications[keyOf(pod.Replicas)]
	switch {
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
