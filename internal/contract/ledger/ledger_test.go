package ledger_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/testing/stall"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// stored wraps any message as format 1 does.
func stored(message []byte) []byte {
	out := bytes.NewBufferString("plimsoll-ledger 1\n")
	zipper := gzip.NewWriter(out)
	must(zipper.Write(message))
	must(0, zipper.Close())
	return out.Bytes()
}

// The two files set every field of the first release. They are never rewritten: clusters hold such bytes.
func TestTheFirstFormatStillOpens(t *testing.T) {
	var want pb.Ledger
	if err := protojson.Unmarshal(must(os.ReadFile("testdata/format-1.json")), &want); err != nil {
		t.Fatal(err)
	}
	got, err := ledger.Decode(must(os.ReadFile("testdata/format-1.ledger")))
	if err != nil || !proto.Equal(got, &want) {
		t.Errorf("got %v (%v)\nwant %v", got, err, &want)
	}
}

func TestFieldsOfALaterReleaseSurvive(t *testing.T) {
	later := protowire.AppendString(protowire.AppendTag(nil, 999, protowire.BytesType), "later")
	read := must(ledger.Decode(stored(append(must(proto.Marshal(&pb.Ledger{Format: 1})), later...))))
	if again := must(ledger.Decode(must(ledger.Encode(read)))); !bytes.Equal(again.ProtoReflect().GetUnknown(), later) {
		t.Errorf("got %v", again)
	}
}

func TestWhatCannotBeRead(t *testing.T) {
	good := must(ledger.Encode(&pb.Ledger{Format: 1, Id: "id"}))
	flipped := bytes.Clone(good)
	flipped[len(flipped)-6] ^= 1
	for name, c := range map[string]struct {
		data []byte
		want error
	}{
		"a newer header":   {[]byte("plimsoll-ledger 2\nin any encoding"), ledger.ErrNewer},
		"a newer message":  {stored(must(proto.Marshal(&pb.Ledger{Format: 2}))), ledger.ErrNewer},
		"nothing":          {nil, ledger.ErrDamaged},
		"a bare number":    {[]byte("1\n"), ledger.ErrDamaged},
		"no format":        {stored(nil), ledger.ErrDamaged},
		"cut short":        {good[:len(good)-1], ledger.ErrDamaged},
		"a flipped bit":    {flipped, ledger.ErrDamaged},
		"no message":       {stored([]byte{0xff}), ledger.ErrDamaged},
		"a huge expansion": {stored(must(proto.Marshal(&pb.Ledger{Format: 1, Priorities: strings.Repeat("a", 9<<20)}))), ledger.ErrDamaged},
	} {
		if _, err := ledger.Decode(c.data); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestWhatCannotBeWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	noise := make([]uint64, 130_000)
	for i := range noise {
		noise[i] = random.Uint64()
	}
	for want, l := range map[string]*pb.Ledger{
		"newer release": {Format: ledger.Format + 1},
		"no format":     {},
		"too large":     {Format: 1, Groups: []*pb.GroupRecord{{Members: noise}}},
	} {
		if _, err := ledger.Encode(l); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALargeClusterStaysFarBelowTheLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	someTime := func() *timestamppb.Timestamp {
		return &timestamppb.Timestamp{Seconds: 1_800_000_000 + random.Int64N(3600), Nanos: random.Int32N(1e9)}
	}
	l := &pb.Ledger{Format: 1}
	for g := range 100 {
		group := &pb.GroupRecord{Name: fmt.Sprint("group-", g), Learned: &pb.NodeTemplate{Labels: map[string]string{}}}
		for i := range 30 {
			group.Learned.Labels[fmt.Sprint("example.com/label-", i)] = fmt.Sprintf("%x", random.Uint64())
		}
		for range 50 {
			name := fmt.Sprintf("i-%017x.eu-west-1.compute.internal", random.Uint64())
			group.Members = append(group.Members, ledger.Hash(name))
			l.Unneeded = append(l.Unneeded, &pb.Unneeded{Node: name, Since: someTime()})
			if len(l.GetRemovals()) < 500 {
				l.Removals = append(l.Removals, &pb.Removal{
					Node: name, NodeUid: fmt.Sprintf("%x%x", random.Uint64(), random.Uint64()), Group: group.GetName(),
					Instance: name, ProviderId: "aws:///eu-west-1a/" + name, Started: someTime(),
				})
			}
		}
		l.Groups = append(l.Groups, group)
	}
	size := len(must(ledger.Encode(l)))
	t.Logf("5,000 unneeded nodes in 100 groups, 500 of them being removed: %d bytes", size)
	if size > 256<<10 {
		t.Error("that is over a quarter of what a ConfigMap holds")
	}
}

// Ledgers hold these hashes, so they can never change. The values are FNV's published ones.
func TestHash(t *testing.T) {
	for text, want := range map[string]uint64{"": 0xcbf29ce484222325, "a": 0xaf63dc4c8601ec8c, "foobar": 0x85944171f73967e8} {
		if got := ledger.Hash(text); got != want {
			t.Errorf("Hash(%q) = %x, want %x", text, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	first := must(os.ReadFile("testdata/format-1.ledger"))
	f.Add(first, false)
	f.Add([]byte("plimsoll-ledger 2\n"), false)
	f.Add(must(proto.Marshal(must(ledger.Decode(first)))), true)
	f.Fuzz(func(t *testing.T, data []byte, wrap bool) {
		stall.Limit(t)
		if wrap { // The checksum would otherwise keep every mutation from the message's parser.
			data = stored(data)
		}
		read, err := ledger.Decode(data)
		if err != nil {
			if !errors.Is(err, ledger.ErrNewer) && !errors.Is(err, ledger.ErrDamaged) {
				t.Fatalf("an error of no known kind: %v", err)
			}
			return
		}
		if again := must(ledger.Decode(must(ledger.Encode(read)))); !proto.Equal(again, read) {
			t.Fatalf("%v became %v", read, again)
		}
	})
}
