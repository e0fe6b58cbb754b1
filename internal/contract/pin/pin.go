// Package pin ties the first attempt at a growth to one process of a plugin. When that attempt is
// refused, the server buys the machines elsewhere at once. Only the process that refused it knows to
// refuse a copy too, so no other may serve one.
package pin

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

const header = "plimsoll-process"

// Announce names the process in the answer to a listing.
func Announce(ctx context.Context, process string) {
	_ = grpc.SetHeader(ctx, metadata.Pairs(header, process)) // A call within one program has no header, and no copies.
}

// Check turns away a request that is tied to another process. That one may have served it, so the
// error is no refusal.
func Check(ctx context.Context, process string) error {
	if named := metadata.ValueFromIncomingContext(ctx, header); len(named) > 0 && named[0] != process {
		return status.Error(codes.Unavailable, "the request is for another process of the plugin")
	}
	return nil
}

// Client is a plugin's client that notes which process it last listed.
type Client struct {
	providerpb.ProviderServiceClient
	process atomic.Pointer[string]
}

// ListGroups implements providerpb.ProviderServiceClient.
func (c *Client) ListGroups(ctx context.Context, request *providerpb.ListGroupsRequest, options ...grpc.CallOption) (*providerpb.ListGroupsResponse, error) {
	var answered metadata.MD
	page, err := c.ProviderServiceClient.ListGroups(ctx, request, append(options, grpc.Header(&answered))...)
	if named := answered.Get(header); len(named) > 0 {
		c.process.Store(&named[0])
	}
	return page, err
}

// Tie returns a context whose request is for that process alone, if the plugin names its processes.
func (c *Client) Tie(ctx context.Context) context.Context {
	if process := c.process.Load(); process != nil {
		return metadata.AppendToOutgoingContext(ctx, header, *process)
	}
	return ctx
}
