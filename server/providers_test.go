package server

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/plimsoll-dev/plimsoll/internal/process/pace"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

func spoil(change func(*providerpb.ListGroupsResponse)) faults {
	return faults{list: func(_ context.Context, response *providerpb.ListGroupsResponse) error {
		change(response)
		return nil
	}}
}

func slowBy(delay time.Duration) faults {
	return listFault(func(ctx context.Context) error {
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
		return nil
	})
}

func TestAnOutageOfManyGroupsTakesFewLines(t *testing.T) {
	const count = 1400
	for name, fault := range map[string]faults{
		"one cause": listFault(failWith(codes.Unavailable)),
		"a cause for each": spoil(func(l *providerpb.ListGroupsResponse) {
			for _, g := range l.GetGroups() {
				g.Error = "cannot read " + g.GetName()
			}
		}),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var groups []*providerpb.Group
				for i := range count {
					groups = append(groups, group(fmt.Sprint("g", i), 0))
				}
				c := newCloud(groups...)
				r := start(t, cluster("c", c.as(t, "p")))
				a := r.connect(opening{})
				pass(time.Second)
				c.inject(fault)
				pass(30 * time.Second)

				plan, held := a.lastPlan(), 0
				for _, one := range plan.GetStatus().GetHeldBack() {
					held += int(one.GetCount())
				}
				// The agent logs each warning.
				if warnings := len(plan.GetWarnings()); held != count || warnings == 0 || warnings > 10 {
					t.Errorf("the status counts %d groups, with %d warnings", held, warnings)
				}
				c.inject(faults{})
				pass(30 * time.Second)
				if lines, left := r.logs.Len(), a.lastPlan().GetStatus().GetHeldBack(); lines > 25 || len(left) > 0 {
					t.Errorf("%d lines were logged, and %v are still held back", lines, left)
				}
			})
		})
	}
}

func TestBrokenProviderHoldsBackOnlyItsGroups(t *testing.T) {
	type listing = providerpb.ListGroupsResponse
	for name, fault := range map[string]faults{
		"hangs":          listFault(hang),
		"crashes":        listFault(failWith(codes.Unavailable)),
		"negative size":  spoil(func(l *listing) { l.Groups[0].TargetSize = -1 }),
		"no template":    spoil(func(l *listing) { l.Groups[0].Template, l.Groups[0].Instances = nil, nil }),
		"duplicate":      spoil(func(l *listing) { l.Groups = append(l.Groups, group("b", 0)) }),
		"nameless group": spoil(func(l *listing) { l.Groups[0].Name = "" }),
		"shared instance": spoil(func(l *listing) {
			l.Groups = append(l.Groups, group("b", 2))
			l.Groups[1].Name = "twin"
		}),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sound, broken := newCloud(group("a", 0)), newCloud(group("b", 2))
				r := start(t, cluster("c", sound.as(t, "sound"), broken.as(t, "broken")))
				a := r.connect(opening{snapshot: &pb.Delta{Nodes: nodes("b", 2)}})
				pass(time.Second)
				broken.inject(fault)

				// The first round after a hang waits longest.
				a.change(pods(pending("web", "a")))
				pass(pace.BatchQuiet + patienceAtLeast + time.Millisecond)
				expectChanges(t, sound, "grow a 0>1")

				// Long enough for the idle nodes of b to have gone.
				pass(25 * time.Minute)
				expectChanges(t, broken)
				if removals := a.stored().GetRemovals(); len(removals) > 0 {
					t.Errorf("nodes are being removed: %v", removals)
				}
				if b := statusIn(a.lastPlan(), "b"); !strings.Contains(b.GetUnavailable(), "provider broken") || b.GetTargetSize() != 2 {
					t.Errorf("b is %v, want its last good listing, held back in the provider's name", b)
				}
				if rounds, lines := len(a.seen()), r.logs.Len(); rounds > 200 || lines > 20 || r.metric("groups_held_back") == 0 {
					t.Errorf("%d rounds logged %d lines, with %v groups held back", rounds, lines, r.metric("groups_held_back"))
				}

				broken.inject(faults{})
				pass(25 * time.Minute)
				if changes, _, _ := broken.seen(); len(changes) == 0 {
					t.Error("the idle nodes stayed after the provider recovered")
				}
			})
		})
	}
}

func TestCommittedDeletionWaitsForASoundListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(group("a", 1))
		cloud.inject(spoil(func(l *providerpb.ListGroupsResponse) { l.Groups[0].MaxSize = -1 }))
		start(t, cluster("c", cloud.as(t, "p"))).connect(opening{ledger: ledgerWith(deletion("a", "a-0"))})
		pass(5 * time.Second)
		expectChanges(t, cloud)
		cloud.inject(faults{})
		pass(10 * time.Second)
		expectChanges(t, cloud, "delete a a-0")
	})
}

func inventoryOf(r *rig) *inventory {
	return must(r.server.tenants["c"].takeInventory(r.t.Context()))
}

func TestHungProviderIsWaitedForOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := newCloud(group("b", 1))
		hung.inject(listFault(hang))
		r := start(t, cluster("c", newCloud(group("a", 0)).as(t, "sound"), hung.as(t, "hung")))
		for _, want := range []time.Duration{patienceAtFirst, patienceWhileFailing, patienceWhileFailing} {
			began := time.Now()
			v := inventoryOf(r)
			if took := time.Since(began); took != want || !v.groups.GetIncomplete() || len(v.groups.GetGroups()) != 1 || v.usable["a"] == nil {
				t.Fatalf("after %v (want %v) the groups are %v", took, want, v.groups)
			}
			if len(v.failures) != 1 || !strings.Contains(v.failures[0], "provider hung") {
				t.Fatalf("the failures are %q", v.failures)
			}
			pass(10 * time.Second)
		}
		if got := r.metric("provider_calls_total", "hung", "ListGroups", "DeadlineExceeded"); got != 3 {
			t.Errorf("the metric counts %v late listings", got)
		}
	})
}

func TestSlowProviderStillWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(group("a", 0))
		cloud.inject(slowBy(8 * time.Second))
		start(t, cluster("c", cloud.as(t, "p"))).connect(opening{snapshot: pods(pending("web", "a"))})
		pass(time.Minute)
		expectChanges(t, cloud, "grow a 0>1")
	})
}

func TestListingsAreSharedAndNeverOlderThanTheRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newCloud(group("a", 0))
		cloud.inject(slowBy(time.Second))
		r := start(t, cluster("c", cloud.as(t, "p")))
		go inventoryOf(r)
		pass(100 * time.Millisecond)
		must(cloud.Grow(t.Context(), &providerpb.GrowRequest{Group: "a", To: 7}))

		targets := make(chan int32)
		for range 10 {
			go func() { targets <- inventoryOf(r).groups.GetGroups()[0].GetListing().GetTargetSize() }()
		}
		for range 10 {
			if target := <-targets; target != 7 {
				t.Errorf("a round saw the target %d, from before it began", target)
			}
		}
		if _, _, listings := cloud.seen(); len(listings) != 2 {
			t.Errorf("%d listings served 11 rounds, want 2", len(listings))
		}
	})
}

func TestProvidersThatContradictEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		thief := group("a", 1)
		thief.Name = "thief"
		one, two := newCloud(group("a", 1), group("b", 1), group("same", 0)), newCloud(group("c", 1), group("same", 0), thief)
		r := start(t, cluster("c", one.as(t, "one"), two.as(t, "two")))
		expect := func(want ...string) {
			t.Helper()
			var got []string
			v := inventoryOf(r)
			for _, g := range v.groups.GetGroups() {
				name := g.GetListing().GetName()
				switch {
				case v.usable[name] != nil:
				case g.GetListing().GetTemplate() == nil:
					name += " dropped"
				default:
					name += " old"
				}
				got = append(got, name)
			}
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		expect("a dropped", "b", "c", "same dropped", "thief dropped")
		two.inject(listFault(failWith(codes.Unavailable)))
		expect("a", "b", "c old", "same dropped", "thief dropped")
	})
}

// These listings are well formed, so only the decision's caution stands between them and the nodes.
func TestForgetfulProviderCausesNoDeletion(t *testing.T) {
	type listing = providerpb.ListGroupsResponse
	for name, fault := range map[string]faults{
		"no groups":          spoil(func(l *listing) { l.Groups = nil }),
		"no instances":       spoil(func(l *listing) { l.Groups[0].Instances = nil }),
		"an empty group":     spoil(func(l *listing) { l.Groups[0] = group("a", 0) }),
		"other provider IDs": spoil(func(l *listing) { l.Groups[0].Instances[0].ProviderId, l.Groups[0].Instances[1].ProviderId = "x", "y" }),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud := newCloud(group("a", 2))
				a := start(t, cluster("c", cloud.as(t, "p"))).connect(opening{snapshot: &pb.Delta{Nodes: nodes("a", 2)}})
				pass(time.Second)
				cloud.inject(fault)
				pass(time.Hour)
				if changes, _, _ := cloud.seen(); slices.ContainsFunc(changes, func(c string) bool { return strings.HasPrefix(c, "delete") }) {
					t.Errorf("the provider got %q", changes)
				}
				for _, round := range a.seen() {
					if removals := round.GetProposal().GetRemovals(); len(removals) > 0 {
						t.Fatalf("round %d removes %v", round.GetRound(), removals)
					}
				}
			})
		})
	}
}
