package compat

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/txtar"
)

// api is packages by import path.
type api map[string]*types.Package

func TestExportedGoNamesStay(t *testing.T) {
	now, libraries := today().api(t)
	eachRelease(t, func(t *testing.T, r release) {
		released, err := readAPI(r.read("api.txtar"), libraries)
		if err != nil {
			t.Fatalf("the released API no longer compiles with today's libraries: %v", err)
		}
		report(t, released.brokenBy(now))
	})
}

// The rigs under test/ work only inside this repository.
var notForOthers = regexp.MustCompile(`/(internal|test)(/|$)`)

// api returns the packages that another module can import, and an importer for all that they import.
func (tr *tree) api(t *testing.T) (api, types.Importer) {
	t.Helper()
	const importable = `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`
	paths := strings.Fields(string(output(t, tr.root, "go", "list", "-f", importable, "./...")))
	paths = slices.DeleteFunc(paths, notForOthers.MatchString)
	list := append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}} = {{.Export}}"}, paths...)
	compiled := parseFacts(output(t, tr.root, "go", list...))
	libraries := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(compiled[path])
	})
	packages := api{}
	for _, path := range paths {
		if pkg := must(libraries.Import(path)); slices.ContainsFunc(pkg.Scope().Names(), token.IsExported) {
			packages[path] = pkg
		}
	}
	return packages, libraries
}

// A new RPC adds a method to its generated client. That breaks only a client that was not generated, as it does with any proto.
var newRPC = regexp.MustCompile(`^\w+ServiceClient\.\w+: added$`)

func (a api) brokenBy(later api) (broken []string) {
	for _, path := range slices.Sorted(maps.Keys(a)) {
		if later[path] == nil {
			broken = append(broken, fmt.Sprintf("package %s is gone", path))
			continue
		}
		for _, change := range apidiff.Changes(a[path], later[path]).Changes {
			if !change.Compatible && !newRPC.MatchString(change.Message) {
				broken = append(broken, fmt.Sprintf("%s: %s", path, change.Message))
			}
		}
	}
	return broken
}

// readAPI type-checks an archive that has a file of declarations for each package.
func readAPI(archive []byte, libraries types.Importer) (api, error) {
	reader := &apiReader{sources: map[string][]byte{}, libraries: libraries, read: api{}}
	for _, file := range txtar.Parse(archive).Files {
		reader.sources[file.Name] = file.Data
	}
	for path := range reader.sources {
		if _, err := reader.Import(path); err != nil {
			return nil, err
		}
	}
	return reader.read, nil
}

type apiReader struct {
	sources   map[string][]byte
	libraries types.Importer
	read      api
}

func (a *apiReader) Import(path string) (*types.Package, error) {
	switch {
	case a.sources[path] == nil:
		return a.libraries.Import(path)
	case a.read[path] != nil:
		return a.read[path], nil
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, a.sources[path], 0)
	if err != nil {
		return nil, err
	}
	checker := types.Config{Importer: a, IgnoreFuncBodies: true}
	a.read[path], err = checker.Check(path, positions, []*ast.File{file}, nil)
	return a.read[path], err
}

func TestAChangedGoAPIIsNoticed(t *testing.T) {
	const source = `-- example.com/p --
package p
const Limit = 50
type Config struct { Name string; hidden int }
type Backend interface { Grow(to int) error }
type CloudServiceClient interface { List() }
func Run(c Config) error
`
	released := must(readAPI(must(readAPI([]byte(source), nil)).archive(), nil))
	for _, c := range []struct{ old, replacement, want string }{
		{"hidden int }", "More int }\nfunc New()", ""},
		{"(c Config)", "(renamed Config)", ""},
		{"List()", "List(); Watch()", ""},
		{"List()", "Watch()", "CloudServiceClient.List: removed"},
		{"func Run", "func Start", "Run: removed"},
		{"(c Config)", "(c *Config)", "Run: changed"},
		{"Name string", "Name []byte", "Config.Name: changed"},
		{"hidden int", "hidden []int", "Config: old is comparable"},
		{"= 50", "= 5", "Limit: value changed"},
		{"int) error }", "int) error; Shrink() }", "Backend.Shrink: added"},
		{"example.com/p", "example.com/q", "package example.com/p is gone"},
	} {
		later := must(readAPI([]byte(strings.Replace(source, c.old, c.replacement, 1)), nil))
		wantBroken(t, released.brokenBy(later), c.want)
	}
}
