package world

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/internal/sim/cloud"
)

// Span has a group span zones, whatever its template says, and deals the machines that it has out over them.
func (w *World) Span(g *Group, zones ...string) {
	g.zones = zones
	for i, m := range g.machines {
		m.whole.Labels[corev1.LabelTopologyZone] = zones[i%len(zones)]
		if m.node != nil {
			m.node.Labels[corev1.LabelTopologyZone] = zones[i%len(zones)]
			w.touch(m.node.Node)
		}
	}
}

// NextZone is where the cloud will launch the next machine of a group that spans zones: the first of
// those with the fewest. It is empty for any other group.
func (g *Group) NextZone() string {
	if len(g.zones) == 0 {
		return ""
	}
	machines := map[string]int{}
	for _, m := range g.machines {
		if !cloud.Deleting(m.Instance) {
			machines[m.whole.Labels[corev1.LabelTopologyZone]]++
		}
	}
	return slices.MinFunc(g.zones, func(a, b string) int { return machines[a] - machines[b] })
}
