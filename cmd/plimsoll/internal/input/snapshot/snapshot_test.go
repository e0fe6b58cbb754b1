package snapshot

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/testing/stall"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

func sample(t testing.TB) (*Snapshot, string) {
	t.Helper()
	s := &Snapshot{
		Now:      time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC),
		Settings: settings.Default(),
		Groups:   &pb.Groups{Groups: []*pb.Group{{Listing: &providerv1.Group{Name: "g", PricePerHour: new(0.0)}}}},
		Ledger:   &pb.Ledger{Format: 1, Groups: []*pb.GroupRecord{{Name: "g", Members: []uint64{1<<64 - 1}}}},
		Cluster:  &pb.Delta{Pods: []*pb.Pod{{Name: "p", Spec: &pb.PodSpec{Constraints: &pb.Constraints{NodeAffinity: &pb.NodeSelector{}}}}}},
	}
	s.Settings.EscalatorConfig = "# <é 😀 \x7f \u0085>\r\n\tnode_groups: []\n"
	s.Settings.NodeGroups = map[string]settings.Group{"g": {DryRun: new(false)}}
	text, err := s.Encode()
	if err != nil {
		t.Fatal(err)
	}
	return s, string(text)
}

func TestRoundTrip(t *testing.T) {
	want, text := sample(t)
	got, warnings, err := Decode([]byte(text))
	if err != nil || len(warnings) > 0 {
		t.Fatal(err, warnings)
	}
	if !got.Now.Equal(want.Now) || !reflect.DeepEqual(got.Settings, want.Settings) ||
		!proto.Equal(got.Groups, want.Groups) || !proto.Equal(got.Ledger, want.Ledger) || !proto.Equal(got.Cluster, want.Cluster) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestNoLedgerIsNotAnEmptyOne(t *testing.T) {
	s, _ := sample(t)
	s.Ledger = nil
	text, err := s.Encode()
	if err != nil {
		t.Fatal(err)
	}
	if got, _, err := Decode(text); err != nil || got.Ledger != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFilesFromOtherReleasesAndDamagedOnes(t *testing.T) {
	_, text := sample(t)
	for _, c := range []struct{ old, replacement, want string }{
		{`"format": 1`, `"format": 2, "time": []`, "has format 2"},
		{`"format": 1`, `"format": "1"`, "damaged: format: cannot be a string"},
		{`"time": "`, `"time": "on `, `damaged: time: "on `},
		{`"cluster"`, `"clutter"`, "damaged"},
		{`"name": "p"`, `"name": 3`, "damaged: cluster"},
		{`"dry-run"`, `"wet-run"`, "wet-run: unknown key"},
	} {
		if _, _, err := Decode([]byte(strings.Replace(text, c.old, c.replacement, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.replacement, err, c.want)
		}
	}
	got, warnings, err := Decode([]byte(strings.Replace(text, `"name": "p"`, `"name": "p", "later": 1`, 1)))
	if err != nil || len(warnings) != 1 || len(got.Cluster.GetPods()) != 1 {
		t.Errorf("a later release's field: got %+v, %q, %v", got, warnings, err)
	}
}

func FuzzDecode(f *testing.F) {
	_, text := sample(f)
	f.Add([]byte(text))
	f.Fuzz(func(t *testing.T, text []byte) {
		stall.Limit(t)
		if s, _, err := Decode(text); err == nil && (s.Groups == nil || s.Cluster == nil || s.Now.IsZero()) {
			t.Errorf("accepted %+v", s)
		}
	})
}
