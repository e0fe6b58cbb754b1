package escalator

import (
	"math"
	"math/big"
	"math/bits"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	"github.com/plimsoll-dev/plimsoll/internal/kube/drainrules"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// defaultGroup is the name of the group that also takes the pods which choose none.
const defaultGroup = "default"

// amounts are thousandths of a CPU and bytes of memory.
type amounts [2]uint64

func amountsOf(r *pb.Resources) amounts {
	return amounts{uint64(index.Clamp(r.GetMilliCpu())), uint64(index.Clamp(r.GetMemory()))}
}

// add saturates, so that absurd requests cannot wrap round to a low reading.
func (a *amounts) add(other amounts) {
	for i := range a {
		a[i] = min(a[i]+other[i], math.MaxInt64)
	}
}

// utilization is a group's utilisation. It is kept as a fraction, so that a mark is met exactly.
type utilization struct {
	requested, capacity amounts
	// nodes is how many nodes make up the capacity, with those on the way.
	nodes int
	// whole is all the group's demand, wherever it runs.
	whole amounts
	// delta is the nodes that the reading asks for or, if negative, can spare.
	delta int
}

// compare returns the sign of the larger of the two shares less the mark, a percentage.
// Nothing over nothing is 0%.
func compare(requested, capacity amounts, mark int) int {
	sign := -1
	for i := range requested {
		high, low := bits.Mul64(requested[i], 100)
		markHigh, markLow := bits.Mul64(capacity[i], uint64(mark))
		if requested[i] > 0 {
			sign = max(sign, slices.Compare([]uint64{high, low}, []uint64{markHigh, markLow}))
		}
	}
	return sign
}

// shortfall is ceil(n x (u - t) / t), which is the nodes needed in all less the n that are there.
// With no capacity, the template gives the size of a node.
func (r utilization) shortfall(threshold int, template amounts) int {
	most := 0
	for i, requested := range r.requested {
		nodes, capacity := r.nodes, r.capacity[i]
		if capacity == 0 {
			nodes, capacity = 1, template[i]
		}
		if capacity == 0 {
			continue
		}
		needed, rest := new(big.Int).QuoRem(product(requested, 100*uint64(nodes)), product(capacity, uint64(threshold)), new(big.Int))
		if needed.BitLen() > 30 {
			return math.MaxInt32
		}
		most = max(most, int(needed.Int64())+rest.Sign()-r.nodes)
	}
	return most
}

func product(a, b uint64) *big.Int {
	return new(big.Int).Mul(new(big.Int).SetUint64(a), new(big.Int).SetUint64(b))
}

// percents are zero for a group with no capacity.
func (r utilization) percents() (cpu, memory float64) {
	of := func(i int) float64 {
		if r.capacity[i] == 0 {
			return 0
		}
		return 100 * float64(r.requested[i]) / float64(r.capacity[i])
	}
	return of(0), of(1)
}

// measure takes the group's reading. pending is what its pending pods request.
func (g *group) measure(pending amounts) {
	r := utilization{requested: pending, whole: pending, nodes: g.Upcoming}
	for i, amount := range amountsOf(g.Template.GetAllocatable()) {
		r.capacity[i] = min(amount, math.MaxInt64/uint64(g.Upcoming+1)) * uint64(g.Upcoming)
	}
	for _, m := range g.members {
		running := g.running(m)
		r.whole.add(running)
		if m.standing == untainted || !g.excludeTaintedPods {
			r.requested.add(running)
		}
		if m.standing == untainted || m.standing == tainted && g.includeTainted {
			r.capacity.add(g.allocatable(m))
			r.nodes++
		}
	}
	g.utilization = r
}

// allocatable is the template's for a node that has registered and shows no resources yet.
func (g *group) allocatable(m *member) amounts {
	if m.State == clusterstate.Starting && m.Node.Node.GetAllocatable().GetMilliCpu() == 0 {
		return amountsOf(g.Template.GetAllocatable())
	}
	return amountsOf(m.Node.Node.GetAllocatable())
}

func (g *group) running(m *member) (sum amounts) {
	for _, pod := range m.Pods {
		// The replacement of a pod that has been evicted is pending already.
		gone := pod.Deleted != 0 && m.standing == leaving || drainrules.Stuck(pod.Deleted, g.state.Now)
		if !gone && g.owns(pod) {
			sum.add(amountsOf(pod.Spec().GetRequests()))
		}
	}
	return sum
}

// owns reports whether the pod is the group's demand.
func (g *group) owns(pod *index.Pod) bool { return slices.Contains(g.policy.ownersOf(pod), g) }

// ownersOf returns the groups whose demand the pod is, in the file's order.
func (p *Policy) ownersOf(pod *index.Pod) []*group {
	if pod.Replicas.ComesWithNode() || p.state.Expendable(pod) {
		return nil
	}
	owners, known := p.owners[pod.Replicas.Scheduling]
	if !known {
		owners = p.chosenBy(pod.Spec().GetConstraints())
		slices.SortFunc(owners, func(a, b *group) int { return a.place - b.place })
		owners = slices.Compact(owners)
		p.owners[pod.Replicas.Scheduling] = owners
	}
	return owners
}

func (p *Policy) chosenBy(c *pb.Constraints) (groups []*group) {
	for key, value := range c.GetNodeSelector() {
		groups = append(groups, p.byLabel[[2]string{key, value}]...)
	}
	for _, term := range c.GetNodeAffinity().GetTerms() {
		for _, requirement := range term.GetLabels() {
			if requirement.GetOperator() != "In" {
				continue
			}
			for _, value := range requirement.GetValues() {
				groups = append(groups, p.byLabel[[2]string{requirement.GetKey(), value}]...)
			}
		}
	}
	if p.fallback != nil && len(c.GetNodeSelector()) == 0 && c.GetNodeAffinity() == nil && len(c.GetAffinity())+len(c.GetAntiAffinity()) == 0 {
		groups = append(groups, p.fallback)
	}
	return groups
}

// starving marks the groups, by place, that could run one of their pods which has no place.
func (p *Policy) starving(m *clusterstate.Model, unplaced []*index.Pod) []bool {
	starving := make([]bool, len(p.groups))
	for _, pod := range unplaced {
		for _, g := range p.ownersOf(pod) {
			starving[g.place] = starving[g.place] || m.Suits(pod, g.Group)
		}
	}
	return starving
}

// pendingDemand sums the pending pods by group. A pod that chooses several counts once, for the
// first of them that can run it, and one that none can run buys no slack.
func (p *Policy) pendingDemand(m *clusterstate.Model, admitted []*index.Pod) []amounts {
	sums := make([]amounts, len(p.groups))
	for _, pod := range admitted {
		if pod.Bound() {
			continue // It counts on the node that it is leaving.
		}
		owners := p.ownersOf(pod)
		if at := slices.IndexFunc(owners, func(g *group) bool { return m.Suits(pod, g.Group) }); at >= 0 {
			sums[owners[at].place].add(amountsOf(pod.Spec().GetRequests()))
		}
	}
	for _, pod := range p.state.Index.Unbound.Pods {
		if node := p.state.Nominee(pod); node != nil {
			if g := p.group(node.Group); g != nil && g.owns(pod) {
				sums[g.place].add(amountsOf(pod.Spec().GetRequests()))
			}
		}
	}
	return sums
}
