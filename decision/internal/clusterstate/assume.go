package clusterstate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// surveySample is how many nodes of one kind in one zone are looked at.
const surveySample = 8

// spellings pair each standard label with its older name, which kubelets and clouds still set.
var spellings = [...][2]string{
	{corev1.LabelOSStable, "beta.kubernetes.io/os"},
	{corev1.LabelArchStable, "beta.kubernetes.io/arch"},
	{corev1.LabelInstanceTypeStable, corev1.LabelInstanceType},
	{keys.Zone, keys.BetaZone},
	{keys.Region, keys.BetaRegion},
}

func otherSpelling(key string) string {
	for _, pair := range spellings {
		if at := slices.Index(pair[:], key); at >= 0 {
			return pair[1-at]
		}
	}
	return ""
}

func eitherSpelling(labels map[string]string, key string) string {
	if text := labels[key]; text != "" {
		return text
	}
	return labels[otherSpelling(key)]
}

// labelName is a label's key without its prefix.
func labelName(key string) string { return key[strings.LastIndex(key, "/")+1:] }

// survey is what a set of nodes has in common.
type survey struct {
	// common has the value that all nodes of a scope give a label, or "" where they differ.
	common map[scopedLabel]string
	// carried are the labels that some node has.
	carried map[string]bool
	// copies are the labels that repeat the zone, and zoneIDs those that name it in another way.
	copies, zoneIDs []string
	// disk is the least ephemeral storage that a node has.
	disk int64
}

// scopedLabel is a label among the nodes of a zone or an instance type, or with neither among all.
type scopedLabel struct{ key, zone, instanceType string }

// labelUse is how the nodes that have a zone carry a label.
type labelUse struct {
	nodes, repeating int
	firstZone        string
	severalZones     bool
}

func (s *State) survey(nodes []*Node) *survey {
	type kind struct {
		group *Group
		index.Platform
	}
	found := &survey{common: map[scopedLabel]string{}, carried: map[string]bool{}}
	sampled, uses, grown := map[kind]int{}, map[string]*labelUse{}, 0
	for _, node := range nodes {
		k := kind{node.Group, node.Platform}
		if sampled[k] == surveySample {
			continue
		}
		sampled[k]++
		found.addNode(node)
		if k.Zone == "" {
			continue
		}
		if s.Reached(s.labelsDue(node)) {
			grown++
		}
		for key, text := range node.Node.GetLabels() {
			if text == k.Zone || zonal(key) || uses[key] != nil {
				uses[key] = uses[key].with(text, k.Zone)
				found.see(scopedLabel{key: key, zone: k.Zone}, text)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(uses)) {
		// A label that repeats one zone's name may do so by chance, unless its own name says otherwise.
		topological := zonal(key) || strings.Contains(key, "topology") || strings.Contains(key, "csi")
		switch use := uses[key]; {
		case 2*use.nodes < grown || neverLearned(key) || key == keys.NodeGroup:
		case use.repeating == use.nodes && (topological || use.severalZones && use.nodes >= grown):
			found.copies = append(found.copies, key)
		case zonal(key):
			found.zoneIDs = append(found.zoneIDs, key)
		}
	}
	return found
}

func (u *labelUse) with(text, zone string) *labelUse {
	u = cmp.Or(u, &labelUse{firstZone: zone})
	u.nodes++
	if text == zone {
		u.repeating++
	}
	u.severalZones = u.severalZones || zone != u.firstZone
	return u
}

func (v *survey) addNode(node *Node) {
	labels := node.Node.GetLabels()
	for _, pair := range spellings {
		v.carried[pair[1]] = v.carried[pair[1]] || labels[pair[1]] != ""
	}
	for _, key := range [...]string{corev1.LabelOSStable, corev1.LabelArchStable} {
		v.see(scopedLabel{key: key}, eitherSpelling(labels, key))
	}
	if machine := eitherSpelling(labels, corev1.LabelInstanceTypeStable); machine != "" {
		v.see(scopedLabel{key: corev1.LabelArchStable, instanceType: machine}, eitherSpelling(labels, corev1.LabelArchStable))
	}
	v.see(scopedLabel{key: keys.Region}, eitherSpelling(labels, keys.Region))
	if disk := node.Node.GetAllocatable().GetOther()[ephemeralStorage]; disk > 0 {
		v.disk = min(cmp.Or(v.disk, disk), disk)
	}
}

func (v *survey) see(label scopedLabel, text string) {
	switch before, seen := v.common[label]; {
	case text == "":
	case !seen:
		v.common[label] = text
	case before != text:
		v.common[label] = ""
	}
}

// zoneLabels returns the labels that go with a zone.
func (v *survey) zoneLabels(zone string) map[string]string {
	labels := map[string]string{}
	for _, key := range v.copies {
		labels[key] = zone
	}
	for _, key := range v.zoneIDs {
		if text := v.common[scopedLabel{key: key, zone: zone}]; text != "" {
			labels[key] = text
		}
	}
	return labels
}

// assume fills in what the description leaves out and the group's own nodes have not shown.
func (g *Group) assume(cluster *survey) {
	guess := func(key, text, why string) {
		if text != "" {
			g.assumeFact(Fact{LabelFact, key}, textValue(text), why)
		}
	}
	machine := eitherSpelling(g.Template.GetLabels(), corev1.LabelInstanceTypeStable)
	for _, key := range [...]string{corev1.LabelOSStable, corev1.LabelArchStable} {
		if eitherSpelling(g.Template.GetLabels(), key) == "" {
			guess(key, g.sighting(Fact{LabelFact, key}).GetValue(), "the group's last node had it")
			guess(key, cluster.common[scopedLabel{key: key}], "the cluster's nodes agree on it")
			guess(key, cluster.common[scopedLabel{key: key, instanceType: machine}], "other nodes of type "+machine+" have it")
		}
	}
	if zone := zoneOf(g.Template.GetLabels()); zone != "" {
		labels := cluster.zoneLabels(zone)
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			guess(key, labels[key], "it goes with the zone on the cluster's nodes")
		}
		if eitherSpelling(g.Template.GetLabels(), keys.Region) == "" {
			guess(keys.Region, cluster.common[scopedLabel{key: keys.Region}], "the cluster's nodes agree on it")
		}
	}
	for _, pair := range spellings {
		guess(pair[0], g.Template.GetLabels()[pair[1]], "it repeats "+pair[1])
		if cluster.carried[pair[1]] {
			guess(pair[1], g.Template.GetLabels()[pair[0]], "it repeats "+pair[0])
		}
	}
	if _, stated := g.Listing.GetTemplate().GetAllocatable()[ephemeralStorage]; !stated && cluster.disk > 0 {
		g.assumeFact(Fact{AllocatableFact, ephemeralStorage}, amountValue(cluster.disk), "no node of the cluster has less")
	}
}

func (g *Group) assumeFact(f Fact, v value, why string) {
	if f.in(g.Template).set || f.in(g.Described).set {
		return
	}
	said := g.testimonies(f, true)
	if len(said) > 0 && !slices.ContainsFunc(said, func(t testimony) bool { return t.set || t.young }) {
		g.note(&pb.Sighting{Fact: f.String(), Absent: true})
	}
	if !refutesAssumption(g.sighting(f)) {
		g.lay(f, v, assumed, why)
	}
}

// refutesAssumption reports whether the group's own nodes have lacked what others have. Unlike a
// sighting against the description, this one needs no count.
func refutesAssumption(seen *pb.Sighting) bool { return seen.GetAbsent() && seen.GetNodes() == 0 }
