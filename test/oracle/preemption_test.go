package oracle

import (
	"context"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// verdictsPerPreemptionSeed sizes this test by the other's setting. A seed gives a verdict for each node.
const verdictsPerPreemptionSeed = 100

func TestPlimsollAgreesOnWhoGetsTheRoomOfExpendablePods(t *testing.T) {
	first := fromEnvironment(t, "ORACLE_SEED", 1)
	seeds := max(fromEnvironment(t, "ORACLE_VERDICTS", defaultVerdicts)/verdictsPerPreemptionSeed, 50)
	var verdicts, preempted, keptOut int
	for seed := first; seed < first+seeds; seed++ {
		objects, pods := crowdedCluster(t, seed)
		for _, pod := range pods {
			objects = append(objects, pod)
		}
		theirs := withScheduler(t, objects, pods, placeOrPreempt)
		ours := placedByPlimsoll(t, objects)
		// The same pods with leave to preempt show whether the policy is what kept one out.
		allowed := placedByPlimsoll(t, blindfolded(objects, on(func(pod *corev1.Pod) { pod.Spec.PreemptionPolicy = nil })))
		for i, pod := range pods {
			key := pod.Namespace + "/" + pod.Name
			if ours[key] != (theirs[i] != refused) {
				t.Errorf("ORACLE_SEED=%d: the scheduler %s, and Plimsoll places it: %t\n%s",
					seed, theirs[i], ours[key], asYAML(pod))
			}
			verdicts++
			if theirs[i] == preempts {
				preempted++
			}
			if theirs[i] == refused && allowed[key] {
				keptOut++
			}
		}
	}
	t.Logf("%d verdicts: %d pods preempt, and %d are kept out by their policy alone", verdicts, preempted, keptOut)
	if preempted == 0 || keptOut == 0 {
		t.Error("preemption was not exercised both ways")
	}
}

// crowdedCluster has one pending pod tied to each node. The scheduler preempts only on the node that
// it tries, so the pods have only rules that end at a node's edge.
func crowdedCluster(t *testing.T, seed int) (objects []runtime.Object, pending []*corev1.Pod) {
	c := newCluster(seed)
	newPod := func(priority int32) *corev1.Pod {
		pod := c.newPod()
		c.addContainer(pod, corev1.ResourceRequirements{Requests: c.size()})
		if c.oneIn(3) {
			hostPorts(c, pod)
		}
		if c.oneIn(4) {
			c.bind(c.mount(pod, ""))
		}
		pod.Spec.Priority = &priority
		return pod
	}
	for _, node := range c.nodes {
		for range 1 + c.IntN(3) {
			pod := newPod(oneOf[int32](c, -100, -100, 0))
			pod.Spec.NodeName, pod.Status.Phase = node.Name, corev1.PodRunning
			objects = append(objects, admit(t, pod))
		}
		pod := newPod(0)
		pod.Spec.NodeSelector, pod.Status = map[string]string{host: node.Name}, c.pending[0].Status
		pod.Spec.PreemptionPolicy = new(oneOf(c, corev1.PreemptNever, corev1.PreemptLowerPriority))
		pending = append(pending, admit(t, pod))
	}
	return slices.Concat(c.objects, objects), pending
}

type outcome string

const (
	binds    outcome = "binds it"
	preempts outcome = "preempts for it"
	refused  outcome = "has no place for it"
)

func placeOrPreempt(ctx context.Context, profile framework.Framework, pod *corev1.Pod, nodes []fwk.NodeInfo) outcome {
	state, statuses := framework.NewCycleState(), map[string]*fwk.Status{}
	if _, status, _ := profile.RunPreFilterPlugins(ctx, state, pod); !status.IsSuccess() {
		return refused
	}
	for _, node := range nodes {
		status := profile.RunFilterPlugins(ctx, state, pod, node)
		if status.IsSuccess() {
			return binds
		}
		statuses[node.Node().Name] = status
	}
	byNode := framework.NewNodeToStatus(statuses, fwk.NewStatus(fwk.UnschedulableAndUnresolvable))
	_, status := profile.RunPostFilterPlugins(ctx, state, pod, byNode)
	if status.IsSuccess() {
		return preempts
	}
	return refused
}

func placedByPlimsoll(t *testing.T, objects []runtime.Object) map[string]bool {
	plan, _, err := indexed(t, objects).Decide(decision.Input{Groups: &pb.Groups{}, Settings: settings.Default(), Now: now})
	if err != nil {
		t.Fatal(err)
	}
	placed := map[string]bool{}
	for _, placement := range plan.GetPlacements() {
		placed[placement.GetPod()] = true
	}
	return placed
}
