package compat

import (
	"maps"
	"testing"
)

// flagFacts are every program's commands, and their flags with shorthand, type and default.
func flagFacts(t *testing.T, tr *tree, _ release) facts {
	f := facts{}
	for _, program := range tr.programs() {
		// Should the overlay ever stop working, --version keeps a plugin from starting.
		printed := output(t, tr.root, "env", "PLIMSOLL_COMPAT_PRINT_FLAGS=1", tr.program(t, program), "--version")
		maps.Copy(f, parseFacts(printed))
	}
	return f
}

// configurationFacts are the settings' defaults, and what is made of --config files and a node-group file that
// have every key. A snapshot shows both. The --clusters file is tried where the programs run.
func configurationFacts(t *testing.T, tr *tree, r release) facts {
	plain := tr.snapshot(t, r, "-f", "cluster.yaml", "--groups", "groups.yaml")
	f := defaultsOf("default ", plain["settings"])
	maps.Copy(f, valuesOf("groups.yaml ", plain["groups"]))
	for _, file := range []string{"every-setting.yaml", "other-settings.yaml"} {
		for name, value := range defaultsOf("", tr.snapshot(t, r, "-f", "cluster.yaml", "--config", file)["settings"]) {
			if value != f["default "+name] {
				f[file+" "+name] = value
			}
		}
	}
	return f
}

func (tr *tree) snapshot(t *testing.T, r release, flags ...string) map[string]any {
	t.Helper()
	return parseJSON(tr.plimsoll(t, r, append([]string{"snapshot"}, flags...)...)).(map[string]any)
}
