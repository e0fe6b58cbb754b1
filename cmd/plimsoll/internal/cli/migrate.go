package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/migrate"
)

// NewMigrateCommand returns `plimsoll migrate`.
func NewMigrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate [PATH...]",
		Short: "Turn a Cluster Autoscaler Deployment into Helm values",
		Long: `Migrate prints values for Plimsoll's Helm chart that match a Cluster Autoscaler Deployment. A comment
at the top lists each flag that has no counterpart, and what is left to do. Include the
ServiceAccount to carry its IAM role over.`,
		Example: `  plimsoll migrate -f cluster-autoscaler.yaml > values.yaml
  kubectl -n kube-system get deployment,serviceaccount cluster-autoscaler -o yaml | plimsoll migrate -f -`,
		PreRun: endOnSignal,
	}
	files := cmd.Flags().StringArrayP("filename", "f", nil, "read the Deployment from this `PATH`: a file, a folder or - for standard input; repeatable")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		paths := slices.Concat(*files, args)
		if len(paths) == 0 {
			return errors.New("give the Deployment with -f FILE, or -f - for standard input")
		}
		text, warnings, err := migrate.Values(paths, cmd.InOrStdin())
		if err != nil {
			return err
		}
		if err := warn(cmd, warnings); err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(text)
		return err
	}
	return cmd
}
