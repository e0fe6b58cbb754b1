package clusterstate

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// Group is a node group as this round sees it.
type Group struct {
	// ID is the group's place in Fleet.Groups.
	ID       int
	Name     string
	Listing  *providerv1.Group
	Provider *providerv1.GetInfoResponse
	Record   *pb.GroupRecord
	Options
	// Min and Max are the provider's bounds, which the utilisation policy may narrow.
	Min, Max int
	// Policy is set when it follows that policy in place of ordinary scale-down.
	Policy bool
	// Unavailable says why the group is left alone, and Sick why it may not grow.
	Unavailable, Unhealthy string

	// Template is what a new node will be like, and Described what the provider says it will be.
	// Either is nil only for an unavailable group.
	Template, Described  *pb.NodeTemplate
	GPUResource, GPUType string
	// Cost ranks groups. It is the price where that is known, and an estimate elsewhere.
	Cost float64

	Nodes []*Node
	// Target counts a growth that may not have taken effect yet.
	Target int
	// Upcoming counts the nodes that are expected and have not registered.
	Upcoming int
	// LongUnregistered counts the machines that failed or are overdue, but might still appear.
	LongUnregistered int

	refusal   *pb.Refusal
	instances map[string]*providerv1.Instance
	// unregistered are the live instances that have no node.
	unregistered []*providerv1.Instance
	toDelete     []*providerv1.Instance
	// refusedDeletions can no longer land, so their removals may be undone.
	refusedDeletions []*pb.CallInstance
	// leaving counts the removals that will lower the target.
	leaving int
	buying  int
}

// Options are the settings that can differ by group.
type Options struct {
	DryRun                    bool
	Threshold, GPUThreshold   float64
	UnneededTime, UnreadyTime time.Duration
	ProvisionTime             time.Duration
	IgnoreDaemonSets          bool
}

func (f *State) newGroup(from *pb.Group, record *pb.GroupRecord) *Group {
	listing := from.GetListing()
	g := &Group{
		Name: listing.GetName(), Listing: listing, Provider: from.GetProvider(), Record: record,
		Options:     optionsFor(f.Settings, listing),
		Unavailable: cmp.Or(from.GetUnavailable(), listing.GetError()),
		Min:         int(listing.GetMinSize()),
		Max:         int(listing.GetMaxSize()),
		Target:      int(listing.GetTargetSize()),
		refusal:     from.GetRefusal(),
		instances:   make(map[string]*providerv1.Instance, len(listing.GetInstances())),
	}
	for _, instance := range listing.GetInstances() {
		g.instances[instance.GetName()] = instance
	}
	var err error
	if g.Described, err = f.describedTemplate(listing.GetTemplate()); err != nil && g.Unavailable == "" {
		g.Unavailable = err.Error()
	}
	g.setTemplate(cmp.Or(record.GetLearned(), g.Described, record.GetExpected()))
	return g
}

func optionsFor(s settings.Settings, listing *providerv1.Group) Options {
	own, provided := s.NodeGroups[listing.GetName()], cmp.Or(listing.GetOptions(), new(providerv1.GroupOptions))
	return Options{
		DryRun:           s.DryRun || first(false, own.DryRun),
		Threshold:        first(s.ScaleDownUtilizationThreshold, own.ScaleDownUtilizationThreshold, provided.ScaleDownUtilizationThreshold),
		GPUThreshold:     first(s.ScaleDownGPUUtilizationThreshold, own.ScaleDownGPUUtilizationThreshold, provided.ScaleDownGpuUtilizationThreshold),
		UnneededTime:     first(s.ScaleDownUnneededTime, own.ScaleDownUnneededTime, duration(provided.GetScaleDownUnneededTime())),
		UnreadyTime:      first(s.ScaleDownUnreadyTime, own.ScaleDownUnreadyTime, duration(provided.GetScaleDownUnreadyTime())),
		ProvisionTime:    first(s.MaxNodeProvisionTime, own.MaxNodeProvisionTime, duration(provided.GetMaxNodeProvisionTime())),
		IgnoreDaemonSets: first(s.IgnoreDaemonSetsUtilization, own.IgnoreDaemonSetsUtilization, provided.IgnoreDaemonsetsUtilization),
	}
}

// first returns the first override that is set, or else the fallback.
func first[T any](fallback T, overrides ...*T) T {
	if override := cmp.Or(overrides...); override != nil {
		return *override
	}
	return fallback
}

func duration(d *durationpb.Duration) *time.Duration {
	if d == nil {
		return nil
	}
	return new(d.AsDuration())
}

// Price returns the price of the given number of nodes, or nil when it is not known.
func (g *Group) Price(nodes int) *float64 {
	if g.Listing.PricePerHour == nil {
		return nil
	}
	return new(g.Listing.GetPricePerHour() * float64(nodes))
}

// Count counts the group's nodes in a state.
func (g *Group) Count(state NodeState) int {
	count := 0
	for _, node := range g.Nodes {
		if node.State == state {
			count++
		}
	}
	return count
}

// Size counts the nodes that the group has or expects, less those on their way out.
func (g *Group) Size() int {
	return min(g.Target-g.leaving, len(g.Nodes)-g.Count(Removing)+g.Upcoming)
}

// Room is how far the target may still rise.
func (g *Group) Room() int { return max(g.Max-g.Target, 0) }

// Arriving reports whether any of the group's nodes are on the way or starting.
func (g *Group) Arriving() bool { return g.Upcoming > 0 || g.Count(Starting) > 0 }

// The reasons for which a group may not grow.
const (
	GroupUnavailable = "GROUP_UNAVAILABLE"
	GroupBackedOff   = "GROUP_BACKED_OFF"
	ClusterUnhealthy = "CLUSTER_UNHEALTHY"
)

// ScaleUpBlocked returns why the group may not grow at all, or nothing.
func (f *State) ScaleUpBlocked(g *Group) (reason, detail string) {
	switch backoff := g.Record.GetBackoff(); {
	case f.Halted != "":
		return ClusterUnhealthy, f.Halted
	case g.Unavailable != "" || g.Unhealthy != "":
		return GroupUnavailable, cmp.Or(g.Unavailable, g.Unhealthy)
	case f.BackedOff(g):
		return GroupBackedOff, fmt.Sprintf("backed off until %s: %s", backoff.GetUntil().AsTime().Format(time.RFC3339), backoff.GetMessage())
	}
	return "", ""
}

// BackedOff reports whether a failure still bars the group from growing.
func (f *State) BackedOff(g *Group) bool {
	backoff := g.Record.GetBackoff()
	return backoff != nil && !f.Reached(backoff.GetUntil().AsTime())
}

// maxMessage keeps a provider's words from swelling the ledger.
const maxMessage = 500

func (f *State) failGrowth(g *Group, kind pb.EventKind, count int, code, message string) {
	code, message = fmt.Sprintf("%.64s", code), fmt.Sprintf("%.*s", maxMessage, message)
	f.Events = append(f.Events, &pb.Event{Kind: kind, Group: g.Name, Count: int32(count), Reason: code, Message: message})
	previous := g.Record.GetBackoff()
	next := &pb.Backoff{Until: previous.GetUntil(), Length: previous.GetLength(), Failed: f.Stamp(), Code: code, Message: message}
	if !f.BackedOff(g) {
		length := min(max(2*previous.GetLength().AsDuration(), f.Settings.InitialNodeGroupBackoffDuration), f.Settings.MaxNodeGroupBackoffDuration)
		next.Length, next.Until = durationpb.New(length), timestamppb.New(f.Now.Add(length))
	}
	g.Record.Backoff = next
}

// Assumed prices an hour. Only their ratios matter: they say how much of a machine each resource
// is, so that the cheapest mix is also the least wasteful one when no real price is known.
const (
	corePrice = 0.033
	gibPrice  = 0.0045
	gpuPrice  = 1.0
)

func (g *Group) assumedPrice() float64 {
	size := g.Template.GetCapacity()
	return max(corePrice*float64(size.GetMilliCpu())/1000+gibPrice*float64(size.GetMemory())/(1<<30)+
		gpuPrice*float64(size.GetOther()[g.GPUResource]), corePrice/1000)
}

// estimateCosts takes a group with no price to be a little dearer for its size than any with one.
func (f *State) estimateCosts() {
	const margin, nearlyFree = 1.001, 1e-6
	dearest := 0.0
	for _, g := range f.Groups {
		if g.Template != nil {
			dearest = max(dearest, g.Listing.GetPricePerHour()/g.assumedPrice())
		}
	}
	for _, g := range f.Groups {
		if price := g.Price(1); price != nil {
			g.Cost = max(*price, nearlyFree*g.assumedPrice())
		} else {
			g.Cost = cmp.Or(dearest, 1) * margin * g.assumedPrice()
		}
	}
}
