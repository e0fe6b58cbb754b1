package compat

import (
	"fmt"
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// filler sets every field of a message. No two get the same value, so that a mix-up shows.
type filler struct {
	count int32
	// turns counts the uses of each enum field, which goes round its values.
	turns map[protoreflect.FullName]int
}

func filled[M proto.Message](message M) M {
	(&filler{turns: map[protoreflect.FullName]int{}}).fill(message.ProtoReflect())
	return message
}

func (f *filler) fill(message protoreflect.Message) {
	for _, field := range fieldsOf(message.Descriptor()) {
		switch {
		case field.IsMap():
			entries := message.Mutable(field).Map()
			key := protoreflect.ValueOfString(f.word("key")).MapKey()
			entries.Set(key, f.value(field.MapValue(), entries.NewValue()))
		case field.IsList():
			list := message.Mutable(field).List()
			for range turnsFor(field.Message()) {
				list.Append(f.value(field, list.NewElement()))
			}
		default:
			message.Set(field, f.value(field, message.NewField(field)))
		}
	}
}

// turnsFor is how long a list must be for its items to show each value of their enums.
func turnsFor(item protoreflect.MessageDescriptor) int {
	turns := 1
	for _, field := range fieldsOf(item) {
		if field.Enum() != nil {
			turns = max(turns, field.Enum().Values().Len()-1)
		}
	}
	return turns
}

func (f *filler) value(field protoreflect.FieldDescriptor, empty protoreflect.Value) protoreflect.Value {
	f.count++
	switch empty.Interface().(type) {
	case protoreflect.Message:
		f.fill(empty.Message())
		return empty
	case protoreflect.EnumNumber:
		values := field.Enum().Values()
		f.turns[field.FullName()]++
		return protoreflect.ValueOfEnum(values.Get(1 + f.turns[field.FullName()]%(values.Len()-1)).Number())
	case bool:
		return protoreflect.ValueOfBool(true)
	case string:
		return protoreflect.ValueOfString(f.word(field.JSONName()))
	case []byte:
		return protoreflect.ValueOfBytes([]byte(f.word(field.JSONName())))
	default:
		return protoreflect.ValueOf(reflect.ValueOf(f.count).Convert(reflect.TypeOf(empty.Interface())).Interface())
	}
}

func (f *filler) word(stem string) string { return fmt.Sprintf("%s-%d", stem, f.count) }

// unusedIn names the fields and enum values that a message's type reaches, and that are nowhere in the message.
func unusedIn(message proto.Message) (unused []string) {
	used := map[protoreflect.FullName]bool{}
	markUsed(message.ProtoReflect(), used)
	types := []protoreflect.MessageDescriptor{message.ProtoReflect().Descriptor()}
	for i := 0; i < len(types); i++ {
		for _, field := range fieldsOf(types[i]) {
			names := []protoreflect.FullName{field.FullName()}
			if field.IsMap() {
				field = field.MapValue()
			}
			if inner := field.Message(); inner != nil && !slices.Contains(types, inner) {
				types = append(types, inner)
			}
			for j := 1; field.Enum() != nil && j < field.Enum().Values().Len(); j++ {
				names = append(names, field.Enum().Values().Get(j).FullName())
			}
			for _, name := range names {
				if !used[name] {
					unused = append(unused, string(name)+" is not in use")
				}
			}
		}
	}
	return unused
}

func markUsed(message protoreflect.Message, used map[protoreflect.FullName]bool) {
	for field, value := range message.Range {
		used[field.FullName()] = true
		markValue(field, value, used)
	}
}

func markValue(field protoreflect.FieldDescriptor, value protoreflect.Value, used map[protoreflect.FullName]bool) {
	switch value := value.Interface().(type) {
	case protoreflect.Message:
		markUsed(value, used)
	case protoreflect.EnumNumber:
		used[field.Enum().Values().ByNumber(value).FullName()] = true
	case protoreflect.List:
		for i := range value.Len() {
			markValue(field, value.Get(i), used)
		}
	case protoreflect.Map:
		for _, entry := range value.Range {
			markValue(field.MapValue(), entry, used)
		}
	}
}

func fieldsOf(message protoreflect.MessageDescriptor) (fields []protoreflect.FieldDescriptor) {
	for i := 0; message != nil && i < message.Fields().Len(); i++ {
		fields = append(fields, message.Fields().Get(i))
	}
	return fields
}
