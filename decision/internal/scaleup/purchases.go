package scaleup

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/fit"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	// stragglerPatience is how long after a purchase's first node is up the rest are waited for.
	stragglerPatience = time.Minute
	// bindingPatience is how long the scheduler is given to put its next pod on a purchase's nodes,
	// and fillingPatience how long to fill them all. At its default rate that is 9,000 pods.
	bindingPatience, fillingPatience = 20 * time.Second, 3 * time.Minute
	// ineffectiveAfter is how long a new node stays empty beside its pods before it is given up on.
	ineffectiveAfter = 2 * time.Minute
	// ineffectiveFor is how long after such a purchase nothing more is bought for the same pods.
	ineffectiveFor = time.Hour
	// apiClockSkew is how far the API server's clock, which stamps nodes, may lag.
	apiClockSkew = 5 * time.Second
	// maxPurchases bounds the ledger. Pods beyond it are packed afresh each round.
	maxPurchases = 3000
)

// purchases are the ledger's, by the hash of the pods' shape.
type purchases struct {
	records map[uint64]*pb.Purchase
	// total counts the pods of each pending shape that have a node or want one.
	total map[*index.SchedulingSpec]int
	fresh map[freshKey]freshNodes
}

type freshKey struct {
	group *clusterstate.Group
	since int64
}

// freshNodes sums up a group's ready nodes that are no older than a purchase.
type freshNodes struct {
	firstReady, lastReady time.Time
	// lastUsed is when one last came up or started a pod.
	lastUsed time.Time
	// empty is the one that has stood empty for longest.
	empty *clusterstate.Node
}

// recallPurchases keeps the purchases whose pods are still pending, and returns the pods less
// those for which a purchase has proved futile.
func (p *Packer) recallPurchases(pods []*index.Pod) []*index.Pod {
	p.purchases = purchases{records: map[uint64]*pb.Purchase{}, total: map[*index.SchedulingSpec]int{}, fresh: map[freshKey]freshNodes{}}
	oldest := map[uint64]*index.Pod{}
	for _, pod := range pods {
		shape := pod.Replicas.Scheduling
		if _, seen := p.purchases.total[shape]; !seen {
			p.purchases.total[shape] = shape.Bound
		}
		if !pod.Bound() {
			p.purchases.total[shape]++
		}
		if len(p.state.Ledger.GetPurchases()) > 0 && (oldest[shape.Hash] == nil || index.OldestFirst(pod, oldest[shape.Hash]) < 0) {
			oldest[shape.Hash] = pod
		}
	}
	anyFutile := false
	for _, record := range p.state.Ledger.GetPurchases() {
		pod := oldest[record.GetPods()]
		if pod == nil || !boughtFor(record, pod) || !p.state.Within(ineffectiveFor, record.GetTime()) {
			continue
		}
		p.purchases.records[record.GetPods()] = record
		if idle := p.idleNode(record, pod); idle != nil && record.GetFutileNode() == "" && !p.arriving(record) &&
			p.state.Reached(readySince(idle).Add(ineffectiveAfter)) {
			record.FutileNode = idle.Name
		}
		anyFutile = anyFutile || record.GetFutileNode() != ""
	}
	if !anyFutile {
		return pods
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod *index.Pod) bool {
		record := p.purchases.records[pod.Replicas.Scheduling.Hash]
		if record.GetFutileNode() == "" || pod.Bound() || !boughtFor(record, pod) {
			return false
		}
		p.ineffective = append(p.ineffective, pod)
		return true
	})
}

func boughtFor(record *pb.Purchase, pod *index.Pod) bool {
	return pod.Created <= record.GetTime().AsTime().Add(apiClockSkew).Unix()
}

func readySince(node *clusterstate.Node) time.Time {
	return time.Unix(max(node.Node.GetReadyChangedUnix(), node.Node.GetCreatedUnix()), 0)
}

func (p *Packer) groupsOf(record *pb.Purchase) []*clusterstate.Group {
	var groups []*clusterstate.Group
	for _, name := range record.GetGroups() {
		if g := p.state.Group(name); g != nil && p.options[g.ID] != nil {
			groups = append(groups, g)
		}
	}
	return groups
}

func (p *Packer) arriving(record *pb.Purchase) bool {
	return slices.ContainsFunc(p.groupsOf(record), func(g *clusterstate.Group) bool {
		return len(p.model.Upcoming[g.ID])+len(p.model.Starting[g.ID]) > 0
	})
}

func (p *Packer) freshIn(g *clusterstate.Group, record *pb.Purchase) freshNodes {
	key := freshKey{g, record.GetTime().AsTime().Add(-apiClockSkew).Unix()}
	fresh, known := p.purchases.fresh[key]
	if known {
		return fresh
	}
	for _, node := range g.Nodes {
		if node.State != clusterstate.Ready || node.Node.GetCreatedUnix() < key.since {
			continue
		}
		since := readySince(node)
		if fresh.firstReady.IsZero() || since.Before(fresh.firstReady) {
			fresh.firstReady = since
		}
		used, busy := since.Unix(), false
		for _, pod := range node.Pods {
			if !pod.Replicas.ComesWithNode() {
				used, busy = max(used, pod.Started), true
			}
		}
		fresh.lastReady, fresh.lastUsed = later(fresh.lastReady, since), later(fresh.lastUsed, time.Unix(used, 0))
		if !busy && !node.Node.GetUnschedulable() && (fresh.empty == nil || since.Before(readySince(fresh.empty))) {
			fresh.empty = node
		}
	}
	p.purchases.fresh[key] = fresh
	return fresh
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// idleNode returns a node of the purchase that is empty, though one like it should take the pod.
func (p *Packer) idleNode(record *pb.Purchase, pod *index.Pod) *clusterstate.Node {
	for _, g := range p.groupsOf(record) {
		if empty := p.freshIn(g, record).empty; empty != nil && p.model.CheckNew(p.model.Needs(pod), p.options[g.ID].template) == fit.Fits {
			return empty
		}
	}
	return nil
}

// holdForPurchases keeps pods from buying twice. A first fit onto the nodes on the way is looser
// than the packing that chose them, and would leave some of the same pods over.
func (p *Packer) holdForPurchases() {
	if len(p.purchases.records) == 0 {
		return
	}
	unprovided, binding := map[*index.SchedulingSpec]int{}, p.schedulerIsBinding()
	for _, k := range p.podGroups {
		shape := k.pods[0].Replicas.Scheduling
		record := p.purchases.records[shape.Hash]
		if k.left() == 0 || record == nil || record.GetFutileNode() != "" || !p.outstanding(record, k, binding) {
			continue
		}
		if _, seen := unprovided[shape]; !seen {
			unprovided[shape] = max(p.purchases.total[shape]-int(record.GetProvided()), 0)
		}
		allowed := min(k.left(), unprovided[shape])
		k.wanted, unprovided[shape] = k.next+allowed, unprovided[shape]-allowed
	}
}

// schedulerIsBinding reports whether pending pods fit on ready nodes, where the scheduler has yet
// to put them. What it will leave over is not known until it has.
func (p *Packer) schedulerIsBinding() bool {
	return slices.ContainsFunc(p.placed, func(placed placement) bool {
		return placed.node.Host != nil && !placed.pod.Bound() && p.state.Nodes[placed.node.ID].State == clusterstate.Ready
	})
}

// outstanding reports whether the purchase may still give the kind's pods a place.
func (p *Packer) outstanding(record *pb.Purchase, k *equivalenceGroup, binding bool) bool {
	groups := p.groupsOf(record)
	if slices.ContainsFunc(groups, func(g *clusterstate.Group) bool { return p.state.BackedOff(g) }) {
		return false
	}
	if p.idleNode(record, k.pods[k.next]) != nil {
		return true
	}
	return slices.ContainsFunc(groups, func(g *clusterstate.Group) bool {
		fresh := p.freshIn(g, record)
		if len(p.model.Upcoming[g.ID])+len(p.model.Starting[g.ID]) > 0 {
			return fresh.firstReady.IsZero() || !p.state.Reached(fresh.firstReady.Add(stragglerPatience))
		}
		return binding && !p.state.Reached(fresh.lastUsed.Add(bindingPatience)) && !p.state.Reached(fresh.lastReady.Add(fillingPatience))
	})
}

// recordPurchases notes which pods the nodes asked for now are meant for. asked has those nodes'
// offers by node ID. The pods of a later wave wait for the whole of this one.
func (p *Packer) recordPurchases(asked []*option, wave []*newNode, waves int) {
	var whole []string
	unsent, deferred := make([]bool, len(asked)), make([]bool, len(asked))
	for _, node := range p.bought {
		deferred[node.ID] = true
	}
	for _, node := range wave {
		if deferred[node.ID], unsent[node.ID] = false, asked[node.ID] == nil; !unsent[node.ID] && !slices.Contains(whole, node.option.Name) {
			whole = append(whole, node.option.Name)
		}
	}
	unprovided, groups := map[*index.SchedulingSpec]int{}, map[*index.SchedulingSpec][]string{}
	for _, k := range p.podGroups {
		unprovided[k.pods[0].Replicas.Scheduling] += k.left()
	}
	for _, placed := range p.placed {
		switch shape, id := placed.pod.Replicas.Scheduling, placed.node.ID; {
		case unsent[id]:
			unprovided[shape]++
		case len(wave) < len(p.bought) && len(whole) > 0 && (deferred[id] || asked[id] != nil):
			groups[shape] = whole
		case asked[id] != nil && !slices.Contains(groups[shape], asked[id].Name):
			groups[shape] = append(groups[shape], asked[id].Name)
		}
	}
	records := p.purchases.records
	for shape, names := range groups {
		earlier := records[shape.Hash]
		if earlier.GetFutileNode() != "" {
			continue
		}
		if earlier != nil && p.arriving(earlier) {
			names = slices.Concat(names, earlier.GetGroups())
		}
		names = slices.Sorted(slices.Values(names))
		records[shape.Hash] = &pb.Purchase{
			Pods: shape.Hash, Groups: slices.Compact(names), Time: p.state.Stamp(),
			Provided: int32(p.purchases.total[shape] - unprovided[shape]), Waves: int32(waves),
		}
	}
	sorted := slices.SortedFunc(maps.Values(records), func(a, b *pb.Purchase) int { return cmp.Compare(a.GetPods(), b.GetPods()) })
	p.state.Ledger.Purchases = sorted[:min(len(sorted), maxPurchases)]
}
