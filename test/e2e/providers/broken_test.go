//go:build e2e

package providers

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
	"github.com/plimsoll-dev/plimsoll/test/rig"
)

// impostor takes a dead plugin's place. It lists its groups, or hangs if it has none.
type impostor struct {
	providerv1.UnimplementedProviderServiceServer
	t      *testing.T
	groups []*providerv1.Group
}

func (impostor) GetInfo(context.Context, *providerv1.GetInfoRequest) (*providerv1.GetInfoResponse, error) {
	return &providerv1.GetInfoResponse{Name: "impostor"}, nil
}

func (i impostor) ListGroups(ctx context.Context, _ *providerv1.ListGroupsRequest) (*providerv1.ListGroupsResponse, error) {
	if i.groups == nil {
		<-ctx.Done()
	}
	return &providerv1.ListGroupsResponse{Groups: i.groups}, ctx.Err()
}

func (i impostor) DeleteInstances(_ context.Context, request *providerv1.DeleteInstancesRequest) (*providerv1.DeleteInstancesResponse, error) {
	i.t.Errorf("the broken plugin was asked for a deletion: %v", request)
	return nil, status.Error(codes.Unavailable, "broken")
}

func (i impostor) serve(address string) (stop func()) {
	listener, err := new(net.ListenConfig).Listen(i.t.Context(), "tcp", address)
	must(i.t, err)
	server := grpc.NewServer()
	providerv1.RegisterProviderServiceServer(server, i)
	go func() { _ = server.Serve(listener) }()
	i.t.Cleanup(server.Stop)
	return server.Stop
}

// addPods adds a pod for each name, GROUP-N, that needs a node of that group to itself.
func addPods(t *testing.T, c *rig.Cluster, names ...string) {
	t.Helper()
	var manifest []byte
	for _, name := range names {
		group, _, _ := strings.Cut(name, "-")
		manifest = fmt.Appendf(manifest, `---
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec: {nodeSelector: {%s: %s}, containers: [{name: main, image: app, resources: {requests: {cpu: 3}}}]}
`, name, keys.NodeGroup, group)
	}
	must(t, c.Apply(t.Context(), manifest))
}

func TestABrokenPluginHoldsBackOnlyItsGroups(t *testing.T) {
	c := rig.New(t)
	start := func(groups ...string) (string, *rig.Process) {
		text := "nodeGroups:"
		for _, group := range groups {
			text += "\n- {name: " + group + ", maxSize: 5, template: {allocatable: {cpu: 4, memory: 16Gi}}}"
		}
		return startPlugin(t, &c.Processes, "kwok", "--kubeconfig", c.Kubeconfig, "--groups", write(t, &c.Processes, groups[0]+".yaml", text))
	}
	soundAddress, _ := start("growing", "shrinking")
	brokenAddress, process := start("held")
	sound, broken, server := dial(t, soundAddress), dial(t, brokenAddress), rig.FreeAddress()
	// Each group keeps a node, since none may shrink to where a growth began until that has expired.
	addPods(t, c, "held-0", "held-1", "shrinking-0", "shrinking-1", "shrinking-2", "shrinking-3")
	serve(t, &c.Processes, "server", server, build(t, "plimsoll"), "server", "--listen", server, "--metrics-address=",
		"--provider", "sound="+soundAddress, "--provider", "broken="+brokenAddress, "--scan-interval=500ms",
		"--scale-down-unneeded-time=1s", "--scale-down-delay-after-add=0s", "--node-delete-delay-after-taint=0s")
	_, err := c.Run("agent", build(t, "plimsoll"), "agent", "--kubeconfig", c.Kubeconfig, "--namespace=kube-system", "--server", server, "--metrics-address=")
	must(t, err)
	waitForPods := func() {
		kubectl(t, c, "wait", "--for=condition=Ready", "pods", "--all", "--timeout", rig.Patience.String())
	}
	waitForStatus := func(reason string) {
		must(t, c.Wait(t.Context(), func() error {
			out, err := rig.Output(t.Context(), build(t, "plimsoll"), "status", "--kubeconfig", c.Kubeconfig, "--namespace=kube-system")
			if err == nil && (!strings.Contains(string(out), "provider broken") || !strings.Contains(string(out), reason)) {
				err = fmt.Errorf("the status does not name the provider and %q:\n%s", reason, out)
			}
			return err
		}))
	}
	// By the time that a node of the sound plugin has gone, the other's has been idle for longer.
	steps := 0
	onlyTheSoundGroupsMove := func() {
		addPods(t, c, fmt.Sprint("growing-", steps))
		waitForPods()
		kubectl(t, c, "delete", "--force", fmt.Sprint("pod/shrinking-", steps))
		steps++
		waitForGroup(t, c, sound, "shrinking", 4-steps)
		nodes, err := c.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: keys.NodeGroup + "=held"})
		must(t, err)
		draining := func(node corev1.Node) bool {
			return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoSchedule })
		}
		if len(nodes.Items) != 2 || slices.ContainsFunc(nodes.Items, draining) {
			t.Fatalf("the broken plugin's nodes are not as they were: %v", nodes.Items)
		}
	}

	waitForPods()
	page, err := broken.ListGroups(t.Context(), &providerv1.ListGroupsRequest{})
	must(t, err)
	process.Kill()
	waitForStatus("code = Unavailable")
	kubectl(t, c, "delete", "--force", "pod/held-0")
	onlyTheSoundGroupsMove()

	twin := proto.CloneOf(page.GetGroups()[0])
	twin.Name = "twin"
	for reason, groups := range map[string][]*providerv1.Group{"no answer in time": nil, "is in two groups": append(page.GetGroups(), twin)} {
		stop := impostor{t: t, groups: groups}.serve(brokenAddress)
		waitForStatus(reason)
		onlyTheSoundGroupsMove()
		stop()
	}

	must(t, process.Start())
	waitForGroup(t, c, broken, "held", 1)
}
