package kwok

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-dev/plimsoll/internal/files/groupfile"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/kube/templatenode"
)

// newNode is Ready from the start, so that it serves with or without a kwok controller.
func newNode(g groupfile.Group, m machine, withGPUs bool) *corev1.Node {
	node := templatenode.New(m.Name, g.Template)
	node.Annotations = map[string]string{"kwok.x-k8s.io/node": "fake"}
	node.Spec.ProviderID = m.providerID()
	if !withGPUs {
		for _, name := range keys.GPUResources() {
			delete(node.Status.Allocatable, corev1.ResourceName(name))
			delete(node.Status.Capacity, corev1.ResourceName(name))
		}
	}
	return node
}

func lacksGPUs(node *corev1.Node, g groupfile.Group) bool {
	for _, name := range keys.GPUResources() {
		_, promised := g.Template.GetAllocatable()[name]
		if _, shown := node.Status.Allocatable[corev1.ResourceName(name)]; promised && !shown {
			return true
		}
	}
	return false
}

func (c *Cloud) createNode(ctx context.Context, node *corev1.Node) error {
	if _, err := c.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create node %s: %w", node.Name, err)
	}
	return nil
}

func (c *Cloud) deleteNode(ctx context.Context, m machine) error {
	if err := c.client.CoreV1().Nodes().Delete(ctx, m.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete node %s: %w", m.Name, err)
	}
	return nil
}

func (c *Cloud) showGPUs(ctx context.Context, g groupfile.Group, m machine) error {
	whole := newNode(g, m, true).Status
	patch, err := json.Marshal(map[string]any{"status": map[string]any{"allocatable": whole.Allocatable, "capacity": whole.Capacity}})
	if err != nil {
		return err
	}
	_, err = c.client.CoreV1().Nodes().Patch(ctx, m.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("add GPUs to node %s: %w", m.Name, err)
	}
	return nil
}
