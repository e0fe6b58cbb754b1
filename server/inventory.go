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

// share is the part of a provider's groups that belongs to one cluster.
type share struct {
	source *source
	groups []pattern
}

func (s share) owns(group string) bool {
	return slices.ContainsFunc(s.groups, func(p pattern) bool { return p.matches(group) })
}

// inventory is one cluster's groups as one round sees them. Its Group messages are the round's
// own; the listings inside them are shared and must not be changed.
type inventory struct {
	groups *pb.Groups
	// usable has the provider of each group that is freshly listed and sound. Calls go to no other.
	usable map[string]*source
	// failures says why providers gave no listing.
	failures []string
}

// takeInventory lists the cluster's providers, all at once.
func (t *tenant) takeInventory(ctx context.Context) (*inventory, error) {
	listed := make([][]*pb.Group, len(t.shares))
	failures := make([]error, len(t.shares))
	var all sync.WaitGroup
	for i, share := range t.shares {
		all.Go(func() { listed[i], failures[i] = t.list(ctx, share.source) })
	}
	all.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	v := &inventory{groups: &pb.Groups{}, usable: map[string]*source{}}
	var holdings []holding
	for i, share := range t.shares {
		groups, failure := listed[i], ""
		if failures[i] != nil {
			var answered bool
			groups, answered = share.source.lastKnown()
			failure = listing.Clip(failures[i].Error())
			v.failures = append(v.failures, failure)
			v.groups.Incomplete = v.groups.GetIncomplete() || !answered
		}
		for _, shared := range groups {
			if share.owns(shared.GetListing().GetName()) {
				group := &pb.Group{Listing: shared.GetListing(), Provider: shared.GetProvider(), Unavailable: shared.GetUnavailable()}
				if failure != "" {
					group.Unavailable = failure
				}
				holdings = append(holdings, holding{group, share.source})
			}
		}
	}
	holdings = holdBackSharedNames(holdings)
	holdBackSharedMachines(holdings)
	for _, h := range holdings {
		v.groups.Groups = append(v.groups.Groups, h.group)
		if h.fresh() {
			v.usable[h.name()] = h.source
		}
	}
	return v, nil
}

// list returns a listing that begins after it is called.
func (t *tenant) list(ctx context.Context, from *source) (groups []*pb.Group, err error) {
	began := time.Now()
	f, patience := from.ask()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-f.done:
		groups, err = f.groups, f.err
	case <-time.After(patience):
		from.giveUp(f)
		err = fmt.Errorf("provider %s: ListGroups: no answer in time: %w", from.name, context.DeadlineExceeded)
	}
	code := status.Code(err)
	if errors.Is(err, context.DeadlineExceeded) {
		code = status.FromContextError(err).Code()
	}
	t.metrics.observeCall(t.name, from.name, methodList, code.String(), time.Since(began))
	return groups, err
}

// holding is a group with the provider that listed it.
type holding struct {
	group  *pb.Group
	source *source
}

func (h holding) name() string { return h.group.GetListing().GetName() }
func (h holding) fresh() bool  { return h.group.GetUnavailable() == "" }

// disown holds a group back and drops its listing, which cannot be true together with another.
func (h holding) disown(reason string) {
	h.group.Listing = &providerpb.Group{Name: h.name()}
	h.group.Unavailable = listing.Clip(reason)
}

// holdBackSharedNames sorts the groups, and leaves one, held back, of each name that two
// providers claim.
func holdBackSharedNames(holdings []holding) []holding {
	slices.SortStableFunc(holdings, func(a, b holding) int { return strings.Compare(a.name(), b.name()) })
	var unique []holding
	for _, h := range holdings {
		if last := len(unique) - 1; last >= 0 && unique[last].name() == h.name() {
			unique[last].disown(fmt.Sprintf("providers %s and %s both list this group", unique[last].source.name, h.source.name))
			continue
		}
		unique = append(unique, h)
	}
	return unique
}

// holdBackSharedMachines leaves no machine in two groups. A fresh listing wins over an old one;
// between two fresh ones there is no telling, so both are held back.
func holdBackSharedMachines(holdings []holding) {
	if !slices.ContainsFunc(holdings, func(h holding) bool { return !h.fresh() || h.source != holdings[0].source }) {
		return // One listing, which has been checked against itself.
	}
	owners := map[string]holding{}
	reasons := map[holding]string{}
	for _, fresh := range []bool{true, false} {
		for _, h := range holdings {
			if h.fresh() != fresh {
				continue
			}
			for _, instance := range h.group.GetListing().GetInstances() {
				id := instance.GetProviderId()
				owner, taken := owners[id]
				switch {
				case id == "":
				case !taken:
					owners[id] = h
				case fresh:
					reasons[h] = fmt.Sprintf("providers %s and %s both list the machine %s", owner.source.name, h.source.name, id)
					reasons[owner] = reasons[h]
				default:
					reasons[h] = h.group.GetUnavailable()
				}
			}
		}
	}
	for h, reason := range reasons {
		h.disown(reason)
	}
}
