package main

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"
)

// Without this variable the program is the one that the tree builds.
func init() {
	if os.Getenv("PLIMSOLL_COMPAT_PRINT_FLAGS") != "" {
		compatPrintCommands()
		os.Exit(0)
	}
}

// A shorthand has a line of its own, so that a flag may gain one.
func compatPrintFlags(command string, flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) {
		fmt.Printf("%s --%s = %s, default %q", command, f.Name, f.Value.Type(), f.DefValue)
		if f.NoOptDefVal != "" {
			fmt.Printf(", alone %q", f.NoOptDefVal)
		}
		fmt.Println()
		if f.Shorthand != "" {
			fmt.Printf("%s -%s = --%s\n", command, f.Shorthand, f.Name)
		}
	})
}
