package clusterstate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

var zoneFact = Fact{LabelFact, keys.Zone}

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
func zonal(key string) bool {
	name := labelName(key)
	return name == "zone" || name == "zone-id" || strings.HasSuffix(name, "-zone") || strings.HasSuffix(name, ".zone")
}

// zoneUse sums up a group's nodes in one zone.
type zoneUse struct {
	staying int
	newest  int64
}

// findZones returns the zones in which the group has nodes or has had them. If there are several it
// sets Zones, and takes their labels off the template.
func (s *State) findZones(g *Group) []*pb.ZoneRecord {
	uses := map[string]zoneUse{}
	for _, node := range g.Nodes {
		if name := node.Platform.Zone; name != "" && !g.outdated(node, zoneFact) {
			use := uses[name]
			if node.State != Removing {
				use.staying, use.newest = use.staying+1, max(use.newest, node.Node.GetCreatedUnix())
			}
			uses[name] = use
		}
	}
	records := map[string]*pb.ZoneRecord{}
	for name := range uses {
		records[name] = &pb.ZoneRecord{Name: name}
	}
	for _, last := range g.record.GetLearning().GetZones() {
		name, since := last.GetName(), cmp.Or(last.GetEmptySince(), s.stamp())
		switch {
		case records[name] != nil:
			records[name].Labels = last.GetLabels()
		case g.Upcoming > 0 || !passedOver(uses, since.GetSeconds()):
			records[name] = &pb.ZoneRecord{Name: name, Labels: last.GetLabels(), EmptySince: since}
		}
	}
	sorted := slices.SortedFunc(maps.Values(records), func(a, b *pb.ZoneRecord) int { return cmp.Compare(a.GetName(), b.GetName()) })
	if len(sorted) < 2 {
		return sorted
	}
	own := s.survey(g.Nodes)
	for _, record := range sorted {
		if _, live := uses[record.GetName()]; live {
			record.Labels = own.zoneLabels(record.GetName())
		}
	}
	g.spanZones(sorted, uses)
	return sorted
}

// passedOver reports whether the cloud has put a second node in some zone while another was empty.
// It fills the emptiest first, so it no longer uses that one.
func passedOver(uses map[string]zoneUse, emptySince int64) bool {
	for _, use := range uses {
		if use.staying > 1 && use.newest > emptySince {
			return true
		}
	}
	return false
}

func (g *Group) spanZones(records []*pb.ZoneRecord, uses map[string]zoneUse) {
	// A label that repeats the zone in one of them does so in all, though a young node lacks it yet.
	moved, copies := map[string]bool{}, map[string]bool{}
	for key, text := range g.Template.GetLabels() {
		if zonal(key) && text == zoneOf(g.Template.GetLabels()) {
			moved[key], copies[key] = true, true
		}
	}
	for _, record := range records {
		for key, text := range record.GetLabels() {
			moved[key], copies[key] = true, copies[key] || text == record.GetName()
		}
	}
	for _, record := range records {
		zone := Zone{Name: record.GetName(), Labels: map[string]string{}, Nodes: uses[record.GetName()].staying}
		for key, repeats := range copies {
			zone.Labels = withEntry(zone.Labels, key, zone.Name, repeats)
		}
		maps.Copy(zone.Labels, record.GetLabels())
		g.Zones = append(g.Zones, zone)
	}
	for key := range moved {
		g.lay(Fact{LabelFact, key}, value{}, learnedFromNodes, "it depends on the zone that the node is put in")
	}
}

// promisedTo returns the labels that a node of the group is meant to have, given its zone.
func (g *Group) promisedTo(node *Node) map[string]string {
	labels, zone := g.Template.GetLabels(), node.Platform.Zone
	if at := slices.IndexFunc(g.Zones, func(z Zone) bool { return z.Name == zone }); at >= 0 {
		whole := maps.Clone(g.Zones[at].Labels)
		maps.Copy(whole, labels)
		return whole
	}
	if expected := zoneOf(labels); zone != "" && expected != "" && zone != expected {
		labels = maps.Clone(labels)
		for key, text := range labels {
			if zonal(key) {
				labels = withEntry(labels, key, zone, text == expected)
			}
		}
	}
	return labels
}
