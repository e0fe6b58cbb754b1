package ledger_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/testing/seed"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func unpacked(l *pb.Ledger) *pb.Ledger {
	l = must(ledger.Decode(must(ledger.Encode(l))))
	ledger.Unpack(l)
	return l
}

// The first release wrote this one for 1,500 pods of different sizes, pinned over 60 groups.
func TestAReleasedLedgerOverTheLimitPacksWithNoLoss(t *testing.T) {
	released := must(ledger.Decode(must(os.ReadFile("testdata/over-the-limit.ledger"))))
	packed := ledger.Pack(released)
	t.Logf("%+v becomes %+v", ledger.Measure(released), ledger.Measure(packed))
	if ledger.Within(released, ledger.Whole) || !ledger.Within(packed, 0.05) || !proto.Equal(unpacked(packed), released) {
		t.Error("it was not over the limit, is not far below it, or has changed")
	}
	if first := packed.GetPurchases()[0].GetGroups(); len(first) != 1 {
		t.Errorf("a reader that knows no lists finds the groups %q", first)
	}
}

func labelled(count int) *pb.NodeTemplate {
	t := &pb.NodeTemplate{Allocatable: &pb.Resources{Pods: 1}, Labels: map[string]string{}}
	for i := range count {
		t.Labels[fmt.Sprint("example.com/label-", i)] = fmt.Sprint("value-", i%7)
	}
	return t
}

func TestPackingLosesNothing(t *testing.T) {
	for _, first := range []uint64{1, seed.Fresh(t)} {
		random := rand.New(rand.NewPCG(first, 0))
		template := func() *pb.NodeTemplate {
			if random.IntN(4) == 0 {
				return nil
			}
			drawn := labelled(random.IntN(60))
			maps.DeleteFunc(drawn.Labels, func(key, _ string) bool { return ledger.Hash(key)%9 == first%9 })
			drawn.Labels[fmt.Sprint("example.com/label-", random.IntN(60))] = strings.Repeat("x", random.IntN(2))
			return drawn
		}
		l := &pb.Ledger{Format: 1}
		for i := range 200 {
			l.Groups = append(l.Groups, &pb.GroupRecord{Learned: template(), Expected: template(), Learning: &pb.Learning{Described: template()}})
			l.Purchases = append(l.Purchases, &pb.Purchase{Pods: uint64(i)})
			for n := range random.IntN(12) {
				l.Purchases[i].Groups = append(l.Purchases[i].Groups, fmt.Sprintf("%050d", n))
			}
		}
		before, packed := proto.CloneOf(l), ledger.Pack(l)
		if !proto.Equal(l, before) || !proto.Equal(unpacked(packed), l) || !proto.Equal(ledger.Pack(packed), packed) {
			t.Fatalf("with the seed %d, the ledger was changed, lost something, or packs otherwise a second time", first)
		}
	}
}

func TestAGroupsLabelsAreStoredOnce(t *testing.T) {
	l := &pb.Ledger{Format: 1, Groups: []*pb.GroupRecord{{
		Learned: labelled(100), Expected: labelled(101), Learning: &pb.Learning{Described: labelled(90)},
	}}}
	packed := ledger.Pack(l)
	if size, one := proto.Size(packed), proto.Size(labelled(100)); size > one+200 {
		t.Errorf("three templates take %d bytes, and one takes %d", size, one)
	}
	// The first release's server replaces this template, and carries the others along.
	packed.Groups[0].Learned = labelled(99)
	if record := unpacked(packed).GetGroups()[0]; record.GetExpected() != nil || record.GetLearning().GetDescribed() != nil {
		t.Errorf("labels were taken from a template that has changed: %v", record)
	}
}

func TestWithinGoesByBothSizes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	noise := func(bytes int) *pb.Ledger {
		record := &pb.GroupRecord{}
		for range bytes / 8 {
			record.Members = append(record.Members, random.Uint64())
		}
		return &pb.Ledger{Format: 1, Groups: []*pb.GroupRecord{record}}
	}
	plain := func(bytes int) *pb.Ledger { return &pb.Ledger{Format: 1, Id: strings.Repeat("x", bytes)} }
	for l, want := range map[*pb.Ledger]bool{noise(899 << 10): true, noise(900 << 10): false, plain(4<<20 - 10): true, plain(4 << 20): false} {
		if got := ledger.CheckSize(l, ledger.Whole); (got == nil) != want || (ledger.Measure(l).Share() <= 1) != want {
			t.Errorf("for %+v, got %v", ledger.Measure(l), got)
		}
	}
}
