package agent_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/kube/trim"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func TestChangesFollowTheSnapshot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newPod("moves", ""), newPod("goes", "a"))
		w.start(agent.Config{Cluster: "east"})
		w.put(newPod("moves", "a"), newPod("comes", "a"))
		w.remove(w.pod("goes"))
		w.wait(time.Second)
		st := w.stream()
		if st.received[0].GetHello().GetCluster() != "east" || len(st.pods) != 2 || st.pods["comes"] == nil || st.pods["moves"].GetNodeName() != "a" {
			w.Fatalf("the server got %v", st.received)
		}

		sent := len(st.received)
		w.put(newPod("comes", "a", annotated("unrelated", "change")), newNode("a", func(node *corev1.Node) {
			node.Status.Conditions[0].LastHeartbeatTime = metav1.Now()
		}))
		w.wait(time.Minute)
		if extra := w.stream().received[sent:]; len(extra) > 0 {
			w.Errorf("changes that do not matter were sent: %v", extra)
		}
	})
}

func TestAChangeToOneReplicaIsSentWholeAndSparesTheOthers(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newPod("same", "a"), newPod("changes", "a"))
		w.start(agent.Config{})
		for name, change := range map[string]func(*corev1.Pod){
			"labels":      func(pod *corev1.Pod) { pod.Labels = map[string]string{"track": "canary"} },
			"annotations": annotated(keys.SafeToEvict, "false"),
			"spec":        func(pod *corev1.Pod) { pod.Spec.Tolerations = []corev1.Toleration{{Key: "spot"}} },
		} {
			w.put(newPod("changes", "a"))
			w.wait(time.Second)
			w.put(newPod("changes", "a", change))
			w.wait(time.Second)
			for _, pod := range []string{"same", "changes"} {
				if got, want := w.stream().pods[pod], trim.Pod(w.pod(pod)); !proto.Equal(got, want) {
					w.Errorf("after a change of %s the server has %v, want %v", name, got, want)
				}
			}
		}
	})
}

func TestChangesAreSentBeforeTheLedgerThatFollowsThem(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(agent.Config{})
		w.put(newPod("new", ""))
		w.wait(0)
		w.commit(anyChange)
		last := w.stream().received[len(w.stream().received)-2:]
		if len(last[0].GetDelta().GetDelta().GetPods()) != 1 || last[1].GetCommitted().GetRound() != 1 {
			w.Errorf("the last messages are %v", last)
		}
	})
}

func TestANewStreamGetsEverythingAgainInChunks(t *testing.T) {
	inWorld(t, func(w *world) {
		const pods = 1200
		for i := range pods {
			w.put(newPod(fmt.Sprint("pod-", i), "", annotated(keys.YuniKornQueue, strings.Repeat("q", 4000))))
		}
		w.start(agent.Config{})
		w.commit(anyChange)
		w.stream().hangUp()
		w.remove(w.pod("pod-0"))
		w.wait(time.Second)
		st := w.stream()
		if len(w.streams()) != 2 || len(st.pods) != pods-1 || !proto.Equal(st.committed, w.stored()) {
			w.Fatalf("stream %d has %d pods and the ledger %v", len(w.streams()), len(st.pods), st.committed)
		}
		for _, request := range st.received {
			if size := proto.Size(request); size > 2<<20 {
				w.Errorf("a message has %d bytes", size)
			}
		}
	})
}

func TestASilentServerIsLeft(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(agent.Config{})
		w.wait(4 * time.Minute)
		w.propose(nil)
		w.wait(4 * time.Minute)
		kept := len(w.streams())
		w.wait(2 * time.Minute)
		if kept != 1 || len(w.streams()) != 2 {
			w.Errorf("there were %d and then %d streams, want 1 and 2", kept, len(w.streams()))
		}
	})
}

func TestNothingIsSentOfAClusterThatCannotBeWatchedWhole(t *testing.T) {
	inWorld(t, func(w *world) {
		leader := w.start(agent.Config{})
		standby := w.start(agent.Config{})
		standby.through(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if strings.HasSuffix(request.URL.Path, "/poddisruptionbudgets") {
				return nil, errCut
			}
			return next.RoundTrip(request)
		})
		leader.kill()
		w.wait(time.Minute)
		if len(w.streams()) != 1 || standby.logs.FilterMessage("cannot watch disruption budgets").Len() == 0 {
			w.Fatal("want no new stream, and a warning that names the kind")
		}
		standby.intercept.Store(nil)
		w.wait(5 * time.Second)
		if len(w.streams()) != 2 {
			w.Error("the agent did not connect once it could")
		}
	})
}

func TestABrokenWatchStopsCommitsUntilItHasCaughtUp(t *testing.T) {
	inWorld(t, func(w *world) {
		client := fake.NewClientset(newPod("goes", ""))
		watcher, broken := watch.NewRaceFreeFake(), make(chan struct{}, 1)
		client.PrependWatchReactor("pods", func(clienttesting.Action) (bool, watch.Interface, error) {
			if len(broken) > 0 {
				return true, nil, errCut
			}
			return !watcher.IsStopped(), watcher, nil
		})
		w.start(agent.Config{Client: client})
		broken <- struct{}{}
		watcher.Stop()
		if err := client.CoreV1().Pods("default").Delete(w.Context(), "goes", metav1.DeleteOptions{}); err != nil {
			w.Fatal(err)
		}
		w.wait(time.Minute)
		if w.propose(anyChange) {
			w.Error("a decision on a stale cluster was committed")
		}
		<-broken
		w.wait(5 * time.Second)
		w.commit(anyChange)
		if len(w.stream().pods) > 0 {
			w.Error("the server still has the deleted pod")
		}
	})
}

func TestTextThatIsNotUTF8HidesNoPod(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newPod("odd", "", annotated(keys.YuniKornQueue, "root.\xff")))
		w.start(agent.Config{})
		if got := w.stream().pods["odd"].GetAnnotations()[keys.YuniKornQueue]; got != "root.\ufffd" {
			w.Errorf("the queue is %q", got)
		}
	})
}

// secretive has one object of each watched kind, with the secret wherever users put such things.
func secretive(secret string) []runtime.Object {
	meta := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: namespace, Name: name, Finalizers: []string{secret},
			Annotations:   map[string]string{corev1.LastAppliedConfigAnnotation: secret, secret: "", "yunikorn.apache.org/user.info": secret},
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: secret}},
		}
	}
	container := corev1.Container{
		Name: secret, Image: secret, Command: []string{secret}, Args: []string{secret}, WorkingDir: secret,
		Env:           []corev1.EnvVar{{Name: secret, Value: secret}},
		LivenessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{secret}}}},
	}
	pod := newPod("web", "a")
	pod.Annotations = meta("", "").Annotations
	pod.Annotations[keys.YuniKornTaskGroups] = `[{"name": "workers", "minMember": 2, "annotations": {"token": "` + secret + `"}}]`
	pod.Spec.Containers, pod.Spec.InitContainers = []corev1.Container{container}, []corev1.Container{container}
	pod.Spec.ServiceAccountName, pod.Status.Message = secret, secret
	pod.Spec.Volumes = []corev1.Volume{{Name: secret, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}}}
	node := newNode("a")
	node.Annotations = meta("", "").Annotations
	node.Status.Images, node.Status.Addresses = []corev1.ContainerImage{{Names: []string{secret}}}, []corev1.NodeAddress{{Address: secret}}
	budget := newBudget("web", 0, 1)
	budget.ObjectMeta = meta("default", "web")
	data := map[string]string{keys.PriorityKey: "1: [a]", keys.YuniKornQueuesKey: "partitions: []", "password": secret}
	return []runtime.Object{
		pod, node, budget, newPod("broken", "", annotated(keys.YuniKornTaskGroups, "{"+secret)),
		&appsv1.DaemonSet{ObjectMeta: meta("default", "logs"), Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: meta("", ""), Spec: pod.Spec}}},
		&corev1.Namespace{ObjectMeta: meta("", "default")},
		&corev1.PersistentVolumeClaim{ObjectMeta: meta("default", "data")},
		&corev1.PersistentVolume{ObjectMeta: meta("", "disk"), Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: corev1.PersistentVolumeSource{
			CSI: &corev1.CSIPersistentVolumeSource{Driver: "disks", VolumeHandle: secret, VolumeAttributes: map[string]string{"key": secret}},
		}}},
		&storagev1.StorageClass{ObjectMeta: meta("", "fast"), Parameters: map[string]string{"key": secret}},
		&storagev1.CSINode{ObjectMeta: meta("", "a"), Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: "disks", NodeID: secret}}}},
		&corev1.ConfigMap{ObjectMeta: meta("kube-system", keys.PriorityConfigMap), Data: data},
		&corev1.ConfigMap{ObjectMeta: meta("yunikorn", keys.YuniKornConfigMap), Data: data},
		&corev1.ConfigMap{ObjectMeta: meta("yunikorn", keys.YuniKornDefaultsConfigMap), Data: data},
	}
}

func TestSecretsReachNeitherTheWireNorTheLog(t *testing.T) {
	inWorld(t, func(w *world) {
		const secret = "hunter2"
		objects := secretive(secret)
		unrelated := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "other"}, Data: map[string]string{keys.PriorityKey: secret}}
		client := fake.NewClientset(append(slices.Clone(objects), unrelated)...)
		client.PrependReactor("create", "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errCut })
		p := w.start(agent.Config{Client: client, YuniKornNamespace: "yunikorn"})
		if w.stream().objects != len(objects) {
			w.Fatalf("the snapshot has %d objects, want %d", w.stream().objects, len(objects))
		}
		// A drain reads whole pods, and its failure is logged, stored and sent.
		w.commit(removing("a"))
		w.wait(3 * time.Minute)
		if got := removalOf(w.stream().committed, "a"); got.GetPhase() != failed || got.GetEvictingSince() == nil {
			w.Fatalf("the removal is %v", got)
		}
		for _, request := range w.stream().received {
			if wire, err := proto.Marshal(request); err != nil || strings.Contains(string(wire), secret) {
				w.Errorf("the secret is in %v (%v)", request, err)
			}
		}
		for _, entry := range p.logs.All() {
			if line := fmt.Sprint(entry.Message, entry.ContextMap()); strings.Contains(line, secret) {
				w.Errorf("the secret is in the log: %s", line)
			}
		}
	})
}

func TestOnlyTheNamedConfigMapsAreSent(t *testing.T) {
	inWorld(t, func(w *world) {
		configMap := func(namespace, name, key string) *corev1.ConfigMap {
			return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string]string{key: "text"}}
		}
		w.start(agent.Config{YuniKornNamespace: "yunikorn"})
		w.put(configMap("yunikorn", keys.YuniKornConfigMap, keys.YuniKornQueuesKey),
			configMap("tenant", keys.YuniKornConfigMap, keys.YuniKornQueuesKey), configMap("tenant", keys.PriorityConfigMap, keys.PriorityKey))
		w.wait(time.Second)
		received := w.stream().received
		want := &pb.Delta{ConfigMaps: []*pb.ConfigMap{{Namespace: "yunikorn", Name: keys.YuniKornConfigMap, Data: map[string]string{keys.YuniKornQueuesKey: "text"}}}}
		if got := received[len(received)-1].GetDelta().GetDelta(); !proto.Equal(got, want) {
			w.Errorf("got %v, want %v", got, want)
		}
	})
}
