package main

import (
	"github.com/spf13/cobra"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/demo"
)

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch a simulated cluster grow and shrink",
		Long: `Demo runs the real agent, server and kwok provider over gRPC on loopback, against a cluster that
is simulated in memory. It needs no kubeconfig, writes no file and takes about 20 seconds.`,
		Example: "  plimsoll demo",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return demo.Run(cmd.Context(), cmd.OutOrStdout()) },
	}
}
