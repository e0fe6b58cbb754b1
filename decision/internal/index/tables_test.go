package index

import (
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

func apply(t *testing.T, ix *Index, delta *pb.Delta) {
	t.Helper()
	if err := ix.Apply(delta); err != nil {
		t.Fatal(err)
	}
}

func TestEveryKindIsCheckedKeptReplacedAndRemoved(t *testing.T) {
	for _, kind := range deltas.Kinds {
		ix, object, delta := New(), kind.New(), &pb.Delta{}
		kind.Append(delta, object)
		if ix.Apply(delta) == nil {
			t.Errorf("a %s with no name was taken", kind)
		}
		for _, name := range []protoreflect.Name{"namespace", "name"} {
			if field := kind.Field.Message().Fields().ByName(name); field != nil {
				object.ProtoReflect().Set(field, protoreflect.ValueOfString("a"))
			}
		}
		apply(t, ix, delta)
		apply(t, ix, delta)
		kept, watched := ix.Objects(), ix.Watched(kind.ID)
		apply(t, ix, &pb.Delta{Removals: []*pb.ObjectKey{{Kind: kind.ID, Namespace: deltas.NamespaceOf(object), Name: "a"}}})
		if kept != 1 || !watched || ix.Objects() != 0 {
			t.Errorf("%s: kept %d (watched: %t), and then %d", kind, kept, watched, ix.Objects())
		}
	}
}

func TestNoneIsToldFromNotWatched(t *testing.T) {
	const configMaps, unknown = pb.Kind_KIND_CONFIG_MAP, pb.Kind(999)
	ix := New()
	for i, step := range []struct {
		delta *pb.Delta
		want  bool
	}{
		{&pb.Delta{}, true},
		{&pb.Delta{UnwatchedKinds: []pb.Kind{configMaps}}, false},
		{&pb.Delta{ConfigMaps: []*pb.ConfigMap{{Name: "one of several"}}}, false},
		{&pb.Delta{WatchedKinds: []pb.Kind{configMaps, unknown}}, true},
	} {
		apply(t, ix, step.delta)
		if ix.Watched(configMaps) != step.want || !ix.Watched(pb.Kind_KIND_POD) || ix.Watched(unknown) {
			t.Errorf("after step %d: got %v, want ConfigMaps %t", i, ix.watched, step.want)
		}
	}
}
