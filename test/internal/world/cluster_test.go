package world

import (
	"cmp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
)

// wantHosts takes the nodes of all pods, oldest pod first, with a dash for a pending one.
func wantHosts(t *testing.T, w *World, want string) {
	t.Helper()
	w.Settle()
	var hosts []string
	for _, pod := range w.Pods() {
		hosts = append(hosts, cmp.Or(pod.Spec.NodeName, "-"))
	}
	if got := strings.Join(hosts, " "); got != want {
		t.Errorf("the pods are on %q, want %q", got, want)
	}
}

func TestSchedulerRules(t *testing.T) {
	taint := func(w *World, effect corev1.TaintEffect) { w.node("a-1").setTaint("special", effect, true) }
	inZone := func(a *App, zone string) *App {
		a.Spec.NodeSelector = map[string]string{keys.Zone: zone}
		return a
	}
	// Each places four pods of web, after those of any application that it applies itself.
	for name, tc := range map[string]struct {
		edit func(w *World, web *App)
		want string
	}{
		"emptiest first": {func(*World, *App) {}, "a-1 a-2 b-1 a-1"},
		"requests":       {func(_ *World, web *App) { *web = *app("web", "3") }, "a-1 a-2 b-1 -"},
		"selector":       {func(_ *World, web *App) { inZone(web, "b") }, "b-1 b-1 b-1 b-1"},
		"soft taint":     {func(w *World, _ *App) { taint(w, corev1.TaintEffectPreferNoSchedule) }, "a-2 b-1 a-2 b-1"},
		"taint": {func(w *World, web *App) {
			taint(w, corev1.TaintEffectNoSchedule)
			web.Apart(keys.Hostname)
		}, "a-2 b-1 - -"},
		"toleration": {func(w *World, web *App) {
			taint(w, corev1.TaintEffectNoSchedule)
			web.Spec.Tolerations = []corev1.Toleration{{Key: "special", Operator: corev1.TolerationOpExists}}
		}, "a-1 a-2 b-1 a-1"},
		"host port": {func(_ *World, web *App) {
			web.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
		}, "a-1 a-2 b-1 -"},
		"anti-affinity":    {func(_ *World, web *App) { web.Apart(keys.Zone) }, "a-1 b-1 - -"},
		"spread":           {func(_ *World, web *App) { web.Spread(keys.Zone) }, "a-1 b-1 a-2 b-1"},
		"affinity to self": {func(_ *World, web *App) { web.Near("web", keys.Hostname) }, "a-1 a-1 a-1 a-1"},
		"affinity to none": {func(_ *World, web *App) { web.Near("db", keys.Zone) }, "- - - -"},
		"rejected":         {func(_ *World, web *App) { web.Annotations[Rejected] = "" }, "- - - -"},
		"spread to a taint": {func(w *World, web *App) {
			taint(w, corev1.TaintEffectNoSchedule)
			web.Spread(keys.Hostname)
		}, "a-2 b-1 - -"},
		"affinity": {func(w *World, web *App) {
			must(t, w.Apply(inZone(app("db", "1"), "b").Pod()))
			web.Near("db", keys.Zone)
		}, "b-1 b-1 b-1 b-1 -"},
		"another's anti-affinity": {func(w *World, _ *App) {
			db := inZone(app("db", "1"), "a")
			db.Apart(keys.Zone)
			db.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector = ofApp("web")
			must(t, w.Apply(db.Pod()))
		}, "a-1 b-1 b-1 b-1 b-1"},
		"priority": {func(w *World, web *App) {
			must(t, w.Apply(inZone(app("db", "1"), "b").Pod()))
			inZone(web, "b").Spec.Priority = new(int32(1))
		}, "- b-1 b-1 b-1 b-1"},
	} {
		t.Run(name, func(t *testing.T) {
			w, web := twoZones(t), app("web", "1")
			tc.edit(w, web)
			must(t, w.Apply(web.Deployment(4)))
			wantHosts(t, w, tc.want)
		})
	}
}

func TestABudgetAllowsTheNextEvictionOnceTheReplacementIsReady(t *testing.T) {
	w, web := twoZones(t), app("web", "1")
	web.Annotations[ReadyAfter] = "30s"
	must(t, w.Apply(web.Deployment(4)))
	must(t, w.Apply(web.PDB(policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromString("25%"))})))
	must(t, w.Run(time.Minute))
	must(t, w.evict(w.pod("web-1"), 0))
	w.Settle()
	for range 3 {
		if w.evict(w.pod("web-2"), 0) == nil {
			t.Fatalf("a second pod was evicted after %s: %v", w.now.Sub(Start), w.pdbs[0].Status)
		}
		must(t, w.Tick())
	}
	must(t, w.evict(w.pod("web-2"), 0))
}

func TestDaemonSetsFollowNodesAndTheirLabels(t *testing.T) {
	w, logs := twoZones(t), app("logs", "1")
	logs.Spec.NodeSelector = map[string]string{keys.Zone: "a"}
	must(t, w.EditNode("a-2", func(n *corev1.Node) { n.Spec.Unschedulable = true }))
	must(t, w.Apply(logs.DaemonSet()))
	wantHosts(t, w, "a-1 a-2")
	must(t, w.EditNode("a-1", func(n *corev1.Node) { delete(n.Labels, keys.Zone) }))
	must(t, w.EditNode("b-1", func(n *corev1.Node) { metav1.SetMetaDataLabel(&n.ObjectMeta, keys.Zone, "a") }))
	must(t, w.Run(20*time.Second))
	wantHosts(t, w, "a-2 b-1")
	must(t, w.Delete("daemonset", "logs"))
	must(t, w.Tick())
	wantHosts(t, w, "")
}

func TestTheCloudEndsItsNewestMachineToMeetALowerTarget(t *testing.T) {
	w := twoZones(t)
	must(t, w.Apply(app("web", "1").Deployment(2)))
	must(t, w.Tick())
	w.groups[0].Listing.TargetSize = 1
	must(t, w.Run(3*time.Minute))
	wantHosts(t, w, "a-1 b-1")
}
