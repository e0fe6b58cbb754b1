// Package live reads a cluster once through its API server. It only gets and lists.
package live

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/input/manifest"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/kube/trim"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const pageSize = 500

type lister func(context.Context, metav1.ListOptions) (runtime.Object, error)

func listerOf[L runtime.Object](list func(context.Context, metav1.ListOptions) (L, error)) lister {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	}
}

type kind struct {
	plural string
	list   lister
	// without is what goes wrong when the kind cannot be read. Empty when nothing can be planned.
	without string
}

func kinds(client kubernetes.Interface) []kind {
	core, storage := client.CoreV1(), client.StorageV1()
	const volumes = "pods with volumes may be misjudged"
	return []kind{
		{"nodes", listerOf(core.Nodes().List), ""},
		{"pods", listerOf(core.Pods("").List), ""},
		{"daemonsets", listerOf(client.AppsV1().DaemonSets("").List), "new nodes may seem to have more room than they will"},
		{"poddisruptionbudgets", listerOf(client.PolicyV1().PodDisruptionBudgets("").List), "nodes that a budget protects may seem removable"},
		{"namespaces", listerOf(core.Namespaces().List), "namespace selectors and quotas are not applied"},
		{"persistentvolumes", listerOf(core.PersistentVolumes().List), volumes},
		{"persistentvolumeclaims", listerOf(core.PersistentVolumeClaims("").List), volumes},
		{"storageclasses", listerOf(storage.StorageClasses().List), volumes},
		{"csinodes", listerOf(storage.CSINodes().List), "volume attach limits are not applied"},
	}
}

// Read lists the cluster. The ConfigMaps named in own, such as the ledger, come back whole.
// A ConfigMap is taken from namespace if it is there, and otherwise from wherever it is.
func Read(ctx context.Context, client kubernetes.Interface, namespace string, own ...string) (*manifest.Dump, error) {
	dump := &manifest.Dump{Cluster: &pb.Delta{}}
	for _, k := range kinds(client) {
		err := listAll(ctx, k.list, func(object runtime.Object) { trim.Add(dump.Cluster, object) })
		switch {
		case err == nil:
		case k.without != "" && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)):
			dump.Warnings = append(dump.Warnings, fmt.Sprintf("may not list %s, so %s", k.plural, k.without))
		default:
			return nil, fmt.Errorf("listing %s: %w", k.plural, err)
		}
	}
	var forbidden []string
	for _, name := range slices.Concat(own, []string{keys.PriorityConfigMap, keys.YuniKornConfigMap, keys.YuniKornDefaultsConfigMap}) {
		found, err := findConfigMaps(ctx, client, namespace, name)
		if apierrors.IsForbidden(err) {
			forbidden = append(forbidden, name)
		} else if err != nil {
			return nil, fmt.Errorf("reading the ConfigMap %s: %w", name, err)
		}
		for _, configMap := range found {
			if !trim.Add(dump.Cluster, configMap) {
				dump.ConfigMaps = append(dump.ConfigMaps, configMap)
			}
		}
	}
	if len(forbidden) > 0 {
		dump.Warnings = append(dump.Warnings, fmt.Sprintf("may not read the ConfigMaps %q, so it is as if there were none", forbidden))
	}
	return dump, nil
}

// listAll holds one page at a time, since whole pods are many times the size of trimmed ones.
func listAll(ctx context.Context, list lister, visit func(runtime.Object)) error {
	options := metav1.ListOptions{Limit: pageSize}
	for {
		page, err := list(ctx, options)
		if err != nil {
			return err
		}
		if err := meta.EachListItem(page, func(object runtime.Object) error { visit(object); return nil }); err != nil {
			return err
		}
		if options.Continue = page.(metav1.ListInterface).GetContinue(); options.Continue == "" {
			return nil
		}
	}
}

func findConfigMaps(ctx context.Context, client kubernetes.Interface, namespace, name string) ([]*corev1.ConfigMap, error) {
	list, err := client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
	if err == nil {
		var found []*corev1.ConfigMap
		for i := range list.Items {
			if list.Items[i].Namespace == namespace {
				return []*corev1.ConfigMap{&list.Items[i]}, nil
			}
			found = append(found, &list.Items[i])
		}
		return found, nil
	}
	if !apierrors.IsForbidden(err) {
		return nil, err
	}
	switch one, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return []*corev1.ConfigMap{one}, nil
	}
}
