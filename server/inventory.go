package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"github.com/plimsoll-dev/plimsoll/internal/contract/listing"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// providerScope is the part of a provider's groups that belongs to one cluster.
type providerScope struct {
	provider *providerClient
	groups   []pattern
}

func (s providerScope) owns(group string) bool {
	return slices.ContainsFunc(s.groups, func(p pattern) bool { return p.matches(group) })
}

// inventory is one cluster's groups as one round sees them. Its Group messages are the round's
// own; the listings inside them are shared and must not be changed.
type inventory struct {
	groups *pb.Groups
	// usable has the provider of each group that is freshly listed and sound. Calls go to no other.
	usable map[string]*providerClient
	// failures says why providers gave no listing.
	failures []string
}

// takeInventory lists the cluster's providers, all at once.
func (t *tenant) takeInventory(ctx context.Context) (*inventory, error) {
	if err := t.awaitListing(ctx); err != nil {
		return nil, err
	}
	listings := make([][]*pb.Group, len(t.scopes))
	failures := make([]error, len(t.scopes))
	var all sync.WaitGroup
	for i, scope := range t.scopes {
		all.Go(func() { listings[i], failures[i] = t.list(ctx, scope.provider) })
	}
	all.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	inv := &inventory{groups: &pb.Groups{}, usable: map[string]*providerClient{}}
	var listed []listedGroup
	for i, scope := range t.scopes {
		groups, failure := listings[i], ""
		if failures[i] != nil {
			var answered bool
			groups, answered = scope.provider.lastKnown()
			failure = listing.Clip(failures[i].Error())
			inv.failures = append(inv.failures, failure)
			inv.groups.Incomplete = inv.groups.GetIncomplete() || !answered
		}
		for _, shared := range groups {
			if scope.owns(shared.GetListing().GetName()) {
				group := &pb.Group{Listing: shared.GetListing(), Provider: shared.GetProvider(), Unavailable: shared.GetUnavailable()}
				if failure != "" {
					group.Unavailable = failure
				}
				listed = append(listed, listedGroup{group, scope.provider})
			}
		}
	}
	listed = holdBackSharedNames(listed)
	holdBackSharedMachines(listed)
	for _, g := range listed {
		inv.groups.Groups = append(inv.groups.Groups, g.group)
		if g.fresh() {
			inv.usable[g.name()] = g.provider
		}
	}
	return inv, nil
}

// awaitListing keeps one cluster from using up a shared provider.
func (t *tenant) awaitListing(ctx context.Context) error {
	if len(t.scopes) == 0 {
		return nil
	}
	err := t.listings.Wait(ctx)
	if err != nil && ctx.Err() == nil {
		return exhausted("the call's deadline is too near for the limit of %d listings a second for one cluster", listingsPerSecond)
	}
	return context.Cause(ctx)
}

// list returns a listing that begins after it is called.
func (t *tenant) list(ctx context.Context, provider *providerClient) (groups []*pb.Group, err error) {
	began := time.Now()
	call, patience := provider.requestListing()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-call.done:
		groups, err = call.groups, call.err
	case <-time.After(patience):
		provider.giveUp(call)
		err = fmt.Errorf("provider %s: ListGroups: no answer in time: %w", provider.name, context.DeadlineExceeded)
	}
	code := status.Code(err)
	if errors.Is(err, context.DeadlineExceeded) {
		code = status.FromContextError(err).Code()
	}
	t.metrics.observeCall(t.name, provider.name, methodList, code.String(), time.Since(began))
	return groups, err
}

// listedGroup is a group with the provider that listed it.
type listedGroup struct {
	group    *pb.Group
	provider *providerClient
}

func (g listedGroup) name() string { return g.group.GetListing().GetName() }
func (g listedGroup) fresh() bool  { return g.group.GetUnavailable() == "" }

// dropListing holds back a group whose listing cannot be true together with another.
func (g listedGroup) dropListing(reason string) {
	g.group.Listing = &providerpb.Group{Name: g.name()}
	g.group.Unavailable = listing.Clip(reason)
}

// holdBackSharedNames sorts the groups, and leaves one, held back, of each name that two
// providers claim.
func holdBackSharedNames(listed []listedGroup) []listedGroup {
	slices.SortStableFunc(listed, func(a, b listedGroup) int { return strings.Compare(a.name(), b.name()) })
	var unique []listedGroup
	for _, g := range listed {
		if last := len(unique) - 1; last >= 0 && unique[last].name() == g.name() {
			unique[last].dropListing(fmt.Sprintf("providers %s and %s both list this group", unique[last].provider.name, g.provider.name))
			continue
		}
		unique = append(unique, g)
	}
	return unique
}

// holdBackSharedMachines leaves no machine in two groups. A fresh listing wins over an old one;
// between two fresh ones there is no telling, so both are held back.
func holdBackSharedMachines(listed []listedGroup) {
	if !slices.ContainsFunc(listed, func(g listedGroup) bool { return !g.fresh() || g.provider != listed[0].provider }) {
		return // One listing, which has been checked against itself.
	}
	owners := map[string]listedGroup{}
	reasons := map[listedGroup]string{}
	for _, fresh := range []bool{true, false} {
		for _, g := range listed {
			if g.fresh() != fresh {
				continue
			}
			for _, instance := range g.group.GetListing().GetInstances() {
				id := instance.GetProviderId()
				owner, taken := owners[id]
				switch {
				case id == "":
				case !taken:
					owners[id] = g
				case fresh:
					reasons[g] = fmt.Sprintf("providers %s and %s both list the machine %s", owner.provider.name, g.provider.name, id)
					reasons[owner] = reasons[g]
				default:
					reasons[g] = g.group.GetUnavailable()
				}
			}
		}
	}
	for g, reason := range reasons {
		g.dropListing(reason)
	}
}
