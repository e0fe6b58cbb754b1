package aside

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// MendText returns a copy of the message that can be encoded. The API server stores strings that are
// not UTF-8, which a message cannot hold.
func MendText[M proto.Message](message M) M {
	message = proto.CloneOf(message)
	mendFields(message.ProtoReflect())
	return message
}

func mendFields(message protoreflect.Message) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsMap():
			mended := message.NewField(field)
			value.Map().Range(func(key protoreflect.MapKey, item protoreflect.Value) bool {
				mended.Map().Set(mend(key.Value()).MapKey(), mend(item))
				return true
			})
			message.Set(field, mended)
		case field.IsList():
			for list, i := value.List(), 0; i < list.Len(); i++ {
				list.Set(i, mend(list.Get(i)))
			}
		default:
			message.Set(field, mend(value))
		}
		return true
	})
}

func mend(value protoreflect.Value) protoreflect.Value {
	switch v := value.Interface().(type) {
	case string:
		return protoreflect.ValueOfString(strings.ToValidUTF8(v, "\ufffd"))
	case protoreflect.Message:
		mendFields(v)
	}
	return value
}
