//go:build e2e

package chart

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/plimsoll-dev/plimsoll/internal/kube/hold"
	"github.com/plimsoll-dev/plimsoll/internal/kube/holdclient"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/kube/kubeclient"
	"github.com/plimsoll-dev/plimsoll/test/rig"
)

func TestSteeringItsRightAndItsPolicyAreSwitchedTogether(t *testing.T) {
	for _, tc := range []struct {
		agent, version string
		want           bool
	}{
		{"{}", "1.30.2-eks-1552ad0", true},
		{"{steering: null}", "1.34.0", true},
		{"{steering: false}", "1.34.0", false},
		{"{dryRun: true}", "1.34.0", false},
		{"{}", "1.29.9", false},
	} {
		out := must(rig.Output(t.Context(), must(rig.Program(t.Context(), "helm")), "template", "plimsoll", chartPath(),
			"--kube-version="+tc.version, valuesFlag(t, "{provider: {name: aws}, agent: "+tc.agent+"}")))
		for _, part := range []string{"- --steering", "resources: [pods], verbs: [patch]", "kind: ValidatingAdmissionPolicyBinding", "lift-holds"} {
			if got := bytes.Contains(out, []byte(part)); got != tc.want {
				t.Errorf("with %s on %s, the chart has %q: %t", tc.agent, tc.version, part, got)
			}
		}
	}
}

func (s site) pendingPod(name string, change func(*corev1.Pod)) holdclient.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app"}}},
	}
	change(pod)
	pod = must(s.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(s.t.Context(), pod, metav1.CreateOptions{}))
	return holdclient.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID), Tolerations: len(pod.Spec.Tolerations)}
}

func TestThePolicyLetsTheAgentAddOneTolerationAndNothingElse(t *testing.T) {
	s, ctx := site{rig.New(t), t}, t.Context()
	check(t, s.InstallAccounts(ctx))
	agent := must(kubeclient.Connect(must(s.KubeconfigFor(ctx, rig.Namespace, "plimsoll-agent"))))
	pending := s.pendingPod("pending", func(*corev1.Pod) {})
	patchAs := func(client kubernetes.Interface, pod holdclient.Pod, operations ...string) error {
		_, err := client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.JSONPatchType,
			[]byte("["+strings.Join(operations, ",")+"]"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	patch := func(operations ...string) error { return patchAs(agent, pending, operations...) }
	refusal := func(err error, words string) error {
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), words) {
			return errors.Join(fmt.Errorf("want a refusal that says %q", words), err)
		}
		return nil
	}
	add := func(path, value string) string {
		return fmt.Sprintf(`{"op": "add", "path": %q, "value": %s}`, path, value)
	}
	tolerate := func(fields string) string { return add("/spec/tolerations/-", "{"+fields+"}") }
	const key, effect = `"key": "` + keys.HoldTaint + `", `, `"effect": "NoSchedule"`
	good := tolerate(key + `"operator": "Equal", "value": "abc", ` + effect)

	// A policy takes a moment to come into force.
	check(t, s.Wait(ctx, func() error { return refusal(patch(add("/metadata/labels/a", `"b"`)), "nothing in a pod but") }))
	check(t, patch(good))
	for name, operations := range map[string][]string{
		"an image":      {good, add("/spec/containers/0/image", `"other"`)},
		"a deadline":    {good, add("/spec/activeDeadlineSeconds", "1")},
		"a label":       {good, add("/metadata/labels/app", `"other"`)},
		"no labels":     {good, `{"op": "remove", "path": "/metadata/labels"}`},
		"an annotation": {good, add("/metadata/annotations", `{"a": "b"}`)},
		"a finalizer":   {good, add("/metadata/finalizers", `["example.com/stay"]`)},
		"an owner":      {good, add("/metadata/ownerReferences", `[{"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "1"}]`)},
	} {
		if err := refusal(patch(operations...), "nothing in a pod but"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	for name, operations := range map[string][]string{
		"every taint":    {tolerate(`"operator": "Exists"`)},
		"every hold":     {tolerate(key + `"operator": "Exists", ` + effect)},
		"every effect":   {tolerate(key + `"operator": "Equal", "value": "abc"`)},
		"another taint":  {tolerate(`"key": "dedicated", "operator": "Equal", "value": "abc", ` + effect)},
		"two at once":    {good, good},
		"a shorter wait": {good, add("/spec/tolerations/0/tolerationSeconds", "1")},
	} {
		if err := refusal(patch(operations...), "only add the toleration"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}

	bound := s.pendingPod("bound", func(pod *corev1.Pod) { pod.Spec.NodeName = "somewhere" })
	check(t, refusal(patchAs(agent, bound, good), "a pod that has a node"))
	optedOut := s.pendingPod("opted-out", func(pod *corev1.Pod) { pod.Annotations = map[string]string{keys.Steer: "false"} })
	check(t, refusal(holdclient.Steer(ctx, agent, optedOut, 7), "opted out"))
	for n := range uint64(hold.MaxPerPod) {
		check(t, holdclient.Steer(ctx, agent, pending, ^n))
		pending.Tolerations++
	}
	check(t, refusal(holdclient.Steer(ctx, agent, pending, 7), "eight times"))
	// Nobody else is bound by it.
	check(t, patchAs(s.Client, bound, good))

	policy := must(s.Client.AdmissionregistrationV1().ValidatingAdmissionPolicies().List(ctx, metav1.ListOptions{})).Items[0]
	if checked := policy.Status.TypeChecking; checked != nil && len(checked.ExpressionWarnings) > 0 {
		t.Errorf("the policy has warnings: %v", checked.ExpressionWarnings)
	}
}

func TestUninstallingLiftsTheHolds(t *testing.T) {
	s, ctx := site{rig.New(t), t}, t.Context()
	s.addAgentNodes()
	s.addNode("held", map[string]string{})
	must(s.upgrade("{}"))
	must(s.Kubectl(ctx, "taint", "node", "held", "dedicated=batch:NoSchedule", keys.HoldTaint+"=abc:NoSchedule"))
	must(rig.Build(ctx, "plimsoll")) // The Job has a deadline.
	uninstalled := make(chan error, 1)
	go func() {
		_, err := rig.Output(ctx, must(rig.Program(ctx, "helm")), "uninstall", "plimsoll", "--kubeconfig="+s.Kubeconfig, "--namespace="+rig.Namespace)
		uninstalled <- err
	}()

	pod := s.running("uninstall", 1)[0]
	command, kubeconfig := pod.Spec.Containers[0].Command, must(s.KubeconfigFor(ctx, rig.Namespace, pod.Spec.ServiceAccountName))
	must(rig.Output(ctx, must(rig.Build(ctx, command[0])), append(command[1:], "--kubeconfig="+kubeconfig)...))
	must(s.Client.CoreV1().Pods(rig.Namespace).Patch(ctx, pod.Name, types.MergePatchType,
		[]byte(`{"status": {"phase": "Succeeded", "conditions": null}}`), metav1.PatchOptions{}, "status"))
	check(t, <-uninstalled)

	taints := must(s.Client.CoreV1().Nodes().Get(ctx, "held", metav1.GetOptions{})).Spec.Taints
	if hold.Of(taints) != 0 || !slices.ContainsFunc(taints, func(taint corev1.Taint) bool { return taint.Key == "dedicated" }) {
		t.Errorf("the node is left with the taints %v", taints)
	}
	s.expectRights("uninstall", false, "patch nodes")
	s.expectRights("agent", false, "patch pods")
}
