package main

import (
	"context"

	"github.com/spf13/pflag"

	compatplugin "github.com/plimsoll-dev/plimsoll/providers/kwok"
)

func compatPrintCommands() {
	var all *pflag.FlagSet
	plugin := compatplugin.Plugin()
	addOwn := plugin.Flags
	plugin.Flags = func(flags *pflag.FlagSet) {
		all = flags
		if addOwn != nil {
			addOwn(flags)
		}
	}
	// The refusal comes after the kit has added its flags, and before the plugin opens anything.
	_ = plugin.Run(context.Background(), []string{"--no-such-flag"})
	compatPrintFlags(plugin.Name, all)
}
