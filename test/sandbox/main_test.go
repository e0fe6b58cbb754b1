package main

import (
	"context"
	"strings"
	"testing"
)

func TestHelpStartsNothing(t *testing.T) {
	// With its context over, a run that went on to the control plane would fail at once.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, args := range [][]string{{"--help"}, {"-h"}, {"--replace-nodes", "--help"}} {
		var out strings.Builder
		if err := run(ctx, &out, args); err != nil || out.String() != usage {
			t.Errorf("%q printed %q, with the error %v", args, out.String(), err)
		}
	}
}
