package yunikorn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/internal/order"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// taskGroup is one part of a gang.
type taskGroup struct {
	// size is its minMember, and each its minResource. Both are unset if it is not declared.
	size int
	each *pb.Resources

	placeholders, waiting []*index.Pod
	// running counts its real pods that are bound.
	running int
}

// declaredGroups reads the task groups from the oldest pod that has them.
func (l *Admission) declaredGroups(app *application) map[string]*taskGroup {
	var declarer *index.Pod
	for _, replicas := range app.replicaGroups {
		if replicas.Annotations[keys.YuniKornTaskGroups] != "" {
			declarer = older(declarer, slices.MinFunc(replicas.Pods, index.OldestFirst))
		}
	}
	if declarer == nil {
		return map[string]*taskGroup{}
	}
	groups, err := parseTaskGroups(declarer.Replicas.Annotations[keys.YuniKornTaskGroups])
	if err != nil {
		if !l.state.Index.IsSetAside(pb.Kind_KIND_POD, declarer.Key()) {
			l.warn("the annotation %s of pod %s is ignored: %v", keys.YuniKornTaskGroups, declarer.Key(), err)
			l.state.SetAside(pb.Kind_KIND_POD, declarer.Key(), "its annotation %s is ignored: %v", keys.YuniKornTaskGroups, err)
		}
		return map[string]*taskGroup{}
	}
	return groups
}

func parseTaskGroups(text string) (map[string]*taskGroup, error) {
	var docs []struct {
		Name        string
		MinMember   int32
		MinResource map[string]json.RawMessage
	}
	if json.Unmarshal([]byte(text), &docs) != nil {
		return nil, fmt.Errorf("%.40q is no JSON list of task groups", text)
	}
	groups := map[string]*taskGroup{}
	for _, doc := range docs {
		if doc.Name == "" || doc.MinMember < 1 {
			return nil, fmt.Errorf("task group %.40q must have a name and a minMember of at least 1", doc.Name)
		}
		amounts := map[string]int64{}
		for _, name := range slices.Sorted(maps.Keys(doc.MinResource)) {
			amount := string(doc.MinResource[name])
			_ = json.Unmarshal(doc.MinResource[name], &amount) // A bare number stays as it is.
			var err error
			if amounts[name], err = parseQuantity(amount, name == "cpu"); err != nil {
				return nil, fmt.Errorf("task group %.40q: %.70s %w", doc.Name, name, err)
			}
		}
		groups[doc.Name] = &taskGroup{size: int(doc.MinMember), each: &pb.Resources{MilliCpu: amounts["cpu"], Memory: amounts[memory], Other: amounts}}
	}
	return groups, nil
}

// enrol charges the application's bound pods to its queue, and lines up the others.
func (l *Admission) enrol(app *application) {
	groups := l.declaredGroups(app)
	for _, replicas := range app.replicaGroups {
		if name := replicas.Annotations[keys.YuniKornTaskGroupName]; groups[name] == nil && isPlaceholder(replicas) {
			groups[name] = new(taskGroup)
		}
	}
	started := false
	for _, replicas := range app.replicaGroups {
		group, placeholder, running := groups[replicas.Annotations[keys.YuniKornTaskGroupName]], isPlaceholder(replicas), 0
		for _, pod := range replicas.Pods {
			switch bound := l.bound(pod); {
			case !bound && pod.Deleted != 0:
			case placeholder:
				group.placeholders = append(group.placeholders, pod)
			case bound:
				running++
			case group != nil:
				group.waiting = append(group.waiting, pod)
			default:
				l.single(app, pod)
			}
		}
		app.queue.run(ask{replicas.Scheduling.Spec.GetRequests(), running})
		started = started || running > 0
		if group != nil {
			group.running += running
		}
	}
	if len(groups) > 0 {
		l.enrolGang(app, groups, started)
	}
}

func (l *Admission) bound(pod *index.Pod) bool { return pod.Bound() || l.state.Nominee(pod) != nil }

// enrolGang lines up, as one entry, the pods that the task groups still need a place for.
func (l *Admission) enrolGang(app *application, groups map[string]*taskGroup, started bool) {
	gang := newEntry(app, true)
	var size, unmarked, missing int
	var reserving bool
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		g := groups[name]
		g.size = cmp.Or(g.size, len(g.placeholders))
		size += g.size
		absent := max(g.size-g.running-len(g.placeholders)-len(g.waiting), 0)
		reserving = reserving || slices.ContainsFunc(g.placeholders, func(pod *index.Pod) bool { return !l.bound(pod) })
		for _, pod := range l.members(app, g) {
			if l.asking[pod] {
				gang.add(pod)
			} else {
				unmarked++
				gang.unseen = append(gang.unseen, ask{pod.Spec().GetRequests(), 1})
			}
		}
		// Once the application runs, a member that is absent has finished.
		if !started {
			missing += absent
			gang.unseen = append(gang.unseen, ask{g.each, absent})
		}
	}
	// With no placeholder pending, YuniKorn is not waiting for any more members.
	if reserving && unmarked+missing > 0 {
		gang.incomplete = fmt.Sprintf("%s is bought whole, and %d of its %d members do not exist or ask for no node yet", gang.Name, unmarked+missing, size)
	}
	if len(gang.Pods) > 0 {
		l.entries = append(l.entries, gang)
	}
}

// members returns one pod for each of the group's places that has no node. A placeholder and the
// real pod that will replace it are one place. Real pods beyond the group's size line up singly.
func (l *Admission) members(app *application, g *taskGroup) (members []*index.Pod) {
	slices.SortFunc(g.placeholders, func(a, b *index.Pod) int {
		return cmp.Or(order.TrueFirst(a.Deleted != 0, b.Deleted != 0), order.TrueFirst(l.bound(a), l.bound(b)), index.OldestFirst(a, b))
	})
	slices.SortFunc(g.waiting, func(a, b *index.Pod) int {
		return cmp.Or(order.TrueFirst(l.asking[a], l.asking[b]), index.OldestFirst(a, b))
	})
	replaced := min(max(len(g.placeholders)+g.running-g.size, 0), g.running, len(g.placeholders))
	for _, pod := range g.placeholders[:replaced] {
		l.spare[pod] = "a real pod has taken its place in the gang"
	}
	placeholders, waiting := g.placeholders[replaced:], g.waiting
	for _, counted := range placeholders {
		if len(waiting) > 0 {
			other, role := waiting[0], "placeholder "
			waiting = waiting[1:]
			if !l.bound(counted) && l.asking[other] && (!l.asking[counted] || exceeds(other, counted)) {
				counted, other, role = other, counted, "pod "
			}
			l.spare[other] = role + counted.Key().String() + " counts for its place in the gang"
		}
		if l.bound(counted) {
			app.queue.run(ask{counted.Spec().GetRequests(), 1})
		} else {
			members = append(members, counted)
		}
	}
	open := min(max(g.size-g.running-len(placeholders), 0), len(waiting))
	for _, pod := range waiting[open:] {
		l.single(app, pod)
	}
	return append(members, waiting[:open]...)
}

// exceeds reports whether a real pod is too large for a placeholder's room.
func exceeds(pod, placeholder *index.Pod) bool {
	needs, room := pod.Spec().GetRequests(), placeholder.Spec().GetRequests()
	for name, amount := range needs.GetOther() {
		if amount > room.GetOther()[name] {
			return true
		}
	}
	return needs.GetMilliCpu() > room.GetMilliCpu() || needs.GetMemory() > room.GetMemory()
}
