// Package deltas reads and writes the objects of a Delta whatever their kind. It learns the kinds
// from the proto, so a new one needs no change here.
package deltas

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Object is a trimmed object, such as a *pb.Pod.
type Object interface {
	proto.Message
	GetName() string
}

// NamespaceOf is empty for an object of a kind that has no namespace.
func NamespaceOf(object Object) string {
	if namespaced, ok := object.(interface{ GetNamespace() string }); ok {
		return namespaced.GetNamespace()
	}
	return ""
}

// Kind is one of a Delta's lists of objects.
type Kind struct {
	ID    pb.Kind
	Field protoreflect.FieldDescriptor
}

// Kinds are all that this release knows, in the order of Delta's fields.
var Kinds = findKinds()

// findKinds pairs KIND_DAEMON_SET with the list of DaemonSet, and so on.
func findKinds() []Kind {
	ids := map[string]pb.Kind{}
	for name, id := range pb.Kind_value {
		ids[strings.ReplaceAll(name, "_", "")] = pb.Kind(id)
	}
	var kinds []Kind
	fields := new(pb.Delta).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if field.Message() == nil {
			continue
		}
		if id, found := ids["KIND"+strings.ToUpper(string(field.Message().Name()))]; found {
			kinds = append(kinds, Kind{id, field})
		}
	}
	return kinds
}

// KindOf goes by the object's type, so the object may be nil. It panics if Delta has no list for it.
func KindOf(object Object) Kind {
	message := object.ProtoReflect().Descriptor()
	for _, kind := range Kinds {
		if kind.Field.Message() == message {
			return kind
		}
	}
	panic("cluster.proto needs a Kind, and a list in Delta, for " + message.Name())
}

// Known reports whether this release knows a kind.
func Known(id pb.Kind) bool {
	return slices.ContainsFunc(Kinds, func(kind Kind) bool { return kind.ID == id })
}

// Baseline reports whether every release knows a kind. No kind can be added to these.
func Baseline(id pb.Kind) bool { return pb.Kind_KIND_NODE <= id && id <= pb.Kind_KIND_CONFIG_MAP }

// Count counts the objects that a delta adds or replaces.
func Count(delta *pb.Delta) (objects int) {
	for _, kind := range Kinds {
		objects += kind.list(delta).Len()
	}
	return objects
}

// CountBaseline is Count as every release would have it.
func CountBaseline(delta *pb.Delta) (objects int) {
	for _, kind := range Kinds {
		if Baseline(kind.ID) {
			objects += kind.list(delta).Len()
		}
	}
	return objects
}

// String is the name of the kind's message.
func (k Kind) String() string { return string(k.Field.Message().Name()) }

// New returns an empty object of the kind.
func (k Kind) New() Object {
	return new(pb.Delta).ProtoReflect().NewField(k.Field).List().NewElement().Message().Interface().(Object)
}

// In returns the delta's objects of the kind.
func (k Kind) In(delta *pb.Delta) []Object {
	list := k.list(delta)
	objects := make([]Object, list.Len())
	for i := range objects {
		objects[i] = list.Get(i).Message().Interface().(Object)
	}
	return objects
}

// Append adds an object to the delta, and returns its place among those of the kind.
func (k Kind) Append(delta *pb.Delta, object Object) int {
	list := delta.ProtoReflect().Mutable(k.Field).List()
	list.Append(protoreflect.ValueOfMessage(object.ProtoReflect()))
	return list.Len() - 1
}

// Replace puts an object in a place that Append returned.
func (k Kind) Replace(delta *pb.Delta, place int, object Object) {
	delta.ProtoReflect().Mutable(k.Field).List().Set(place, protoreflect.ValueOfMessage(object.ProtoReflect()))
}

func (k Kind) list(delta *pb.Delta) protoreflect.List {
	return delta.ProtoReflect().Get(k.Field).List()
}
