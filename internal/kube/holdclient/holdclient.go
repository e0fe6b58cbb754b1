// Package holdclient writes holds to the API server: a node's taint, and a pod's toleration.
package holdclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"

	"github.com/plimsoll-dev/plimsoll/internal/kube/hold"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// Hold taints a node, unless it has a hold already or, as it is now, is not wanted.
func Hold(ctx context.Context, client kubernetes.Interface, name string, id uint64, wanted func(*corev1.Node) bool) error {
	_, err := changeTaints(ctx, client, name, func(node *corev1.Node) ([]corev1.Taint, bool) {
		return append(slices.Clip(node.Spec.Taints), hold.Taint(id)), hold.Of(node.Spec.Taints) == 0 && wanted(node)
	})
	return err
}

// Lift takes the hold off a node, and reports whether it had that one.
func Lift(ctx context.Context, client kubernetes.Interface, name string, id uint64) (lifted bool, _ error) {
	return changeTaints(ctx, client, name, func(node *corev1.Node) ([]corev1.Taint, bool) {
		others := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool { return taint.Key == keys.HoldTaint })
		return others, len(others) < len(node.Spec.Taints) && hold.Of(node.Spec.Taints) == id
	})
}

// LiftAll lifts every hold in the cluster, and returns the names of the nodes that had one.
func LiftAll(ctx context.Context, client kubernetes.Interface) (lifted []string, _ error) {
	return LiftFrom(ctx, client, func(*corev1.Node) bool { return true })
}

// LiftFrom is [LiftAll] for the chosen nodes.
func LiftFrom(ctx context.Context, client kubernetes.Interface, chosen func(*corev1.Node) bool) (lifted []string, _ error) {
	var errs []error
	nodes := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.CoreV1().Nodes().List(ctx, options)
	})
	err := nodes.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		node, _ := object.(*corev1.Node)
		if id := hold.Of(node.Spec.Taints); id != 0 && chosen(node) {
			had, err := Lift(ctx, client, node.Name, id)
			if errs = append(errs, err); had {
				lifted = append(lifted, node.Name)
			}
		}
		return nil
	})
	if err != nil {
		errs = append(errs, fmt.Errorf("listing the nodes: %w", err))
	}
	return lifted, errors.Join(errs...)
}

// changeTaints replaces the whole list, so its patch holds only for the version of the node that was read.
func changeTaints(ctx context.Context, client kubernetes.Interface, name string, change func(*corev1.Node) ([]corev1.Taint, bool)) (changed bool, _ error) {
	nodes := client.CoreV1().Nodes()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var taints []corev1.Taint
		if taints, changed = change(node); !changed {
			return nil
		}
		patch, err := json.Marshal(map[string]any{
			"metadata": map[string]any{"resourceVersion": node.ResourceVersion}, "spec": map[string]any{"taints": taints},
		})
		if err == nil {
			_, err = nodes.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("changing the taints of node %s: %w", name, err)
	}
	return changed && err == nil, nil
}
