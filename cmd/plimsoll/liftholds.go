package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/plimsoll-dev/plimsoll/internal/kube/holdclient"
	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	"github.com/plimsoll-dev/plimsoll/internal/kube/kubeclient"
)

func newLiftHoldsCommand() *cobra.Command {
	var kubeconfig, context string
	cmd := &cobra.Command{
		Use:   "lift-holds",
		Short: "Open the new nodes that an agent has left held for their pods",
		Long: `Lift-holds takes the taint ` + keys.HoldTaint + ` off every node. A running agent does that by itself,
so this is for a cluster that has none any more. Uninstalling the chart runs it.`,
		Example: `  plimsoll lift-holds`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := kubeclient.ConnectTo(kubeconfig, context)
			if err != nil {
				return err
			}
			lifted, err := holdclient.LiftAll(cmd.Context(), client)
			for _, name := range lifted {
				fmt.Fprintf(cmd.OutOrStdout(), "node %s is open\n", name)
			}
			if len(lifted) == 0 && err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "no node is held")
			}
			return err
		},
	}
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", kubeclient.FlagHelp)
	cmd.Flags().StringVar(&context, "context", "", "the kubeconfig context; by default the current one")
	return cmd
}
