package clustercache

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// addSources names everything that the agent watches, in the order of a snapshot.
func (c *Cache) addSources() {
	client, all := c.options.Client, metav1.NamespaceAll
	core, storage := client.CoreV1(), client.StorageV1()
	add(c, "namespaces", pb.Kind_KIND_NAMESPACE, &corev1.Namespace{}, core.Namespaces())
	c.nodes = add(c, "nodes", pb.Kind_KIND_NODE, &corev1.Node{}, core.Nodes())
	add(c, "CSINodes", pb.Kind_KIND_CSI_NODE, &storagev1.CSINode{}, storage.CSINodes())
	add(c, "storage classes", pb.Kind_KIND_STORAGE_CLASS, &storagev1.StorageClass{}, storage.StorageClasses())
	add(c, "volumes", pb.Kind_KIND_VOLUME, &corev1.PersistentVolume{}, core.PersistentVolumes())
	add(c, "claims", pb.Kind_KIND_CLAIM, &corev1.PersistentVolumeClaim{}, core.PersistentVolumeClaims(all))
	add(c, "DaemonSets", pb.Kind_KIND_DAEMON_SET, &appsv1.DaemonSet{}, client.AppsV1().DaemonSets(all))
	add(c, "disruption budgets", pb.Kind_KIND_BUDGET, &policyv1.PodDisruptionBudget{}, client.PolicyV1().PodDisruptionBudgets(all))
	c.pods = add(c, "pods", pb.Kind_KIND_POD, &corev1.Pod{}, core.Pods(all))

	// Each is watched by name, so that the agent needs no right to read other ConfigMaps.
	configMap := func(namespace, name string) {
		add(c, "the ConfigMap "+namespace+"/"+name, pb.Kind_KIND_CONFIG_MAP, &corev1.ConfigMap{}, core.ConfigMaps(namespace)).only = name
	}
	configMap(c.options.PriorityNamespace, keys.PriorityConfigMap)
	if namespace := c.options.YuniKornNamespace; namespace != "" {
		configMap(namespace, keys.YuniKornConfigMap)
		configMap(namespace, keys.YuniKornDefaultsConfigMap)
	}
}

type resourceClient[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func add[List runtime.Object](c *Cache, name string, kind pb.Kind, example runtime.Object, client resourceClient[List]) *source {
	s := &source{
		cache:   c,
		name:    name,
		kind:    kind,
		example: example,
		listPage: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		openWatch: client.Watch,
		objects:   map[objectName]*object{},
	}
	c.sources = append(c.sources, s)
	return s
}
