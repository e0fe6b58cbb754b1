package index

import (
	"reflect"

	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Namespaced returns the objects of a kind that has namespaces, other than pods. The map follows
// the index, and must not be changed.
func Namespaced[T deltas.Object](ix *Index) map[Key]T { return objectsOf[Key, T](ix) }

// ClusterScoped is [Namespaced] for a kind that has no namespaces, other than nodes.
func ClusterScoped[T deltas.Object](ix *Index) map[string]T { return objectsOf[string, T](ix) }

func objectsOf[K comparable, T deltas.Object](ix *Index) map[K]T {
	var none T
	return ix.tables[deltas.KindOf(none).ID].objects.Interface().(map[K]T)
}

// table keeps the objects of one kind as they came. Its map is made by reflection, so that a new
// kind needs no code here and the decision still reads a plain Go map.
type table struct {
	kind       deltas.Kind
	namespaced bool
	objects    reflect.Value
}

// newTables leaves out nodes and pods, for which the index has structures of their own.
func newTables() map[pb.Kind]table {
	tables := map[pb.Kind]table{}
	for _, kind := range deltas.Kinds {
		if kind.ID == pb.Kind_KIND_NODE || kind.ID == pb.Kind_KIND_POD {
			continue
		}
		t := table{kind: kind, namespaced: kind.Field.Message().Fields().ByName("namespace") != nil}
		t.objects = reflect.MakeMap(reflect.MapOf(t.key(Key{}).Type(), reflect.TypeOf(kind.New())))
		tables[kind.ID] = t
	}
	return tables
}

func (t table) key(key Key) reflect.Value {
	if t.namespaced {
		return reflect.ValueOf(key)
	}
	return reflect.ValueOf(key.Name)
}

func (t table) put(ix *Index, delta *pb.Delta) {
	for _, object := range t.kind.In(delta) {
		object = screen(ix, t.kind.ID, object)
		t.objects.SetMapIndex(t.key(Key{deltas.NamespaceOf(object), object.GetName()}), reflect.ValueOf(object))
	}
}

func (t table) remove(key Key) { t.objects.SetMapIndex(t.key(key), reflect.Value{}) }
