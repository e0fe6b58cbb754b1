package compat

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	exportLine = regexp.MustCompile(`^export (type|const|enum) (\w+)`)
	memberLine = regexp.MustCompile(`^  (\w+)(\??: .*| = .*)`)
	// The generator numbers an imported name that clashes with another.
	notOfTheType = regexp.MustCompile(`^: |^ = |\$\d+|[;,]$`)
)

// typeScriptFacts are the names by which a program imports the client. buf guards the protos behind them, but a new
// generator or option could rename them with the protos unchanged.
func typeScriptFacts(_ *testing.T, tr *tree, _ release) facts {
	manifest := parseJSON(tr.read("clients/typescript/package.json")).(map[string]any)
	f := facts{}
	for _, key := range []string{"name", "type", "exports"} {
		maps.Copy(f, valuesOf("package.json "+key, manifest[key]))
	}
	generated := filepath.Join(tr.root, "clients/typescript/src/gen/plimsoll")
	for _, path := range must(filepath.Glob(filepath.Join(generated, "*/*/*.ts"))) {
		var declaration string
		for line := range strings.Lines(string(must(os.ReadFile(path)))) {
			if export := exportLine.FindStringSubmatch(line); export != nil {
				declaration = filepath.ToSlash(must(filepath.Rel(generated, path))) + " " + export[2]
				f[declaration] = export[1]
			} else if member := memberLine.FindStringSubmatch(line); member != nil {
				f[declaration+"."+member[1]] = notOfTheType.ReplaceAllString(member[2], "")
			}
		}
	}
	return f
}
