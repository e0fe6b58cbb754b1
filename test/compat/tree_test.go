package compat

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/plimsoll-dev/plimsoll/test/rig"
)

// tree is Plimsoll's source, today's or a release's. The tests know of one only what any release has: its programs,
// its exported packages and the files that it ships.
type tree struct {
	root string
	// bin is under .tools/, so that Go links a program again only when it has changed.
	bin   string
	once  sync.Once
	built error
}

var today = sync.OnceValue(func() *tree {
	root := must(rig.Root())
	return &tree{root: root, bin: filepath.Join(root, ".tools", "compat", "today")}
})

// inHistory says why git cannot give the release's source, if it cannot.
func (r release) inHistory(ctx context.Context) error {
	_, err := rig.Output(ctx, "git", "-C", today().root, "cat-file", "-e", string(r)+"^{commit}")
	return err
}

// checkOut always uses the same folder, since Go's build cache goes by path.
func (r release) checkOut(t *testing.T) *tree {
	t.Helper()
	folder := filepath.Join(today().root, ".tools", "compat", string(r))
	source, archive := filepath.Join(folder, "source"), filepath.Join(t.TempDir(), "source.tar")
	check(os.RemoveAll(source))
	check(os.MkdirAll(source, 0o755))
	output(t, today().root, "git", "archive", "--format=tar", "--output", archive, string(r))
	output(t, source, "tar", "-xf", archive)
	return &tree{root: source, bin: filepath.Join(folder, "bin")}
}

func (tr *tree) read(path string) []byte { return must(os.ReadFile(filepath.Join(tr.root, path))) }

// programs are the names of the folders in cmd/.
func (tr *tree) programs() (names []string) {
	for _, folder := range must(os.ReadDir(filepath.Join(tr.root, "cmd"))) {
		names = append(names, folder.Name())
	}
	return names
}

// program builds the tree's programs, once, and returns the path of one.
func (tr *tree) program(t *testing.T, name string) string {
	t.Helper()
	tr.once.Do(func() {
		overlay := tr.flagsOverlay(t.TempDir())
		_, tr.built = rig.Output(t.Context(), "go", "build", "-C", tr.root, "-buildvcs=false", "-ldflags=-s -w",
			"-overlay", overlay, "-o", tr.bin+string(filepath.Separator), "./cmd/...")
	})
	if tr.built != nil {
		t.Fatal(tr.built)
	}
	return filepath.Join(tr.bin, name)
}

// flagsOverlay adds testdata/overlay to each main package as it is compiled. --help does not show a flag's type.
func (tr *tree) flagsOverlay(folder string) string {
	replace := map[string]string{}
	for _, program := range tr.programs() {
		hook := must(os.ReadFile("testdata/overlay/commands.go"))
		if plugin, ok := strings.CutPrefix(program, "plimsoll-provider-"); ok {
			hook = must(os.ReadFile("testdata/overlay/plugin.go"))
			hook = bytes.ReplaceAll(hook, []byte("providers/kwok"), []byte("providers/"+plugin))
		}
		main := filepath.Join(tr.root, "cmd", program)
		replace[filepath.Join(main, "compat_hook.go")] = writeFile(filepath.Join(folder, program+".go"), hook)
		replace[filepath.Join(main, "compat_print.go")] = must(filepath.Abs("testdata/overlay/print.go"))
	}
	return writeFile(filepath.Join(folder, "overlay.json"), must(json.Marshal(map[string]any{"Replace": replace})))
}

// plimsoll runs a command on the release's input files.
func (tr *tree) plimsoll(t *testing.T, r release, args ...string) []byte {
	t.Helper()
	return output(t, r.path("inputs"), tr.program(t, "plimsoll"), args...)
}

func output(t *testing.T, folder, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = folder, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", filepath.Base(program), strings.Join(args, " "), err, &stderr)
	}
	return out
}
