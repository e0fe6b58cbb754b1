package clusterstate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// Zone is one of the zones that a group spans.
type Zone struct {
	Name string
	// Labels are those that go with the zone: the standard one, its older spelling, and drivers' own.
	Labels map[string]string
	// Nodes counts the group's nodes there that are not on their way out.
	Nodes int
}

func zoneOf(labels map[string]string) string { return cmp.Or(labels[keys.Zone], labels[keys.BetaZone]) }

// zonal reports whether a label's name says that it names a zone.
func zonal(key string) bool { return strings.Contains(key[strings.LastIndex(key, "/")+1:], "zone") }

// findZones notes the zones of a group that has nodes in several, and takes their labels off its template.
func (g *Group) findZones() {
	zones := map[string]*Zone{}
	for _, node := range g.Nodes {
		name := zoneOf(node.Node.GetLabels())
		if name == "" {
			continue
		}
		if zones[name] == nil {
			zones[name] = &Zone{Name: name, Labels: maps.Clone(node.Node.GetLabels())}
			maps.DeleteFunc(zones[name].Labels, func(key, _ string) bool { return !zonal(key) })
		}
		if node.State != Removing {
			zones[name].Nodes++
		}
	}
	if len(zones) < 2 || g.Template == nil {
		return
	}
	g.Template = proto.CloneOf(g.Template)
	maps.DeleteFunc(g.Template.Labels, func(key, _ string) bool { return zonal(key) })
	for _, name := range slices.Sorted(maps.Keys(zones)) {
		g.Zones = append(g.Zones, *zones[name])
	}
}
