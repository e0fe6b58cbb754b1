package server

import (
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// tooLargeToStore has no figures, which change with every round: a warning is logged whenever its words do.
const tooLargeToStore = "the ledger that this round needs is too large to store, so none of its plan is carried out"

// checkLedgerSize accepts every ledger that an agent can have stored.
func checkLedgerSize(given *pb.Ledger) error {
	if size := proto.Size(given); size > ledger.MaxBytes {
		return tooLarge("the ledger", size, ledger.MaxBytes)
	}
	return nil
}

// haltedPlan stands in for a plan whose ledger is withheld, which is the last guard: the decision keeps
// its ledger within the limit. With no proposal to turn down, an agent would announce the plan's
// steps as taken.
func haltedPlan(plan *pb.Plan) *pb.Plan {
	plan.Status.Halted = tooLargeToStore
	return &pb.Plan{Status: plan.GetStatus(), Stats: plan.GetStats(), Warnings: append(plan.Warnings, tooLargeToStore)}
}
