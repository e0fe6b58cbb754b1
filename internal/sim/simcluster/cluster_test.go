package simcluster_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
)

type fixture struct {
	*testing.T
	*simcluster.Cluster
	client kubernetes.Interface
}

func simulate(t *testing.T, options simcluster.Options, test func(context.Context, fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cluster := simcluster.New(options)
		go cluster.Run(t.Context())
		test(t.Context(), fixture{t, cluster, must(cluster.Client("test", nil))})
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (f fixture) put(objects ...simcluster.Object) {
	f.With(func(s *simcluster.Store) {
		for _, object := range objects {
			s.Put(object)
		}
	})
	synctest.Wait()
}

func (f fixture) pods(fieldSelector string) []corev1.Pod {
	synctest.Wait()
	return must(f.client.CoreV1().Pods("").List(f.Context(), metav1.ListOptions{FieldSelector: fieldSelector})).Items
}

func (f fixture) wantPods(fieldSelector string, want int) {
	f.Helper()
	if got := len(f.pods(fieldSelector)); got != want {
		f.Fatalf("%d pods have %q, want %d", got, fieldSelector, want)
	}
}

func (f fixture) wantError(err error, is func(error) bool) {
	f.Helper()
	if !is(err) {
		f.Fatalf("wrong outcome: %v", err)
	}
}

func succeeded(err error) bool { return err == nil }

func cpus(count string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(count)}
}

func node(name string, taints ...corev1.Taint) *corev1.Node {
	size := cpus("2")
	size[corev1.ResourcePods] = resource.MustParse("110")
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}},
		Spec:       corev1.NodeSpec{Taints: taints},
		Status:     corev1.NodeStatus{Allocatable: size},
	}
}

func TestWritesCompareAndSwap(t *testing.T) {
	simulate(t, simcluster.Options{}, func(ctx context.Context, f fixture) {
		maps := f.client.CoreV1().ConfigMaps("ns")
		fresh := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "m"}}
		first := must(maps.Create(ctx, fresh, metav1.CreateOptions{}))
		_, err := maps.Create(ctx, fresh, metav1.CreateOptions{})
		f.wantError(err, apierrors.IsAlreadyExists)

		second := must(maps.Update(ctx, first, metav1.UpdateOptions{}))
		_, err = maps.Update(ctx, first, metav1.UpdateOptions{})
		f.wantError(err, apierrors.IsConflict)

		second.Data = map[string]string{"big": strings.Repeat("x", 1<<20+1)}
		_, err = maps.Update(ctx, second, metav1.UpdateOptions{})
		f.wantError(err, apierrors.IsInvalid)

		f.wantError(maps.Delete(ctx, "m", *metav1.NewPreconditionDeleteOptions("other")), apierrors.IsConflict)
		f.wantError(maps.Delete(ctx, "m", *metav1.NewPreconditionDeleteOptions(string(first.UID))), succeeded)
		_, err = maps.Get(ctx, "m", metav1.GetOptions{})
		f.wantError(err, apierrors.IsNotFound)
	})
}

func TestPatchesAndStatus(t *testing.T) {
	simulate(t, simcluster.Options{}, func(ctx context.Context, f fixture) {
		f.put(node("a"))
		nodes := f.client.CoreV1().Nodes()
		patch := func(kind types.PatchType, body string, subresource ...string) error {
			_, err := nodes.Patch(ctx, "a", kind, []byte(body), metav1.PatchOptions{}, subresource...)
			return err
		}
		f.wantError(patch(types.MergePatchType, `{"metadata":{"resourceVersion":"1"}}`), apierrors.IsConflict)
		f.wantError(patch(types.JSONPatchType, `[{"op":"test","path":"/metadata/uid","value":"x"}]`), apierrors.IsInvalid)
		f.wantError(patch(types.MergePatchType, `{"spec":{"taints":[{"key":"k"},{"key":"k"}]}}`), apierrors.IsInvalid)
		f.wantError(patch(types.StrategicMergePatchType, `{"spec":{"providerID":"kept"},"status":{"phase":"lost"}}`), succeeded)
		f.wantError(patch(types.MergePatchType, `{"spec":{"providerID":"lost"},"status":{"allocatable":{"cpu":"9"}}}`, "status"), succeeded)
		got := must(nodes.Get(ctx, "a", metav1.GetOptions{}))
		if got.Spec.ProviderID != "kept" || got.Status.Phase != "" || got.Status.Allocatable.Cpu().Value() != 9 {
			f.Fatalf("got %v", got)
		}
	})
}

func TestSlowWatchLosesNothing(t *testing.T) {
	const writes = 5000
	simulate(t, simcluster.Options{}, func(ctx context.Context, f fixture) {
		maps := f.client.CoreV1().ConfigMaps("ns")
		write := func(i int) {
			f.put(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: fmt.Sprint(i)}})
		}
		from := metav1.ListOptions{ResourceVersion: must(maps.List(ctx, metav1.ListOptions{})).ResourceVersion}
		write(0)
		events := must(maps.Watch(ctx, from))
		defer events.Stop()
		for i := 1; i < writes; i++ {
			write(i)
		}
		for i := range writes {
			if got, _ := (<-events.ResultChan()).Object.(*corev1.ConfigMap); got.Name != fmt.Sprint(i) {
				f.Fatalf("event %d is for %s", i, got.Name)
			}
		}
		_, err := maps.Watch(ctx, from)
		f.wantError(err, apierrors.IsResourceExpired)
	})
}

func TestWatchFollowsItsSelector(t *testing.T) {
	simulate(t, simcluster.Options{}, func(ctx context.Context, f fixture) {
		events := must(f.client.CoreV1().Pods("").Watch(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName="}))
		defer events.Stop()
		f.put(simcluster.ReplicaSet("web", 1, cpus("1")))
		f.put(node("a"))
		for _, want := range []watch.EventType{watch.Added, watch.Modified, watch.Deleted} {
			if got := (<-events.ResultChan()).Type; got != want {
				f.Fatalf("got %s, want %s", got, want)
			}
		}
		_, err := f.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.typo=x"})
		f.wantError(err, apierrors.IsBadRequest)
	})
}

func TestInformerSeesOldAndNewObjects(t *testing.T) {
	simulate(t, simcluster.Options{}, func(ctx context.Context, f fixture) {
		f.put(node("old"))
		factory := informers.NewSharedInformerFactory(f.client, 0)
		cache := factory.Core().V1().Nodes().Informer().GetStore()
		factory.Start(ctx.Done())
		factory.WaitForCacheSync(ctx.Done())
		f.put(node("new"))
		if got := cache.ListKeys(); len(got) != 2 {
			f.Fatalf("the cache holds %v", got)
		}
	})
}

func TestPodsRunWhereTheyFit(t *testing.T) {
	options := simcluster.Options{NodeStart: time.Minute, PodStart: time.Second, PodStop: time.Second}
	simulate(t, options, func(ctx context.Context, f fixture) {
		picky := simcluster.ReplicaSet("picky", 1, cpus("0"))
		picky.Spec.Template.Spec.NodeSelector = map[string]string{"name": "absent"}
		daemon := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "logs"}}
		f.put(node("a"), node("b", corev1.Taint{Key: "k", Effect: corev1.TaintEffectNoSchedule}),
			simcluster.ReplicaSet("web", 3, cpus("1")), picky, daemon)
		f.wantPods("status.phase=Running", 0)

		time.Sleep(2 * time.Minute)
		f.wantPods("spec.nodeName=a,status.phase=Running", 3)
		f.wantPods("spec.nodeName=", 2)
		for _, pod := range f.pods("spec.nodeName=") {
			if pod.Status.Conditions[0].Reason != corev1.PodReasonUnschedulable {
				f.Fatalf("%s has %v", pod.Name, pod.Status.Conditions)
			}
		}

		f.With(func(s *simcluster.Store) { s.Scale("web", 1) })
		time.Sleep(time.Minute)
		f.wantPods("spec.nodeName=a", 2)
		f.wantPods("spec.nodeName=", 1)

		f.With(func(s *simcluster.Store) { s.StopKubelet("a"); s.Scale("web", 0) })
		time.Sleep(time.Hour)
		f.wantPods("spec.nodeName=a", 2)
		f.wantError(f.client.CoreV1().Nodes().Delete(ctx, "a", metav1.DeleteOptions{}), succeeded)
		f.wantPods("spec.nodeName=a", 0)
	})
}

func TestPodLandsOnNodeTaintedDuringBinding(t *testing.T) {
	simulate(t, simcluster.Options{Bind: time.Second}, func(_ context.Context, f fixture) {
		f.put(node("a"), simcluster.ReplicaSet("web", 1, cpus("1")))
		f.put(node("a", corev1.Taint{Key: "k", Effect: corev1.TaintEffectNoSchedule}))
		f.wantPods("spec.nodeName=a", 0)
		time.Sleep(time.Second)
		f.wantPods("spec.nodeName=a", 1)
	})
}

func TestEvictionKeepsTheBudget(t *testing.T) {
	var evictor string
	options := simcluster.Options{PodStart: time.Second, PodStop: time.Second, Observe: func(_ *simcluster.Store, c simcluster.Change) {
		if c.New != nil && c.New.GetDeletionTimestamp() != nil {
			evictor = c.Actor
		}
	}}
	simulate(t, options, func(ctx context.Context, f fixture) {
		web := simcluster.ReplicaSet("web", 2, cpus("1"))
		f.put(node("a"), node("b"), web, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: web.Spec.Selector, MaxUnavailable: new(intstr.FromInt32(1))},
		})
		time.Sleep(time.Minute)
		pods := f.pods("")
		evict := func(name string, uid types.UID) error {
			return f.client.PolicyV1().Evictions("default").Evict(ctx, &policyv1.Eviction{
				ObjectMeta:    metav1.ObjectMeta{Namespace: "default", Name: name},
				DeleteOptions: metav1.NewPreconditionDeleteOptions(string(uid)),
			})
		}
		f.wantError(evict(pods[0].Name, "other"), apierrors.IsConflict)
		f.wantError(evict(pods[0].Name, pods[0].UID), succeeded)
		f.wantError(evict(pods[1].Name, pods[1].UID), apierrors.IsTooManyRequests)
		f.wantPods("", 3)
		if status := must(f.client.PolicyV1().PodDisruptionBudgets("default").Get(ctx, "web", metav1.GetOptions{})).Status; status.DisruptionsAllowed != 0 || status.CurrentHealthy != 1 {
			f.Fatalf("the budget shows %v", status)
		}
		time.Sleep(time.Minute)
		f.wantError(evict(pods[0].Name, pods[0].UID), apierrors.IsNotFound)
		f.wantError(evict(pods[1].Name, pods[1].UID), succeeded)
		if evictor != "test" {
			f.Fatalf("the eviction was attributed to %q", evictor)
		}
	})
}

func TestATolerationCanBeAddedButNotTakenAway(t *testing.T) {
	simulate(t, simcluster.Options{}, func(ctx context.Context, f fixture) {
		f.put(node("a", corev1.Taint{Key: "held", Value: "1", Effect: corev1.TaintEffectNoSchedule}), simcluster.ReplicaSet("web", 1, cpus("1")))
		name := f.pods("spec.nodeName=")[0].Name
		tolerate := func(value string) error {
			patch := fmt.Appendf(nil, `[{"op": "add", "path": "/spec/tolerations", "value": [{"key": "held", "value": %q}]}]`, value)
			_, err := f.client.CoreV1().Pods(metav1.NamespaceDefault).Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{})
			return err
		}
		f.wantError(tolerate("1"), succeeded)
		f.wantPods("spec.nodeName=a", 1)
		f.wantError(tolerate("2"), apierrors.IsInvalid)
	})
}
