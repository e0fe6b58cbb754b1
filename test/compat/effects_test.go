package compat

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	"github.com/plimsoll-dev/plimsoll/test/rig"
)

// world is the release's cluster.yaml, with a note of what the agent has done to it.
type world struct {
	*simcluster.Cluster
	done facts
}

func newWorld(t *testing.T, r release) *world {
	w := &world{done: facts{}}
	w.Cluster = simcluster.New(simcluster.Options{Observe: w.observe})
	load(w.Cluster, r.read("inputs/cluster.yaml"))
	go w.Run(t.Context())
	return w
}

func (w *world) observe(_ *simcluster.Store, change simcluster.Change) {
	if change.Actor != agentActor {
		return
	}
	switch object := cmp.Or(change.New, change.Old).(type) {
	case *corev1.Node:
		for _, taint := range object.Spec.Taints {
			// A node that the provider makes has another name each time.
			if strings.HasPrefix(string(object.UID), "uid-"+object.Name) {
				w.done["agent taints "+object.Name+" "+taint.Key] = string(taint.Effect)
			}
		}
	case *corev1.Pod:
		w.done["agent evicts "+object.Name] = "yes"
	case *corev1.ConfigMap:
		for _, key := range slices.Concat(keysOf(object.Data), keysOf(object.BinaryData)) {
			w.done[fmt.Sprintf("agent writes ConfigMap %s/%s %s", object.Namespace, object.Name, key)] = "yes"
		}
	case *coordinationv1.Lease:
		w.done["agent writes Lease "+object.Namespace+"/"+object.Name] = "yes"
	}
}

func keysOf[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (w *world) effects() (f facts) {
	w.With(func(*simcluster.Store) { f = maps.Clone(w.done) })
	return f
}

// reports are the fields of the status ConfigMap, and the reasons of the events.
func (w *world) reports() facts {
	f := facts{}
	w.With(func(s *simcluster.Store) {
		if status := simcluster.Get[*corev1.ConfigMap](s, ledger.DefaultNamespace, ledger.DefaultStatusName); status != nil {
			for key, text := range status.Data {
				maps.Copy(f, shapeOf("status ConfigMap "+key+" ", parseJSON(must(yaml.YAMLToJSON([]byte(text))))))
			}
		}
		for _, event := range simcluster.All[*corev1.Event](s) {
			f["event "+event.Reason+" on a "+event.InvolvedObject.Kind] = event.Type
		}
	})
	return f
}

var (
	ofTheRuntime = regexp.MustCompile(`^(go|process|promhttp)_`)
	// How a call ended depends on what was started first.
	ofTheMoment = regexp.MustCompile(`code$`)
)

// seriesOf has the type of each metric in a scrape, its labels, and their values.
func seriesOf(program string, scrape rig.Metrics) facts {
	f := facts{}
	for name, family := range scrape {
		if ofTheRuntime.MatchString(name) {
			continue
		}
		name = program + " metric " + name
		f[name] = strings.ToLower(family.GetType().String())
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				f[name+" "+label.GetName()] = "label"
				if label.GetValue() != "" && !ofTheMoment.MatchString(label.GetName()) {
					f[name+" "+label.GetName()+":"+label.GetValue()] = "value"
				}
			}
		}
	}
	return f
}

var referenceRow = regexp.MustCompile("(?m)^\\| `(\\w+)` \\| (?:gauge|counter|histogram|summary) \\|([^|]*)\\|")

// metricFacts are the names and labels of all metrics, even those that no short run brings out. They come from the
// reference, which a test of cmd/plimsoll holds equal to what the programs register.
func metricFacts(_ *testing.T, tr *tree, _ release) facts {
	f := facts{}
	for _, row := range referenceRow.FindAllStringSubmatch(string(tr.read("docs/reference.md")), -1) {
		f[row[1]] = "metric"
		for label := range strings.FieldsSeq(row[2]) {
			f[row[1]+" "+strings.Trim(label, "`,")] = "label"
		}
	}
	return f
}
