package clusterstate

import (
	"fmt"
	"maps"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
)

// maxUpcoming bounds the nodes simulated for one group, whatever target its provider claims.
const maxUpcoming = 100_000

// Model is the cluster as it is expected to be once what is under way has happened: starting and
// ordered nodes are up, nominated pods are placed, and draining nodes are closed.
type Model struct {
	*fit.Sim
	// Templates are by group ID, and nil for a group that has none.
	Templates []*fit.Template
	// Upcoming are the nodes on the way, and Starting those that have registered, by group ID.
	Upcoming, Starting [][]*fit.Node
	// Displaced are the pods of draining nodes that need a new home.
	Displaced []*index.Pod
	// Awaited marks the nodes, by ID, that a pod which is not there yet counts on.
	Awaited map[int]*index.Pod
	// HasExpendable is false when no pod in the cluster is expendable.
	HasExpendable bool

	state *State
}

// AsItStands simulates the cluster with nothing assumed.
func (f *State) AsItStands() *fit.Sim {
	return fit.New(f.Index, func(host *index.Host) fit.View {
		return fit.View{Taints: host.Node.GetTaints(), Allocatable: host.Node.GetAllocatable()}
	}, nil)
}

// Model simulates the cluster as it is expected to be.
func (f *State) Model() *Model {
	daemons := f.daemons()
	m := &Model{
		Sim:       fit.New(f.Index, f.view, daemons),
		Templates: make([]*fit.Template, len(f.Groups)),
		Upcoming:  make([][]*fit.Node, len(f.Groups)), Starting: make([][]*fit.Node, len(f.Groups)),
		Awaited: map[int]*index.Pod{},
		state:   f,
	}
	m.removeExpendable()
	for _, node := range f.Nodes {
		if node.State == Removing {
			m.displace(node)
		}
	}
	for _, g := range f.Groups {
		if g.Template == nil {
			continue
		}
		t := m.Template(g.Name, g.Template, daemons)
		m.Templates[g.ID] = t
		for _, node := range g.Nodes {
			if node.State == Starting {
				m.AwaitDaemons(t, m.Nodes[node.Rank])
				m.Starting[g.ID] = append(m.Starting[g.ID], m.Nodes[node.Rank])
			}
		}
		for n := range min(g.Upcoming, maxUpcoming) {
			m.Upcoming[g.ID] = append(m.Upcoming[g.ID], m.AddNode(t, fmt.Sprintf("%s/pending-%d", g.Name, n)))
		}
	}
	m.placeNominated()
	return m
}

func (f *State) view(host *index.Host) fit.View {
	node := f.Nodes[host.Rank]
	if node.State != Starting || node.Group == nil || node.Group.Template == nil {
		return fit.View{Taints: node.Taints, Allocatable: host.Node.GetAllocatable()}
	}
	return fit.View{
		Taints:      without(node.Taints, f.startupTaint),
		Allocatable: promised(host.Node.GetAllocatable(), node.Group.Template.GetAllocatable()),
		Labels:      promisedLabels(host.Node.GetLabels(), node.Group.Template.GetLabels()),
	}
}

// promisedLabels adds to a node's labels those of its template that it has yet to gain. It returns
// nil if there are none.
func promisedLabels(shown, template map[string]string) map[string]string {
	for key := range template {
		if _, present := shown[key]; !present {
			whole := maps.Clone(template)
			maps.Copy(whole, shown)
			return whole
		}
	}
	return nil
}

// Suits reports whether an empty node of the group could run the pod, other pods aside.
func (m *Model) Suits(pod *index.Pod, g *Group) bool {
	t, needs := m.Templates[g.ID], m.Needs(pod)
	return t != nil && t.Free.Holds(needs.Request) && m.Admits(needs, t)
}

// Expendable reports whether the pod neither asks for a node nor holds room on one.
func (f *State) Expendable(pod *index.Pod) bool { return f.expendable(pod.Replicas.Scheduling) }

func (f *State) expendable(shape *index.SchedulingSpec) bool {
	return shape.Spec.GetPriority() < f.Settings.ExpendablePodsPriorityCutoff
}

// removeExpendable frees the room of the pods that the scheduler would preempt.
func (m *Model) removeExpendable() {
	for _, shape := range m.state.Index.SchedulingSpecs {
		m.HasExpendable = m.HasExpendable || m.state.expendable(shape)
	}
	if !m.HasExpendable {
		return
	}
	for _, node := range m.state.Nodes {
		for _, pod := range node.Pods {
			if m.state.Expendable(pod) {
				m.RemovePod(m.Needs(pod), m.Nodes[node.Rank])
			}
		}
	}
}

// Close takes a node's pods off it and lets no other land there.
func (m *Model) Close(node *Node) { m.Vacate(m.Nodes[node.Rank], m.state.Expendable) }

func (m *Model) displace(node *Node) {
	m.Close(node)
	for _, pod := range node.Pods {
		// A terminating pod's replacement is already pending, and a bare pod will have none.
		if class := pod.Replicas; !class.ComesWithNode() && class.OwnerKind != "" && pod.Deleted == 0 && !m.state.Expendable(pod) {
			m.Displaced = append(m.Displaced, pod)
		}
	}
}

// Nominee returns the node on which the scheduler is making room for a pending pod, or nil.
func (f *State) Nominee(pod *index.Pod) *Node {
	if pod.Nominated == "" || pod.Deleted != 0 {
		return nil
	}
	if node := f.Node(pod.Nominated); node != nil && node.State != Removing {
		return node
	}
	return nil
}

func (m *Model) placeNominated() {
	var nominated []*index.Pod
	for _, pod := range m.state.Index.Unbound.Pods {
		if m.state.Nominee(pod) != nil && !m.state.Expendable(pod) {
			nominated = append(nominated, pod)
		}
	}
	slices.SortFunc(nominated, index.OldestFirst)
	for _, pod := range nominated {
		rank := m.state.Nominee(pod).Rank
		m.AddPod(m.Needs(pod), m.Nodes[rank])
		m.Awaited[rank] = pod
	}
}
