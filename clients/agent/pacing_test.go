package agent_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// pacing is a proposal to drain node a within a drain time.
func pacing(drainTime time.Duration) func(*pb.Ledger) {
	return func(l *pb.Ledger) {
		removing("a")(l)
		l.DrainRules.MaxNodeDrainTime = durationpb.New(drainTime)
	}
}

// putReplicas puts web-0, web-1 and so on on node a, under a budget that allows one disruption.
func (w *world) putReplicas(count int32, edits ...func(*corev1.Pod)) {
	w.put(newNode("a"), newNode("b"), newBudget("web", count-1, count))
	for i := range count {
		w.put(newPod(fmt.Sprint("web-", i), "a", edits...))
	}
}

// replace ends an evicted pod, and has its replacement turn Ready elsewhere 90 seconds later.
func (w *world) replace(evicted, next string) {
	w.Helper()
	w.wantEvicted(evicted, true)
	w.remove(w.pod(evicted))
	w.wait(90 * time.Second)
	w.wantEvicted(next, false)
	w.put(newPod("new-"+evicted, "b"))
	w.wait(10 * time.Second)
}

func TestTheEvictionTimeRunsFromTheLastProgress(t *testing.T) {
	inWorld(t, func(w *world) {
		w.putReplicas(4)
		first := w.start(agent.Config{})
		w.commit(pacing(time.Hour))
		w.wait(10 * time.Second)
		w.replace("web-0", "web-1")
		w.replace("web-1", "web-2")
		w.remove(w.pod("web-2"))
		w.wait(time.Minute)
		first.kill()
		w.start(agent.Config{})
		w.wait(50 * time.Second)
		w.wantPhase("a", draining, "")
		w.wait(25 * time.Second)
		w.wantPhase("a", failed, "could not be evicted in 2m0s")
		w.wantEvicted("web-3", false)
	})
}

func TestTheDrainTimeBoundsADrainThatProgresses(t *testing.T) {
	inWorld(t, func(w *world) {
		w.putReplicas(4)
		w.start(agent.Config{})
		w.commit(pacing(3 * time.Minute))
		w.wait(10 * time.Second)
		w.replace("web-0", "web-1")
		w.replace("web-1", "web-2")
		w.wantPhase("a", failed, "could not be evicted in 3m0s")
		w.wantEvicted("web-2", false)
	})
}

func TestTheEvictionTimeStandsWhileAPodTerminates(t *testing.T) {
	for name, comesBack := range map[string]bool{"replaced elsewhere": false, "replaced on the same node": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.putReplicas(2, func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(600)) })
				w.start(agent.Config{})
				w.commit(pacing(time.Hour))
				w.wait(10 * time.Second)
				want := draining
				if comesBack {
					w.put(newPod("tolerant", "a"))
					want = failed
				}
				w.wait(5 * time.Minute)
				w.wantPhase("a", want, "")
			})
		})
	}
}

func TestADrainWaitsOutADipBeforeItBegins(t *testing.T) {
	for name, recovers := range map[string]bool{"it recovers": true, "it does not": false} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				dipped := newBudget("web", 1, 1)
				dipped.Status.ExpectedPods = 2
				w.put(newNode("a"), newNode("b"), newPod("web", "a"), newPod("free", "a", func(p *corev1.Pod) { p.Labels = nil }), dipped)
				w.start(agent.Config{})
				w.commit(pacing(time.Hour))
				w.wait(time.Minute)
				w.wantPhase("a", draining, "")
				if recovers {
					w.put(newPod("back", "b"), newBudget("web", 1, 2))
				}
				w.wait(80 * time.Second)
				w.wantEvicted("web", recovers)
				w.wantEvicted("free", recovers)
				if !recovers {
					w.wantPhase("a", failed, "allows no eviction")
				}
			})
		})
	}
}

func TestEvictionsFollowThePlansOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		bare := func(pod *corev1.Pod) { pod.OwnerReferences = nil }
		w.put(newNode("a"), newPod("bare", "a", requesting("3"), bare, annotated(keys.SafeToEvict, "true")),
			newPod("a-small", "a", requesting("1")), newPod("large", "a", requesting("2")), newPod("choosy", "a"))
		p := w.start(agent.Config{})
		w.commit(removing("a", func(removal *pb.Removal) { removal.EvictFirst = []string{"default/choosy"} }))
		w.wait(10 * time.Second)
		var got []string
		for _, request := range p.made("/eviction") {
			got = append(got, strings.TrimSuffix(strings.TrimPrefix(request, "POST /api/v1/namespaces/default/pods/"), "/eviction"))
		}
		if want := []string{"choosy", "large", "a-small", "bare"}; !slices.Equal(got, want) {
			w.Errorf("the evictions are %q, want %q", got, want)
		}
	})
}

func TestARetryAfterHoldsUpNoOtherEviction(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(newNode("a"), newPod("held", "a"), newPod("other", "a"))
		p := w.start(agent.Config{})
		p.through(func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			if !strings.HasSuffix(request.URL.Path, "/held/eviction") {
				return next.RoundTrip(request)
			}
			return &http.Response{
				StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"10"}}, Body: io.NopCloser(strings.NewReader("")),
			}, nil
		})
		w.commit(removing("a"))
		w.wait(7 * time.Second)
		w.wantEvicted("other", true)
	})
}

func TestAnOldSystemPodGoesOnlyIfTheRulesHaveATimeout(t *testing.T) {
	for name, c := range map[string]struct {
		timeout *durationpb.Duration
		failure string
	}{
		"old enough":      {durationpb.New(time.Hour), ""},
		"too young":       {durationpb.New(3 * time.Hour), "so it stays until"},
		"an older server": {nil, "has no disruption budget"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.put(newNode("a"), newPod("dns", "a", func(pod *corev1.Pod) { pod.Namespace = "kube-system" }))
				w.wait(2 * time.Hour)
				w.start(agent.Config{})
				w.commit(func(l *pb.Ledger) {
					removing("a")(l)
					l.DrainRules.BlockingSystemPodDisruptionTimeout = c.timeout
				})
				w.wait(90 * time.Second)
				want := failed
				if c.failure == "" {
					want = drained
				}
				w.wantPhase("a", want, c.failure)
			})
		})
	}
}

func TestNoDeleteStopsOnlyThePolicysRemovals(t *testing.T) {
	inWorld(t, func(w *world) {
		noDelete := func(node *corev1.Node) { node.Annotations[keys.EscalatorNoDelete] = "debugging" }
		policy := func(removal *pb.Removal) { removal.Reason = "policy" }
		w.put(newNode("kept", noDelete), newNode("forced", noDelete, tainted(keys.EscalatorForceTaint)), newNode("plain", noDelete))
		w.start(agent.Config{})
		w.commit(removing("kept", policy))
		w.commit(removing("forced", policy))
		w.commit(removing("plain"))
		w.wait(10 * time.Second)
		w.wantPhase("kept", failed, keys.EscalatorNoDelete)
		w.wantPhase("forced", drained, "")
		w.wantPhase("plain", drained, "")
	})
}

func TestDaemonsWaitForVolumesToDetach(t *testing.T) {
	const evicted, daemons = "kubernetes.io/csi/disk^db", "kubernetes.io/csi/disk^cache"
	holding := func(inUse, attached corev1.UniqueVolumeName) func(*corev1.Node) {
		return func(node *corev1.Node) {
			node.Status.VolumesInUse = []corev1.UniqueVolumeName{daemons, inUse}
			node.Status.VolumesAttached = []corev1.AttachedVolume{{Name: daemons}, {Name: attached}}
		}
	}
	begin := func(w *world, edits ...func(*corev1.Node)) *process {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "cache"}}
		volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}}
		claim.Spec.VolumeName, volume.Spec.CSI = "pv", &corev1.CSIPersistentVolumeSource{Driver: "disk", VolumeHandle: "cache"}
		plugin := newPod("plugin", "a", daemon)
		plugin.Spec.Volumes = []corev1.Volume{{Name: "cache", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "cache"},
		}}}
		w.put(newNode("a", append(edits, holding(evicted, evicted))...), newPod("db", "a"), plugin, claim, volume)
		p := w.start(agent.Config{})
		w.commit(removing("a"))
		w.wait(10 * time.Second)
		w.remove(w.pod("db"))
		w.wait(30 * time.Second)
		return p
	}
	t.Run("until only their own are left", func(t *testing.T) {
		inWorld(t, func(w *world) {
			begin(w)
			for _, step := range []func(*corev1.Node){holding(daemons, evicted), holding(daemons, daemons)} {
				w.wantEvicted("plugin", false)
				node := w.node("a")
				step(node)
				w.put(node)
				w.wait(10 * time.Second)
			}
			w.wantEvicted("plugin", true)
		})
	})
	t.Run("for two minutes, across leaders", func(t *testing.T) {
		inWorld(t, func(w *world) {
			begin(w).kill()
			w.start(agent.Config{})
			w.wait(80 * time.Second)
			w.wantEvicted("plugin", false)
			w.wait(25 * time.Second)
			w.wantEvicted("plugin", true)
		})
	})
	t.Run("not on an unready node", func(t *testing.T) {
		inWorld(t, func(w *world) {
			begin(w, unready)
			w.wantEvicted("plugin", true)
		})
	})
}

func TestTheHelloNamesEveryFeature(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(agent.Config{Steering: true})
		if got := w.stream().received[0].GetHello().GetFeatures(); len(got) != len(pb.Feature_name)-1 {
			w.Errorf("the features are %v", got)
		}
	})
}
