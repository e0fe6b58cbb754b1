package server

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/contract/listing"
	"github.com/plimsoll-dev/plimsoll/internal/files/config"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

const maxConfigBytes = 4 << 20

// Plan decides once on a snapshot, and changes nothing.
func (s *Server) Plan(ctx context.Context, request *pb.PlanRequest) (*pb.PlanResponse, error) {
	if s.life.Err() != nil {
		return nil, errClosed
	}
	ctx, leave := s.enter(ctx)
	defer leave()
	t, err := s.authorize(ctx, request.GetCluster())
	if err != nil {
		return nil, err
	}
	if err := t.plans.take("plans at once for one cluster"); err != nil {
		return nil, err
	}
	defer t.plans.release()

	response, err := t.plan(ctx, request, newMirror(s.maxObjects))
	// All that a decision is made from is the caller's here, so its failure is too.
	return response, statusOf(err, codes.InvalidArgument)
}

func (t *tenant) plan(ctx context.Context, request *pb.PlanRequest, m *mirror) (*pb.PlanResponse, error) {
	chosen, err := t.settingsWith(request.GetConfig())
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkLedgerSize(request.GetLedger()), checkGroups(request.GetGroups())); err != nil {
		return nil, err
	}
	now := time.Now()
	if given := request.GetNow(); given != nil {
		if err := given.CheckValid(); err != nil {
			return nil, malformed("now: %v", err)
		}
		now = given.AsTime()
	}
	inv := &inventory{groups: request.GetGroups()}
	if inv.groups == nil {
		inv, err = t.takeInventory(ctx)
		if err != nil {
			return nil, err
		}
	}

	began := time.Now()
	if err := m.addChunk(request.GetSnapshot()); err != nil {
		return nil, err
	}
	plan, next, err := decision.Decide(m.cluster, inv.groups, chosen, request.GetLedger(), now)
	if err != nil {
		return nil, err
	}
	if err := ledger.CheckSize(next); err != nil {
		plan.Warnings = append(plan.Warnings, "a live round could not carry this plan out: "+err.Error())
	}
	finishPlan(plan, time.Since(began), inv.failures)
	return &pb.PlanResponse{Plan: plan, Ledger: next}, nil
}

func (t *tenant) settingsWith(overrides string) (settings.Settings, error) {
	if len(overrides) > maxConfigBytes {
		return settings.Settings{}, tooLarge("config", len(overrides), maxConfigBytes)
	}
	chosen, err := config.Apply(t.settings, []byte(overrides), config.NoFiles)
	if err == nil {
		_, err = decision.Check(chosen)
	}
	if err != nil {
		return settings.Settings{}, malformed("config: %v", err)
	}
	return chosen, nil
}

// checkGroups holds a caller's groups to the rules that a provider's must keep.
func checkGroups(groups *pb.Groups) error {
	listings := make([]*providerpb.Group, len(groups.GetGroups()))
	for i, group := range groups.GetGroups() {
		listings[i] = group.GetListing()
	}
	clashes := listing.Clashes(listings)
	for i, group := range groups.GetGroups() {
		name := listings[i].GetName()
		if name == "" {
			return malformed("group %d has no name", i+1)
		}
		fault := clashes[name]
		onlyName := proto.Equal(listings[i], &providerpb.Group{Name: name})
		if fault == nil && (group.GetUnavailable() == "" || !onlyName) {
			fault = listing.Check(listings[i])
		}
		if fault != nil {
			return malformed("group %s: %v", name, fault)
		}
	}
	return nil
}
