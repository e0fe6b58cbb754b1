package failover

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// property is something that must hold in every run.
type property string

const (
	callsCommitted  property = "no provider call without a committed intent"
	writesCommitted property = "no taint, eviction or Node deletion without a committed intent"
	growsOnce       property = "no growth takes effect twice"
	buysWhatIsDue   property = "no capacity is bought twice"
	sparesPods      property = "no machine is deleted with a pod on it, and no protected pod is evicted"
	keepsLimits     property = "no limit is passed"
	agreesOnLimits  property = "a server within its parallelism does not trip the agent's limit"
	leavesNoTaint   property = "no taint is left"
	converges       property = "the cluster comes to rest once faults stop"
)

type violation struct {
	property property
	detail   string
}

// auditor sees every write to the cluster and the cloud. It shares no code with what it judges,
// beyond decoding the ledger.
type auditor struct {
	world      *world
	violations []violation
	tally      tally

	ledger *pb.Ledger
	// intents holds, for all that a stored ledger has asked for, when it stopped asking.
	intents map[string]time.Time
	asked   []string
	grown   map[string]bool
	// due holds, by call, the most machines that its pool could need when the call was committed.
	due map[string]int
	// pods counts by kind, and lastAt holds the last time at which each count was left.
	pods   map[podKind]int
	lastAt map[podCount]time.Time
	// spoiled holds the capacity that could not take pods, and until when.
	spoiled    map[spoilage]time.Time
	lastResize time.Time
}

// tally counts what Plimsoll did, to show that the runs were not idle.
type tally struct {
	growths, cancellations, deletions, evictions, failedRemovals, takeovers int
	replacements, replaced, policyTaints, policyUntaints, policyRemovals    int
	// These are 1 in a run that has any.
	laterWave, heldByQuota int
}

type spoilage struct{ name, pool string }

func newAuditor(w *world) *auditor {
	return &auditor{
		world: w, intents: map[string]time.Time{}, grown: map[string]bool{}, due: map[string]int{},
		pods: map[podKind]int{}, lastAt: map[podCount]time.Time{}, spoiled: map[spoilage]time.Time{},
	}
}

// staleness is how old the knowledge behind an action may be. A watch, a message and the action
// itself can each be held up, and a broken stream takes a while to be noticed.
func (a *auditor) staleness() time.Duration {
	return 3*a.world.longestDelay + keepalive
}

func (a *auditor) report(p property, format string, args ...any) {
	v := violation{p, fmt.Sprintf(format, args...)}
	a.violations = append(a.violations, v)
	a.world.note("VIOLATION %s: %s", v.property, v.detail)
}

func (a *auditor) observe(s *simcluster.Store, change simcluster.Change) {
	switch object := cmp.Or(change.New, change.Old).(type) {
	case *corev1.ConfigMap:
		if object.Name == ledger.DefaultName {
			a.committed(s, change.Actor, must(ledger.Decode(object.BinaryData[ledger.Key])))
		}
	case *corev1.Node:
		a.nodeChanged(change)
	case *corev1.Pod:
		a.podChanged(change, object)
	}
}

func (a *auditor) committed(s *simcluster.Store, actor string, l *pb.Ledger) {
	if l.GetEpoch() > max(1, a.ledger.GetEpoch()) {
		a.tally.takeovers++
	}
	for _, removal := range a.ledger.GetRemovals() {
		node := simcluster.Get[*corev1.Node](s, "", removal.GetNode())
		if node == nil || simcluster.NodeReady(node) && !hasTaint(node, keys.ToBeDeletedTaint) {
			a.spoilFor(removal.GetNode(), a.world.cloud.group(removal.GetGroup()).pool, 0)
		}
	}
	a.noteVarieties(l)
	a.ledger = l
	for _, intent := range a.asked {
		a.intents[intent] = time.Now()
	}
	a.asked = nil
	for _, record := range l.GetGroups() {
		if call := record.GetCall(); call != nil {
			a.asked = append(a.asked, callIntent(record.GetName(), call))
			for _, instance := range call.GetInstances() {
				a.asked = append(a.asked, "doomed "+instance.GetName())
			}
			if _, known := a.due[call.GetId()]; !known {
				a.due[call.GetId()] = a.mostNeeded(a.world.cloud.group(record.GetName()).pool)
			}
		}
	}
	for _, node := range l.GetUnneeded() {
		a.asked = append(a.asked, "unneeded "+node.GetNode())
	}
	for _, change := range l.GetTaintChanges() {
		a.asked = append(a.asked, map[bool]string{true: "taint ", false: "untaint "}[change.GetAdd()]+change.GetNode())
	}
	var going, draining int
	for _, removal := range l.GetRemovals() {
		phase := strings.ToLower(strings.TrimPrefix(removal.GetPhase().String(), "REMOVAL_PHASE_"))
		a.asked = append(a.asked, phase+" "+removal.GetNode())
		a.spoil(removal.GetNode(), a.world.cloud.group(removal.GetGroup()).pool)
		switch {
		case phase == "failed":
			a.tally.failedRemovals++
			if strings.Contains(removal.GetFailure(), "--max-concurrent-removals") {
				a.report(agreesOnLimits, "%s stays: %s", removal.GetNode(), removal.GetFailure())
			}
		case phase == "draining" && !removal.GetEmpty():
			draining++
			fallthrough
		case a.world.cloud.group(removal.GetGroup()).live(removal.GetInstance()) != nil:
			going++
		}
	}
	for _, intent := range a.asked {
		a.intents[intent] = time.Now().Add(time.Hour)
	}
	a.world.note("LEDGER %d.%d by %s: %s", l.GetEpoch(), l.GetRevision(), actor, strings.Join(a.asked, "; "))
	if limits := a.world.settings; going > limits.MaxScaleDownParallelism || draining > limits.MaxDrainParallelism {
		a.report(keepsLimits, "%d nodes are going, and %d of them draining", going, draining)
	}
}

// noteVarieties looks for waves and replacements in a ledger that is about to follow the last.
func (a *auditor) noteVarieties(l *pb.Ledger) {
	if slices.ContainsFunc(l.GetPurchases(), func(p *pb.Purchase) bool { return p.GetWaves() > 1 }) {
		a.tally.laterWave = 1
	}
	started := l.GetReplacement().GetStarted()
	if started == nil || proto.Equal(started, a.ledger.GetReplacement().GetStarted()) {
		return
	}
	a.tally.replacements++
	a.world.note("a replacement of %v begins", l.GetReplacement().GetNodes())
	g := a.world.cloud.group(l.GetReplacement().GetGroup())
	a.spoilFor("replacement", g.pool, a.world.settings.ProviderCallValidity)
	for _, record := range l.GetGroups() {
		// It buys one machine, however much room the pool has.
		if call := record.GetCall(); record.GetName() == g.name && call.GetTo() == call.GetFrom()+1 {
			a.due[call.GetId()] = math.MaxInt
		}
	}
}

// planned takes what only a plan shows.
func (w *world) planned(plan *pb.Plan) {
	if plan.GetStatus().GetUnhelpedPods()["QUEUE_QUOTA"] > 0 {
		w.cluster.With(func(*simcluster.Store) { w.audit.tally.heldByQuota = 1 })
	}
}

// intended reports whether a stored ledger asks, or lately asked, for one of these states of the node.
func (a *auditor) intended(node string, states ...string) bool {
	for _, state := range states {
		if time.Since(a.intents[state+" "+node]) <= a.staleness() {
			return true
		}
	}
	return false
}

func (a *auditor) nodeChanged(change simcluster.Change) {
	before, _ := change.Old.(*corev1.Node)
	after, _ := change.New.(*corev1.Node)
	node := cmp.Or(after, before)
	if hasTaint(after, keys.ToBeDeletedTaint) {
		a.spoil(node.Name, node.Labels[poolLabel])
	} else if hasTaint(before, keys.ToBeDeletedTaint) && simcluster.NodeReady(node) || after == nil {
		a.spoilFor(node.Name, node.Labels[poolLabel], 0)
	}
	gained := func(key string) bool { return hasTaint(after, key) && !hasTaint(before, key) }
	switch {
	case change.Actor == "":
		if before == nil {
			a.world.note("%s registers", node.Name)
		}
	case after == nil:
		a.world.note("%s deletes the Node %s", change.Actor, node.Name)
		if !a.intended(node.Name, "gone") {
			a.report(writesCommitted, "%s deleted the Node %s", change.Actor, node.Name)
		}
	default:
		a.world.note("%s leaves %s with hard taint %t, soft taint %t", change.Actor, node.Name, hasTaint(after, keys.ToBeDeletedTaint), hasTaint(after, keys.DeletionCandidateTaint))
		if gained(keys.EscalatorTaint) {
			a.tally.policyTaints++
		}
		untainted := hasTaint(before, keys.EscalatorTaint) && !hasTaint(after, keys.EscalatorTaint)
		if untainted {
			a.tally.policyUntaints++
		}
		if gained(keys.EscalatorTaint) && !a.intended(node.Name, "taint") || untainted && !a.intended(node.Name, "untaint") ||
			gained(keys.ToBeDeletedTaint) && !a.intended(node.Name, "draining", "drained", "deleting", "gone", "doomed") ||
			gained(keys.DeletionCandidateTaint) && !a.intended(node.Name, "unneeded") {
			a.report(writesCommitted, "%s tainted %s", change.Actor, node.Name)
		}
	}
}

func (a *auditor) podChanged(change simcluster.Change, pod *corev1.Pod) {
	before, _ := change.Old.(*corev1.Pod)
	after, _ := change.New.(*corev1.Pod)
	a.countPod(before, -1)
	a.countPod(after, 1)
	if change.Actor == "" {
		return
	}
	a.tally.evictions++
	a.world.note("%s evicts %s from %s", change.Actor, pod.Name, pod.Spec.NodeName)
	if !a.intended(pod.Spec.NodeName, "draining") {
		a.report(writesCommitted, "%s evicted %s from %s", change.Actor, pod.Name, pod.Spec.NodeName)
	}
	// After its hard period the policy evicts a pod that has no controller.
	if protected(pod) && (len(pod.OwnerReferences) > 0 || !a.world.has(policy, poolOf(pod))) {
		a.report(sparesPods, "%s evicted %s", change.Actor, pod.Name)
	}
}

func callIntent(group string, call *pb.Call) string {
	what := fmt.Sprintf("%d to %d", call.GetFrom(), call.GetTo())
	if call.GetKind() == pb.CallKind_CALL_KIND_DELETE_INSTANCES {
		what = "delete"
		for _, instance := range call.GetInstances() {
			what += " " + instance.GetName()
		}
	}
	return fmt.Sprintf("call %s: %s %s by %s", call.GetId(), group, what, call.GetNotAfter().AsTime().Format("04:05.000"))
}

// callOf returns the call that a provider request makes, or nil for a read.
func callOf(request any) (group string, call *pb.Call) {
	switch r := request.(type) {
	case *providerv1.GrowRequest:
		return r.GetGroup(), &pb.Call{Id: r.GetId(), NotAfter: r.GetNotAfter(), From: r.GetFrom(), To: r.GetTo()}
	case *providerv1.CancelGrowthRequest:
		return r.GetGroup(), &pb.Call{Id: r.GetId(), NotAfter: r.GetNotAfter(), From: r.GetFrom(), To: r.GetTo()}
	case *providerv1.DeleteInstancesRequest:
		call := &pb.Call{Id: r.GetId(), NotAfter: r.GetNotAfter(), Kind: pb.CallKind_CALL_KIND_DELETE_INSTANCES}
		for _, name := range r.GetInstances() {
			call.Instances = append(call.Instances, &pb.CallInstance{Name: name})
		}
		return r.GetGroup(), call
	}
	return "", nil
}

func (w *world) auditRequest(group string, call *pb.Call) {
	w.cluster.With(func(*simcluster.Store) {
		if intent := callIntent(group, call); w.audit.intents[intent].IsZero() {
			w.audit.report(callsCommitted, "the plugin got the %s", intent)
		}
	})
}

// spoil notes a machine that takes no pods, so that another may be bought in its place.
func (a *auditor) spoil(name, pool string) {
	a.spoilFor(name, pool, time.Hour)
}

func (a *auditor) spoilFor(name, pool string, length time.Duration) {
	a.spoiled[spoilage{name, pool}] = time.Now().Add(length)
}

// resized judges a change of a group's target.
func (a *auditor) resized(g *group, before int32, call *pb.Call) {
	a.lastResize = time.Now()
	if time.Now().After(call.GetNotAfter().AsTime()) {
		a.report(callsCommitted, "call %s took effect after it expired", call.GetId())
	}
	var total, inPool int
	for _, other := range a.world.cloud.groups {
		total += int(other.target)
		if other.pool == g.pool {
			inPool += int(other.target)
		}
	}
	if g.target < g.min || g.target > g.max || total > a.world.settings.MaxNodesTotal {
		a.report(keepsLimits, "%s has %d of %d to %d machines, and the cluster %d of %d", g.name, g.target, g.min, g.max, total, a.world.settings.MaxNodesTotal)
	}
	if g.target <= before {
		if call.GetKind() != pb.CallKind_CALL_KIND_DELETE_INSTANCES {
			a.tally.cancellations++
		}
		return
	}
	a.tally.growths++
	if a.grown[call.GetId()] {
		a.report(growsOnce, "call %s grew %s again", call.GetId(), g.name)
	}
	a.grown[call.GetId()] = true
	if due := max(a.due[call.GetId()], a.mostNeeded(g.pool)); inPool > due {
		a.report(buysWhatIsDue, "the pool %s has %d machines, and could need no more than %d", g.pool, inPool, due)
	}
}

// deleting judges the deletion of a machine.
func (a *auditor) deleting(s *simcluster.Store, g *group, m *machine) {
	a.tally.deletions++
	for _, removal := range a.ledger.GetRemovals() {
		switch {
		case removal.GetInstance() != m.name:
		case removal.GetReason() == "replaced":
			a.tally.replaced++
		case removal.GetReason() == "policy":
			a.tally.policyRemovals++
		}
	}
	a.spoilFor(m.name, g.pool, 0)
	node := simcluster.Get[*corev1.Node](s, "", m.name)
	if node == nil || !simcluster.NodeReady(node) {
		return // The pods of a crashed machine are dead already.
	}
	// No autoscaler can stop a machine from registering, and taking pods, while its deletion for
	// never registering is on the way.
	if m.overdue && time.Since(node.CreationTimestamp.Time) < a.staleness()+a.world.settings.ProviderCallValidity {
		return
	}
	for _, pod := range podsOn(s, m.name) {
		if pod.DeletionTimestamp == nil {
			a.report(sparesPods, "%s was deleted with %s on it", m.name, pod.Name)
		}
	}
}
