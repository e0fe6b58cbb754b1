package compat

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"
)

var toRecord = flag.String("record", "", "the tag or commit of a release to add to "+releasesFolder)

// TestRecord is `make record-release`. All that it writes comes from the release's own source and programs.
func TestRecord(t *testing.T) {
	r := release(*toRecord)
	if r == "" {
		t.Skip("no -record flag")
	}
	if err := r.inHistory(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(r.path(""), 0o755); err != nil {
		t.Fatalf("a release is recorded once: %v", err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			check(os.RemoveAll(r.path("")))
		}
	})
	tr := r.checkOut(t)
	check(os.CopyFS(r.path("inputs"), os.DirFS("testdata/inputs")))
	check(os.CopyFS(r.path("inputs/examples"), os.DirFS(filepath.Join(tr.root, "examples"))))

	output(t, tr.root, "buf", "build", "--exclude-source-info", "--output", r.path("protos.binpb"))
	exported, _ := tr.api(t)
	r.write("api.txtar", exported.archive())
	r.write("values.yaml", tr.chart().values)
	r.write("values.schema.json", tr.chart().schema)
	recordStored(t, tr, r)
	for file, surface := range surfaces {
		r.write(file, surface(t, tr, r).text())
	}

	rec := &recorder{t: t}
	s := runScene(t, r, tr, tr, rec.proxy)
	time.Sleep(10 * time.Second) // The last rounds and their reports are still to come.
	r.write("effects.txt", s.world.effects().text())
	r.write("conversation.txt", rec.conversation().pruned().text())

	// A test on a slow machine would miss what shows only until a call expires.
	early := s.shown()
	time.Sleep(time.Minute)
	lasting := s.shown()
	maps.DeleteFunc(lasting, func(name, value string) bool { return early[name] != value })
	r.write("running.txt", lasting.text())
}
