package oracle

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/kube/kinds"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	defaultVerdicts = 20_000
	// Each rule must let a pod on, and must alone keep one off, once in this many verdicts.
	verdictsPerExercise = 4000
	maxReports          = 5
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func fromEnvironment(t *testing.T, name string, fallback int) int {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	value, err := strconv.Atoi(text)
	if err != nil || value < 1 {
		t.Fatalf("%s is %q, and must be a number from 1", name, text)
	}
	return value
}

type tally struct {
	verdicts, fits, disagreements int
	yes, no                       map[string]int
	// noticed has, for each blindfold, the first seed on which it led to a disagreement.
	noticed map[string]int
}

func TestPlimsollAgreesWithTheScheduler(t *testing.T) {
	want := fromEnvironment(t, "ORACLE_VERDICTS", defaultVerdicts)
	total := tally{yes: map[string]int{}, no: map[string]int{}, noticed: map[string]int{}}
	for seed := fromEnvironment(t, "ORACLE_SEED", 1); total.verdicts < want; seed++ {
		compare(t, seed, &total)
	}
	t.Logf("%d verdicts, %d of them that the pod fits; %d disagreements", total.verdicts, total.fits, total.disagreements)
	for _, name := range slices.Sorted(maps.Keys(refusals())) {
		t.Logf("%-34s fits %5d, refused by it alone %5d", name, total.yes[name], total.no[name])
		if least := total.verdicts / verdictsPerExercise; total.yes[name] < least || total.no[name] < least {
			t.Errorf("%s was not exercised both ways %d times", name, least)
		}
	}
	for _, field := range slices.Sorted(maps.Keys(blindfolds())) {
		if seed := total.noticed[field]; seed > 0 {
			t.Logf("ignoring %-38s is noticed at seed %d", field, seed)
		} else if total.verdicts >= defaultVerdicts {
			t.Errorf("no verdict would change if Plimsoll ignored %s", field)
		}
	}
}

func compare(t *testing.T, seed int, total *tally) {
	c := newCluster(seed)
	var admitted []*corev1.Pod
	watched, given := slices.Concat(c.objects, c.toCome), slices.Clone(c.objects)
	for _, written := range slices.Concat(c.residents, c.pending) {
		stored := admit(t, written)
		// Plimsoll reads both what people write and what the API server has made of it.
		given = append(given, oneOf(c, written, stored))
		if written.Spec.NodeName == "" {
			admitted = append(admitted, stored)
		} else if written.Status.Phase != corev1.PodSucceeded { // The scheduler does not watch those.
			watched = append(watched, stored)
		}
	}
	theirs, reasons := withScheduler(t, watched, admitted, filter), refusals()
	for i, ours := range askPlimsoll(t, given, c.pending) {
		pod := c.pending[i]
		if len(ours) != len(c.nodes) || len(theirs[i]) != len(c.nodes) {
			t.Fatalf("ORACLE_SEED=%d: %d and %d verdicts on %d nodes", seed, len(ours), len(theirs[i]), len(c.nodes))
		}
		for _, our := range ours {
			their := theirs[i][our.GetName()]
			total.count(their, slices.Concat(c.rules[pod.Name], c.rules[our.GetName()]), reasons)
			if our.GetFits() == their.fits {
				continue
			}
			if total.disagreements++; total.disagreements <= maxReports {
				t.Errorf("ORACLE_SEED=%d: pod %s %q on node %s\nscheduler: fits=%t %s\nPlimsoll:  fits=%t %s\n%s",
					seed, pod.Name, c.rules[pod.Name], our.GetName(), their.fits, their.why, our.GetFits(), our.GetDetail(), asYAML(pod))
			}
		}
	}
	for field, hide := range blindfolds() {
		if total.noticed[field] == 0 && disagree(askPlimsoll(t, blindfolded(given, hide), c.pending), theirs) {
			total.noticed[field] = seed
		}
	}
}

func indexed(t *testing.T, objects []runtime.Object) *decision.Cluster {
	var delta pb.Delta
	for _, object := range objects {
		kinds.Add(&delta, object)
	}
	cluster := decision.NewCluster()
	if err := cluster.Apply(&delta); err != nil {
		t.Fatal(err)
	}
	return cluster
}

// askPlimsoll returns its verdicts by pod and then by node.
func askPlimsoll(t *testing.T, objects []runtime.Object, pods []*corev1.Pod) (verdicts [][]*pb.Verdict) {
	cluster := indexed(t, objects)
	for _, pod := range pods {
		explained, err := decision.ExplainPod(cluster, &pb.Groups{}, settings.Default(), nil, now, pod.Namespace+"/"+pod.Name)
		if err != nil {
			t.Fatal(err)
		}
		verdicts = append(verdicts, explained.GetNodes())
	}
	return verdicts
}

func disagree(ours [][]*pb.Verdict, theirs []map[string]verdict) bool {
	for i := range ours {
		if slices.ContainsFunc(ours[i], func(our *pb.Verdict) bool { return our.GetFits() != theirs[i][our.GetName()].fits }) {
			return true
		}
	}
	return false
}

func (t *tally) count(v verdict, rules []string, reasons map[string]string) {
	if t.verdicts++; v.fits {
		t.fits++
	}
	for _, rule := range slices.Compact(slices.Sorted(slices.Values(rules))) {
		if v.fits {
			t.yes[rule]++
		} else if v.alone && strings.Contains(v.why, reasons[rule]) {
			t.no[rule]++
		}
	}
}

func asYAML(object runtime.Object) string {
	text, err := yaml.Marshal(object)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
