package decision_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/files/config"
	"github.com/plimsoll-dev/plimsoll/internal/files/groupfile"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/kube/kinds"
	"github.com/plimsoll-dev/plimsoll/internal/testing/workload"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

var benchNow = workload.Born.Add(24 * time.Hour)

func generated(t testing.TB, name string, scale float64) (*pb.Delta, *pb.Groups, settings.Settings) {
	t.Helper()
	w, err := workload.Generate(name, 1, scale)
	must(t, err)
	delta := new(pb.Delta)
	for _, object := range w.Objects {
		kinds.Add(delta, object)
	}
	file, err := groupfile.Parse(name, w.Groups)
	must(t, err)
	groups, err := file.Pair(delta.GetNodes())
	must(t, err)
	set := pflag.NewFlagSet(name, pflag.ContinueOnError)
	flags := config.AddFlags(set)
	must(t, set.Parse(w.Args))
	s, _, err := flags.Load(decision.Check)
	must(t, err)
	s.EscalatorConfig = w.Policy
	return delta, groups, s
}

func must(t interface{ Fatal(...any) }, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

// BenchmarkCold measures what `plimsoll plan` reports as decideSeconds.
func BenchmarkCold(b *testing.B) {
	for _, name := range workload.Names() {
		for _, scale := range []float64{0.1, 1} {
			b.Run(fmt.Sprintf("workload=%s/scale=%g", name, scale), func(b *testing.B) {
				delta, groups, s := generated(b, name, scale)
				var plan *pb.Plan
				for b.Loop() {
					cluster := decision.NewCluster()
					must(b, cluster.Apply(delta))
					var err error
					plan, _, err = decision.Decide(cluster, groups, s, nil, benchNow)
					must(b, err)
				}
				price := 0.0
				for _, up := range plan.GetScaleUps() {
					price += up.GetPricePerHour()
				}
				b.ReportMetric(price, "price/h")
				b.ReportMetric(float64(len(plan.GetScaleDowns())), "removed")
			})
		}
	}
}

// BenchmarkWarm measures a round on a kept index of 150,000 pods, after 100 of them have changed.
func BenchmarkWarm(b *testing.B) {
	delta, groups, s := generated(b, "steady", 1)
	cluster := decision.NewCluster()
	must(b, cluster.Apply(delta))
	_, last, err := decision.Decide(cluster, groups, s, nil, benchNow)
	must(b, err)
	change := new(pb.Delta)
	for n := range 100 {
		change.Pods = append(change.Pods, proto.CloneOf(delta.GetPods()[n*1000]))
	}
	for b.Loop() {
		must(b, cluster.Apply(change))
		_, last, err = decision.Decide(cluster, groups, s, last, benchNow)
		must(b, err)
	}
}

// BenchmarkOnTheWay measures a quiet round while the machines for 50,000 pods boot. With steering each pod has its place.
func BenchmarkOnTheWay(b *testing.B) {
	spread := func(n int, pod *pb.Pod) {
		if n%120 < 30 {
			pod.Spec.Constraints = &pb.Constraints{Spreads: []*pb.Spread{{MaxSkew: 1, TopologyKey: keys.Zone, Selector: ofApp(pod.GetOwnerName())}}}
		}
	}
	for _, shape := range []struct {
		name string
		edit func(int, *pb.Pod)
	}{{"services", nil}, {"labels", ownLabel}, {"spread", spread}} {
		for _, steered := range []bool{false, true} {
			b.Run(fmt.Sprintf("pods=%s/steered=%t", shape.name, steered), func(b *testing.B) {
				w := newWorld(b)
				if w.settings.ScaleUpWaves, w.settings.MaxNodesPerScaleUp = 1, 0; steered {
					w.steering()
				}
				for _, zone := range []string{"x", "y", "z"} {
					g := w.group(zone, 32, 1)
					g.MaxSize, g.Template.Labels[keys.Zone] = 5000, zone
				}
				w.burst(50_000, 120, shape.edit)
				w.buyAll()
				w.wantRest()
				var plan *pb.Plan
				for b.Loop() {
					var err error
					plan, _, err = decision.Decide(w.cluster, w.groups, w.settings, w.ledger, w.now)
					must(b, err)
				}
				b.ReportMetric(float64(len(plan.GetPlacements())), "placed")
				b.ReportMetric(float64(len(w.ledger.GetSteering().GetSets())), "sets")
				b.ReportMetric(float64(ledger.Measure(w.ledger).Stored), "stored-B")
			})
		}
	}
}
