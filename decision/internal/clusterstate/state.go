// Package clusterstate joins the cluster's nodes, the providers' groups and the ledger into one account
// of which machines exist, which are coming and which are going, and writes a round's intents
// into the next ledger.
package clusterstate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// State is the state of all groups and nodes at the start of a round.
type State struct {
	Index    *index.Index
	Settings settings.Settings
	Now      time.Time
	// Ledger is the next ledger, which the round writes to.
	Ledger *pb.Ledger
	// Groups are in order of name, and Nodes in the order of the index's hosts.
	Groups []*Group
	Nodes  []*Node
	// Halted says why nothing may scale, if anything does.
	Halted   string
	Events   []*pb.Event
	Warnings []string
	// Wake is the earliest time at which one of the clocks consulted so far runs out.
	Wake time.Time

	gpuLabels []string
}

// Build takes stock. It settles the ledger's calls and removals against the listings, on a copy.
func Build(ix *index.Index, listed *pb.Groups, s settings.Settings, previous *pb.Ledger, now time.Time) *State {
	f := &State{Index: ix, Settings: s, Now: now, Ledger: new(pb.Ledger)}
	if previous != nil {
		f.Ledger = proto.CloneOf(previous)
	}
	f.Ledger.Format = ledger.Format
	f.addGroups(listed)
	f.addNodes()
	for _, g := range f.Groups {
		if g.Unavailable == "" {
			f.trackInstances(g, f.settleCall(g))
		}
		g.countUpcoming(f)
	}
	f.settleRemovals()
	f.settleTaintChanges()
	for _, node := range f.Nodes {
		f.assess(node)
	}
	for _, g := range f.Groups {
		f.learnTemplate(g)
	}
	f.estimateCosts()
	f.checkHealth()
	return f
}

func (f *State) addGroups(listed *pb.Groups) {
	records := map[string]*pb.GroupRecord{}
	for _, record := range f.Ledger.GetGroups() {
		records[record.GetName()] = record
	}
	seen := map[string]bool{}
	add := func(from *pb.Group) {
		name := from.GetListing().GetName()
		if name == "" || seen[name] {
			f.Warn("a node group is nameless or listed twice (%q) and is left alone", name)
			if g := slices.IndexFunc(f.Groups, func(g *Group) bool { return g.Name == name }); g >= 0 {
				f.Groups[g].Unavailable = "it is listed twice"
			}
			return
		}
		seen[name] = true
		if records[name] == nil {
			records[name] = &pb.GroupRecord{Name: name}
		}
		f.Groups = append(f.Groups, f.newGroup(from, records[name]))
		if label := from.GetProvider().GetGpuLabel(); label != "" && !slices.Contains(f.gpuLabels, label) {
			f.gpuLabels = append(f.gpuLabels, label)
		}
	}
	for _, from := range listed.GetGroups() {
		add(from)
	}
	for _, record := range f.Ledger.GetGroups() {
		inFlight := record.GetCall() != nil && !f.expired(record.GetCall())
		if name := record.GetName(); name != "" && !seen[name] && (listed.GetIncomplete() || inFlight) {
			add(&pb.Group{Listing: &providerv1.Group{Name: name}, Unavailable: "no provider lists it"})
		}
	}
	slices.SortFunc(f.Groups, func(a, b *Group) int { return cmp.Compare(a.Name, b.Name) })
	slices.Sort(f.gpuLabels)
	f.Ledger.Groups = nil
	for id, g := range f.Groups {
		g.ID = id
		f.Ledger.Groups = append(f.Ledger.Groups, g.Record)
		if g.Unavailable != "" {
			f.Warn("group %s is held back: %s", g.Name, g.Unavailable)
		}
	}
}

// Group returns the named group, or nil.
func (f *State) Group(name string) *Group {
	if id, found := slices.BinarySearchFunc(f.Groups, name, func(g *Group, name string) int { return cmp.Compare(g.Name, name) }); found {
		return f.Groups[id]
	}
	return nil
}

// Node returns the named node, or nil.
func (f *State) Node(name string) *Node {
	if host := f.Index.Host(name); host != nil {
		return f.Nodes[host.Rank]
	}
	return nil
}

// Warn notes something that an operator should look into.
func (f *State) Warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(f.Warnings, warning) {
		f.Warnings = append(f.Warnings, warning)
	}
}

// Reached reports whether a time has come. If it has not, the round asks to be repeated then.
func (f *State) Reached(t time.Time) bool {
	if !f.Now.Before(t) {
		return true
	}
	if f.Wake.IsZero() || t.Before(f.Wake) {
		f.Wake = t
	}
	return false
}

// Within reports whether less than the length has passed since a time, which may be unset.
func (f *State) Within(length time.Duration, since *timestamppb.Timestamp) bool {
	return since != nil && length > 0 && !f.Reached(since.AsTime().Add(length))
}

// Live reports whether an agent stores the ledger, so that this round may be acted on.
func (f *State) Live() bool { return f.Ledger.GetId() != "" }

// Stamp is the round's time, for the ledger.
func (f *State) Stamp() *timestamppb.Timestamp { return timestamppb.New(f.Now) }

func (f *State) checkHealth() {
	var managed, unready int
	for _, g := range f.Groups {
		broken := g.Count(Unready)
		managed, unready = managed+len(g.Nodes), unready+broken
		if f.tooMany(broken, len(g.Nodes)) {
			g.Unhealthy = fmt.Sprintf("%d of its %d nodes are unready", broken, len(g.Nodes))
		}
	}
	if f.tooMany(unready, managed) {
		f.Halted = fmt.Sprintf("%d of %d managed nodes are unready", unready, managed)
		f.Warn("scaling has stopped: %s", f.Halted)
	}
}

func (f *State) tooMany(unready, of int) bool {
	return unready > f.Settings.OkTotalUnreadyCount && float64(unready)*100 > f.Settings.MaxTotalUnreadyPercentage*float64(of)
}
