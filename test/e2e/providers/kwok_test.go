//go:build e2e

package providers

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
	"github.com/plimsoll-dev/plimsoll/test/rig"
)

const groups = `gpuLabel: accelerator
nodeGroups:
- {name: cheap, maxSize: 10, pricePerHour: 0.1, template: {allocatable: {cpu: 4, memory: 16Gi}}}
- {name: general, maxSize: 300, pricePerHour: 0.2, template: {allocatable: {cpu: 4, memory: 16Gi}}}
- {name: gpu, maxSize: 10, pricePerHour: 2, template: {allocatable: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}, labels: {accelerator: t4}}}`

func startKwok(t *testing.T, c *rig.Cluster, args ...string) (string, *rig.Process) {
	t.Helper()
	return startPlugin(t, &c.Processes, "kwok", append(args, "--kubeconfig", c.Kubeconfig, "--groups", write(t, &c.Processes, "groups.yaml", groups))...)
}

// waitForGroup waits until a group's target, instances and nodes are all of one number.
func waitForGroup(t *testing.T, c *rig.Cluster, plugin providerv1.ProviderServiceClient, name string, want int) {
	t.Helper()
	must(t, c.Wait(t.Context(), func() error {
		page, err := plugin.ListGroups(t.Context(), &providerv1.ListGroupsRequest{})
		if err != nil {
			return err
		}
		nodes, err := c.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: keys.NodeGroup + "=" + name})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(page.GetGroups(), func(g *providerv1.Group) bool { return g.GetName() == name && g.GetError() == "" })
		if i < 0 {
			return fmt.Errorf("%s is not soundly listed: %v", name, page)
		}
		if g := page.GetGroups()[i]; int(g.GetTargetSize()) != want || len(g.GetInstances()) != want || len(nodes.Items) != want {
			return fmt.Errorf("%s has a target of %d, %d instances and %d nodes; want %d", name, g.GetTargetSize(), len(g.GetInstances()), len(nodes.Items), want)
		}
		return nil
	}))
}

func TestKwok(t *testing.T) {
	c := rig.New(t)
	address, process := startKwok(t, c, "--externalgrpc")
	t.Run("conforms", func(t *testing.T) { conform(t, address, "gpu", "cheap") })
	t.Run("conforms through externalgrpc", func(t *testing.T) {
		adapter, _ := startPlugin(t, &c.Processes, "externalgrpc", "--upstream", address, "--upstream-timeout=1m", "--startup-hold=1s", "--read-nodes", "--kubeconfig", c.Kubeconfig)
		conform(t, adapter, "gpu", "cheap")
	})
	t.Run("survives kill -9 in a scale-up", func(t *testing.T) {
		plugin := dial(t, address)
		request := &providerv1.GrowRequest{Group: "general", To: 200, Id: "one", NotAfter: timestamppb.New(time.Now().Add(time.Hour))}
		for range 3 {
			must(t, c.Wait(t.Context(), func() error {
				_, err := plugin.Grow(t.Context(), request)
				return err
			}))
			time.Sleep(30 * time.Millisecond) // Any moment will do; this one tends to be among the Node writes.
			process.Kill()
			nodes, err := c.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
			must(t, err)
			t.Logf("killed at %d nodes", len(nodes.Items))
			must(t, process.Start())
		}
		waitForGroup(t, c, plugin, "general", 200)
	})
}

// The provider has only the chart's rights, and the rig's kwok controller manages every node.
func TestKwokNodesRegisterNotReady(t *testing.T) {
	const delay = 5 * time.Second
	c := rig.New(t)
	must(t, c.InstallAccounts(t.Context()))
	provider, err := c.StartProvider(t.Context(), []byte(groups), "--ready-delay="+delay.String())
	must(t, err)
	changes, err := c.Client.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0", TimeoutSeconds: new(int64(rig.Patience.Seconds()))})
	must(t, err)
	defer changes.Stop()
	asked := time.Now()
	_, err = dial(t, provider.Address).Grow(t.Context(), &providerv1.GrowRequest{Group: "general", To: 1, Id: "one", NotAfter: timestamppb.New(asked.Add(time.Hour))})
	must(t, err)

	next := func() (ready, tainted bool) {
		node, ok := (<-changes.ResultChan()).Object.(*corev1.Node)
		if !ok {
			t.Fatal("the watch ended before the node was open to pods")
		}
		ready = slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		return ready, slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeNotReady })
	}
	ready, tainted := next()
	if ready || !tainted {
		t.Fatalf("the node registered with ready %v and tainted %v", ready, tainted)
	}
	provider.Kill()
	must(t, provider.Start())
	for tainted {
		if ready, tainted = next(); (ready || !tainted) && time.Since(asked) < delay {
			t.Fatalf("after %v, ready is %v and tainted %v", time.Since(asked), ready, tainted)
		}
	}
	if !ready {
		t.Error("the node lost its taint before it was Ready")
	}
}

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 12
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: app, resources: {requests: {cpu: 1}}}]`

func TestClusterAutoscalerDrivesAKitPlugin(t *testing.T) {
	binary := os.Getenv("CLUSTER_AUTOSCALER")
	if binary == "" {
		t.Skip("set CLUSTER_AUTOSCALER to a Cluster Autoscaler binary that has the externalgrpc provider")
	}
	c := rig.New(t)
	address, _ := startKwok(t, c, "--externalgrpc", "--out-of-stock-later=cheap")
	plugin := dial(t, address)
	_, err := c.Run("cluster-autoscaler", binary, "--kubeconfig", c.Kubeconfig, "--address", rig.FreeAddress(), "--leader-elect=false",
		"--cloud-provider=externalgrpc", "--cloud-config", write(t, &c.Processes, "cloud-config", "address: "+address+"\ngrpc_timeout: 1m"),
		"--expander=price", "--scan-interval=1s", "--scale-down-unneeded-time=2s", "--scale-down-delay-after-add=0s",
		"--unremovable-node-recheck-timeout=1s", "--node-delete-delay-after-taint=1s")
	must(t, err)

	kubectl(t, c, "apply", "-f", write(t, &c.Processes, "web.yaml", deployment))
	waitForGroup(t, c, plugin, "general", 3)
	waitForGroup(t, c, plugin, "cheap", 0)
	kubectl(t, c, "rollout", "status", "deployment/web", "--timeout", rig.Patience.String())
	must(t, c.Wait(t.Context(), func() error {
		if events := kubectl(t, c, "get", "events", "--namespace=kube-system"); !strings.Contains(events, "group cheap") || !strings.Contains(events, "OutOfStock") {
			return fmt.Errorf("the cheapest group was not tried first and seen to fail:\n%s", events)
		}
		return nil
	}))

	kubectl(t, c, "scale", "deployment/web", "--replicas=0")
	waitForGroup(t, c, plugin, "general", 0)
}
