package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func compatPrintCommands() { compatPrintCommand(newRootCommand()) }

func compatPrintCommand(cmd *cobra.Command) {
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	fmt.Printf("%s = command\n", cmd.CommandPath())
	for _, alias := range cmd.Aliases {
		fmt.Printf("%s %s = alias of %s\n", cmd.Parent().CommandPath(), alias, cmd.Name())
	}
	compatPrintFlags(cmd.CommandPath(), cmd.LocalFlags())
	compatPrintFlags(cmd.CommandPath(), cmd.InheritedFlags())
	for _, child := range cmd.Commands() {
		compatPrintCommand(child)
	}
}
