package server

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-dev/plimsoll/internal/contract/pin"
	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

func TestOnlyTheFirstAttemptIsTiedToTheProcessThatWasListed(t *testing.T) {
	for reached, attempts := range map[string][]string{"listed": {"grow a 0>1"}, "another": {"grow a 0>1", "grow a 0>1"}} {
		t.Run(reached, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud := newCloud(group("a", 0))
				cloud.inject(faults{
					list: func(ctx context.Context, _ *providerpb.ListGroupsResponse) error {
						pin.Announce(ctx, "listed")
						return nil
					},
					before: func(ctx context.Context) error { return pin.Check(ctx, reached) },
				})
				a := start(t, cluster("c", cloud.as(t, "p"))).connect(opening{snapshot: pods(pending("web", "a"))})
				pass(5 * time.Second)
				expectChanges(t, cloud, attempts...)
				if got := statusIn(a.lastPlan(), "a"); got.GetTargetSize() != 1 || got.GetBackoffUntil() != nil {
					t.Errorf("the group ended as %v", got)
				}
			})
		})
	}
}
