package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/contract/listing"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

func (s *suite) info(ctx context.Context) error {
	first, err := send(ctx, s, s.plugin.GetInfo, &providerv1.GetInfoRequest{})
	if err != nil {
		return err
	}
	second, err := send(ctx, s, s.plugin.GetInfo, &providerv1.GetInfoRequest{})
	switch {
	case err != nil:
		return err
	case first.GetName() == "":
		return errors.New("the plugin has no name")
	case !proto.Equal(first, second):
		return fmt.Errorf("the answer changed from {%v} to {%v}", first, second)
	}
	return nil
}

func (s *suite) listing(ctx context.Context) error {
	groups, err := s.list(ctx, 0)
	switch {
	case err != nil:
		return err
	case len(groups) == 0:
		return errors.New("there are no groups")
	case slices.Contains(names(groups), ""):
		return errors.New("a group has no name")
	case !slices.IsSorted(names(groups)):
		return fmt.Errorf("the groups are not in order of name: %q", names(groups))
	}
	clashes := listing.Clashes(groups)
	for _, group := range groups {
		// A group that the plugin says it cannot read keeps the contract.
		if group.GetError() == "" {
			err = errors.Join(err, cmp.Or(clashes[group.GetName()], soundness(group)))
		}
	}
	return err
}

func (s *suite) paging(ctx context.Context) error {
	whole, err := s.list(ctx, 0)
	if err != nil {
		return err
	}
	for _, size := range []int32{1, 2} {
		paged, err := s.list(ctx, size)
		if err != nil {
			return err
		}
		if !slices.Equal(names(paged), names(whole)) {
			return fmt.Errorf("pages of %d give %q, want %q", size, names(paged), names(whole))
		}
	}
	if len(whole) < 2 {
		return skip("it takes two groups to need a second page")
	}
	return nil
}

func (s *suite) badPageRequests(ctx context.Context) error {
	_, negative := send(ctx, s, s.plugin.ListGroups, &providerv1.ListGroupsRequest{PageSize: -1})
	_, madeUp := send(ctx, s, s.plugin.ListGroups, &providerv1.ListGroupsRequest{PageToken: newName()})
	return errors.Join(
		wantCode("a negative page size", negative, codes.InvalidArgument),
		wantCode("an unknown page token", madeUp, codes.InvalidArgument),
	)
}
