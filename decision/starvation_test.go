package decision_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

func (w *world) zonal(zone string) *providerv1.Group {
	g := w.group(zone, 4, 1)
	g.Template.Labels[keys.Zone] = zone
	return g
}

func needsZone(zone string) func(*pb.Pod) {
	return constrained(&pb.Constraints{NodeSelector: map[string]string{keys.Zone: zone}})
}

// serveWithin runs rounds until no pod whose name starts so is pending. Each round may buy only so many nodes.
func (w *world) serveWithin(rounds, most int, prefix string, eachRound func()) {
	w.t.Helper()
	w.settings.MaxNodesPerScaleUp = most
	for range rounds {
		if eachRound != nil {
			eachRound()
		}
		bought := int32(0)
		for _, up := range w.after(40 * time.Second).GetScaleUps() {
			if !up.GetDryRun() {
				bought += up.GetTo() - up.GetFrom()
			}
		}
		if int(bought) > most {
			w.t.Fatalf("a round bought %d nodes", bought)
		}
		w.obey()
		w.boot()
		w.schedule()
		if !slices.ContainsFunc(w.podsOn(""), func(pod *pb.Pod) bool { return strings.HasPrefix(pod.GetName(), prefix) }) {
			return
		}
	}
	w.t.Fatalf("after %d rounds some of %s are pending, and the plan has %v", rounds, prefix, w.plan.GetStatus().GetUnhelpedPods())
}

func TestAStreamOfLargerPodsDoesNotKeepOneBeyondTheCap(t *testing.T) {
	for _, hopeless := range []int{0, 100} {
		w := newWorld(t)
		w.zonal("busy")
		w.zonal("quiet")
		for n := range int64(hopeless) {
			w.pending(fmt.Sprint("lost", n), 1, 100+n, needsZone("none"))
			w.now = w.now.Add(time.Second)
		}
		w.pending("patient", 1, 100, needsZone("quiet"))
		w.serveWithin(6, 2, "patient", func() {
			w.now = w.now.Add(time.Second)
			w.pending(fmt.Sprint("flood", w.serial), 6, 3000+int64(w.serial), needsZone("busy"))
		})
	}
}

func TestAGroupInDryRunDoesNotTakeTheCap(t *testing.T) {
	for name, ask := range map[string]func(*world, *providerv1.Group){
		"for pods":        func(w *world, _ *providerv1.Group) { w.pending("pinned", 5, 4000, needsZone("dry")) },
		"for its minimum": func(w *world, g *providerv1.Group) { g.MinSize, w.settings.EnforceNodeGroupMinSize = 5, true },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.zonal("live")
			w.settings.NodeGroups = map[string]settings.Group{"dry": {DryRun: new(true)}}
			ask(w, w.zonal("dry"))
			w.now = w.now.Add(time.Minute)
			w.pending("web", 4, 3000, needsZone("live"))
			w.serveWithin(3, 2, "web", nil)
		})
	}
}

// gang adds one with two sizes of member, a second after the last.
func (w *world) gang(name string, pairs int, milli int64) {
	w.now = w.now.Add(time.Second)
	for _, size := range []int64{milli, milli - 1000} {
		w.pending(name, pairs, size, inQueue("root.etl"), inGang(2*pairs, false))
	}
}

func TestGangsThatEachGetAPartAreServedInTurn(t *testing.T) {
	w := newWorld(t)
	w.group("general", 4, 1)
	for n := range int64(20) {
		w.gang(fmt.Sprint("gang", n), 1, 4000-n)
	}
	w.settings.MaxNodesPerScaleUp = 5
	for round := 1; round <= 10; round++ {
		placed := map[string]int{}
		for _, placement := range w.after(10 * time.Second).GetPlacements() {
			placed[w.pods[strings.TrimPrefix(placement.GetPod(), "default/")].GetOwnerName()]++
		}
		w.wantGrowth(map[string]int{"general": 4})
		for n := range 2 * round {
			if placed[fmt.Sprint("gang", n)] != 2 {
				t.Fatalf("round %d has places for %v", round, placed)
			}
		}
		w.obey()
	}
}

func TestAGangThatCanNeverFitDoesNotKeepOutTheNext(t *testing.T) {
	w := newWorld(t)
	w.group("general", 4, 1).MaxSize = 10
	w.gang("huge", 6, 3900)
	w.gang("modest", 2, 3800)
	w.decide()
	w.wantGrowth(map[string]int{"general": 4})
	w.wantUnhelped("GROUP_AT_MAX", 12)
}

func TestAGangLargerThanTheCapIsBoughtOverSeveralRoundsIfTheLimitsAllowItAll(t *testing.T) {
	w := newWorld(t)
	g := w.group("general", 4, 1)
	g.MaxSize, w.settings.MaxNodesPerScaleUp = 9, 4
	w.gang("wide", 5, 4000)
	w.decide()
	w.wantGrowth(nil)
	g.MaxSize = 20
	for _, want := range []int{4, 4, 2} {
		w.after(10 * time.Second)
		w.wantGrowth(map[string]int{"general": want})
		w.obey()
	}
	w.after(10 * time.Second)
	w.wantGrowth(nil)
}

func TestAQueuesHeadroomPassesAnyNumberOfRequestsThatCannotUseIt(t *testing.T) {
	for name, ask := range map[string]func(w *world, app string, milli int64){
		"pods":  func(w *world, app string, milli int64) { w.pending(app, 1, 2*milli, inQueue("root.etl")) },
		"gangs": func(w *world, app string, milli int64) { w.gang(app, 1, milli) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.group("general", 4, 1).MaxSize = 1
			w.settings.YuniKornQueues = etlOf(8)
			for n := range int64(60) {
				ask(w, fmt.Sprint("hopeless", n), 4000-n)
			}
			w.now = w.now.Add(time.Second)
			w.pending("last", 1, 4000, inQueue("root.etl"))
			w.decide()
			w.wantGrowth(map[string]int{"general": 1})
		})
	}
}

func TestPodsThatMustBeTogetherAreSeatedHoweverManyComeFirst(t *testing.T) {
	w := newWorld(t)
	for n := range 100 {
		w.group(fmt.Sprint("small", n), 4, 1)
	}
	w.group("the-large", 8, 3).MaxSize = 1000
	const pairs = 500
	for n := range pairs {
		anchor := fmt.Sprint("anchor", n)
		w.pending(anchor, 1, 4000)
		w.pending(fmt.Sprint("seeker", n), 1, 4000, constrained(&pb.Constraints{Affinity: []*pb.AffinityTerm{{Selector: ofApp(anchor), TopologyKey: keys.Hostname}}}))
	}
	w.decide()
	w.wantGrowth(map[string]int{"the-large": pairs})
}
