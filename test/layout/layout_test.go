package layout

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

const module = "github.com/plimsoll-dev/plimsoll/"

func TestEveryPackageKeepsToTheTable(t *testing.T) {
	packages := readPackages(t, os.DirFS("../.."))
	for _, violation := range packages.violations() {
		t.Error(violation)
	}
	for _, r := range table {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(packages)), r.covers) {
			t.Errorf("the row for %s covers no package", r.folder)
		}
	}
}

func TestViolationsAreNoticed(t *testing.T) {
	for _, c := range []struct{ file, source, want string }{
		{"server/a.go", `package a; import "~decision"`, ""},
		{"clients/agent/a_test.go", `package a; import "~decision"`, ""},
		{"pkg/util/a.go", `package a`, "pkg/util belongs to no row"},
		{"internal/util/a_test.go", `package a`, "internal/util belongs to no row"},
		{"cmd/other/logic/a.go", `package a`, "cmd/other/logic belongs to no row"},
		{"server/tool/a.go", `package main`, "server/tool is a program"},
		{"clients/agent/a.go", `package a; import "~decision/settings"`, "may not import decision/settings"},
		{"internal/files/a/a.go", `package a; import "~decision"`, "may not import decision"},
		{"internal/sim/a/a.go", `package a; import "~providers/kit"`, "may not import providers/kit"},
		{"providers/gcp/a.go", `package a; import "~server"`, "may not import server"},
		{"providers/gcp/a.go", `package a; import "~providers/aws"`, "may not import providers/aws"},
		{"cmd/plimsoll/a.go", `package main; import "k8s.io/api/core/v1"`, "may not import k8s.io/api/core/v1"},
		{"providers/gcp/a.go", `package a; import "~internal/files/config"`, "internal/files/config > decision/settings"},
	} {
		found := readPackages(t, fstest.MapFS{
			c.file:                       {Data: []byte(strings.ReplaceAll(c.source, "~", module))},
			"internal/files/config/a.go": {Data: []byte(`package a; import "` + module + `decision/settings"`)},
		}).violations()
		if (c.want == "") != (len(found) == 0) || !strings.Contains(strings.Join(found, "\n"), c.want) {
			t.Errorf("%s with %s: got %q, want %q", c.file, c.source, found, c.want)
		}
	}
}

// packages are the main module's, by folder.
type packages map[string]source

type source struct {
	program bool
	// imports are folders of this module and paths in other modules. The standard library is left out.
	imports []string
}

// readPackages parses the files itself, where go list would pass over those of other systems and build tags.
func readPackages(t *testing.T, tree fs.FS) packages {
	t.Helper()
	found := packages{}
	walkSources(t, tree, func(name string) (err error) {
		folder := path.Dir(name)
		found[folder], err = found[folder].with(tree, name)
		return err
	})
	return found
}

// walkSources visits every Go file of the main module.
func walkSources(t *testing.T, tree fs.FS, visit func(name string) error) {
	t.Helper()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && outsideModule(tree, name):
			return fs.SkipDir
		case path.Ext(name) != ".go":
			return nil
		}
		return visit(name)
	})
	if err != nil {
		t.Fatal(err)
	}
}

func outsideModule(tree fs.FS, folder string) bool {
	_, err := fs.Stat(tree, path.Join(folder, "go.mod"))
	name := path.Base(folder)
	return err == nil || name[0] == '.' || name == "testdata" || name == "node_modules"
}

func (s source) with(tree fs.FS, name string) (source, error) {
	if strings.HasSuffix(name, "_test.go") {
		return s, nil
	}
	text, err := fs.ReadFile(tree, name)
	if err != nil {
		return s, err
	}
	file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
	if err != nil {
		return s, err
	}
	s.program = s.program || file.Name.Name == "main"
	for _, spec := range file.Imports {
		imported, own := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
		if (own || isLibrary(imported)) && !slices.Contains(s.imports, imported) {
			s.imports = append(s.imports, imported)
		}
	}
	return s, nil
}

func (p packages) violations() (found []string) {
	for _, folder := range slices.Sorted(maps.Keys(p)) {
		r, exists := rowOf(folder)
		if !exists {
			found = append(found, folder+" belongs to no row of the table")
			continue
		}
		if p[folder].program && !r.programs {
			found = append(found, folder+" is a program, and belongs in cmd/")
		}
		for _, imported := range p[folder].imports {
			if !r.allows(folder, imported) {
				found = append(found, fmt.Sprintf("%s may not import %s", folder, imported))
			}
		}
		if chain := p.chainTo(r.never, folder, map[string]bool{}); chain != "" {
			found = append(found, fmt.Sprintf("%s reaches what it never may: %s", folder, chain))
		}
	}
	return found
}

// chainTo returns imports that lead from a folder to one of the patterns, or nothing.
func (p packages) chainTo(patterns []string, folder string, seen map[string]bool) string {
	if seen[folder] {
		return ""
	}
	seen[folder] = true
	for _, imported := range p[folder].imports {
		if under(imported, patterns...) {
			return imported
		}
		if rest := p.chainTo(patterns, imported, seen); rest != "" {
			return imported + " > " + rest
		}
	}
	return ""
}

func rowOf(folder string) (row, bool) {
	for _, r := range slices.Backward(table) {
		if r.covers(folder) {
			return r, true
		}
	}
	return row{}, false
}

func (r row) covers(folder string) bool {
	return under(folder, r.folder) && (!r.exact || folder == cutTo(r.folder, folder))
}

func (r row) allows(folder, imported string) bool {
	if isLibrary(imported) {
		return r.libraries == nil || under(imported, r.libraries...)
	}
	return under(imported, cutTo(r.folder, folder)) || under(imported, r.uses...)
}

func isLibrary(imported string) bool {
	host, _, _ := strings.Cut(imported, "/")
	return strings.Contains(host, ".")
}

func under(name string, patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, cutTo(pattern, name))
		return matches
	})
}

// cutTo shortens a name to as many elements as a pattern has.
func cutTo(pattern, name string) string {
	elements := strings.Split(name, "/")
	return path.Join(elements[:min(len(elements), strings.Count(pattern, "/")+1)]...)
}
