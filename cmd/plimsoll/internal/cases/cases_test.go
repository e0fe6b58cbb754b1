package cases

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"golang.org/x/tools/txtar"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/cli"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const folder = "../../../../test/cases/"

// outcome is want.json. A key that is left out is not checked.
type outcome struct {
	// Grow is the exact growth by group. A group that is not named must not grow.
	Grow map[string]int
	// GrowBetween is the least and the most new nodes in all.
	GrowBetween *[2]int
	// Sizes is every group's size after the plan, sorted.
	Sizes []int
	// Remove, Taint and Untaint are exact node names, sorted.
	Remove, Taint, Untaint                []string
	RemoveCount, TaintCount, UntaintCount *int
	// Keep are nodes that must not be removed.
	Keep []string
	// Unhelped is the exact count of pods by reason.
	Unhelped map[string]int
	// Error says that the command fails, with each of these in its message.
	Error []string
}

func TestCases(t *testing.T) {
	paths, err := filepath.Glob(folder + "*/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(filepath.ToSlash(path), folder), ".txtar"), func(t *testing.T) {
			want, args := enter(t, path)
			args = append([]string{"-f", "cluster.yaml", "--groups", "groups.yaml", "--now", "2026-01-02T00:00:00Z"}, args...)
			plan, err := runPlan(args...)
			if want.Error != nil {
				for _, word := range want.Error {
					if err == nil || !strings.Contains(err.Error(), word) {
						t.Errorf("want an error that names %q, got %v", word, err)
					}
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			compare(t, want, outcomeOf(plan))
			checkSnapshot(t, plan, args)
		})
	}
}

// enter makes the case's files the working directory.
func enter(t *testing.T, path string) (want outcome, args []string) {
	t.Helper()
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	for _, file := range archive.Files {
		switch file.Name {
		case "args":
			args = strings.Fields(string(file.Data))
		case "want.json":
			decoder := json.NewDecoder(bytes.NewReader(file.Data))
			decoder.DisallowUnknownFields()
			err = decoder.Decode(&want)
		default:
			err = os.WriteFile(file.Name, file.Data, 0o600)
		}
		if err != nil {
			t.Fatalf("%s: %v", file.Name, err)
		}
	}
	if reflect.ValueOf(want).IsZero() {
		t.Fatal("want.json wants nothing")
	}
	return want, args
}

func run(cmd *cobra.Command, args ...string) ([]byte, error) {
	var out bytes.Buffer
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	err := cmd.Execute()
	return out.Bytes(), err
}

func runPlan(args ...string) (*pb.Plan, error) {
	out, err := run(cli.NewPlanCommand(), append(args, "-o", "json")...)
	if err != nil {
		return nil, err
	}
	plan := &pb.Plan{}
	return plan, protojson.Unmarshal(out, plan)
}

func outcomeOf(plan *pb.Plan) outcome {
	got := outcome{Grow: map[string]int{}, Unhelped: map[string]int{}, Sizes: []int{}}
	got.Remove, got.RemoveCount = nodesOf(plan.GetScaleDowns())
	got.Taint, got.TaintCount = nodesOf(plan.GetTaints())
	got.Untaint, got.UntaintCount = nodesOf(plan.GetUntaints())
	for _, up := range plan.GetScaleUps() {
		got.Grow[up.GetGroup()] += int(up.GetTo() - up.GetFrom())
	}
	for _, pod := range plan.GetUnhelpedPods() {
		got.Unhelped[pod.GetReason()]++
	}
	removed := map[string]int{}
	for _, down := range plan.GetScaleDowns() {
		removed[down.GetGroup()]++
	}
	for _, group := range plan.GetStatus().GetGroups() {
		got.Sizes = append(got.Sizes, int(group.GetTargetSize())+got.Grow[group.GetName()]-removed[group.GetName()])
	}
	slices.Sort(got.Sizes)
	return got
}

func nodesOf[T interface{ GetNode() string }](changes []T) ([]string, *int) {
	names := []string{}
	for _, change := range changes {
		names = append(names, change.GetNode())
	}
	slices.Sort(names)
	return names, new(len(names))
}

func compare(t *testing.T, want, got outcome) {
	t.Helper()
	if bounds := want.GrowBetween; bounds != nil {
		total := 0
		for _, n := range got.Grow {
			total += n
		}
		if total < bounds[0] || total > bounds[1] {
			t.Errorf("Grow: got %v, want %d to %d in all", got.Grow, bounds[0], bounds[1])
		}
	}
	for _, node := range want.Keep {
		if slices.Contains(got.Remove, node) {
			t.Errorf("Keep: %s was removed", node)
		}
	}
	want.GrowBetween, want.Keep = nil, nil
	for field, wanted := range reflect.ValueOf(want).Fields() {
		if actual := reflect.ValueOf(got).FieldByIndex(field.Index); !wanted.IsNil() && !reflect.DeepEqual(actual.Interface(), wanted.Interface()) {
			t.Errorf("%s: got %v, want %v", field.Name, reflect.Indirect(actual), reflect.Indirect(wanted))
		}
	}
}

// checkSnapshot holds that a snapshot, with no other file or flag, gives the same plan.
func checkSnapshot(t *testing.T, want *pb.Plan, args []string) {
	t.Helper()
	// What is added is no part of a snapshot, and is added to it again.
	toSnapshot, toPlan := []string{"snapshot.json"}, []string{"-f", "snapshot.json"}
	for _, arg := range args {
		if strings.HasPrefix(arg, "--add=") {
			toPlan = append(toPlan, arg)
		} else {
			toSnapshot = append(toSnapshot, arg)
		}
	}
	if _, err := run(cli.NewSnapshotCommand(), toSnapshot...); err != nil {
		t.Fatal(err)
	}
	got, err := runPlan(toPlan...)
	if err != nil {
		t.Fatal(err)
	}
	// A warning may be about a file that the snapshot has replaced.
	got.Stats, got.Warnings = want.GetStats(), want.GetWarnings()
	if !proto.Equal(got, want) {
		t.Errorf("from a snapshot: got %v\nwant %v", got, want)
	}
}
