package wire

import (
	"context"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// pieceBytes take a fraction of a millisecond to decode.
const pieceBytes = 16 << 10

// Decode is proto.Unmarshal into an empty message, with a look at the context between pieces. It
// rests on protobuf's rule that decoding two encodings in turn equals decoding them joined.
func Decode(ctx context.Context, encoded []byte, into proto.Message) error {
	for len(encoded) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		number, contents, size := next(encoded)
		if size < 0 {
			return protowire.ParseError(size)
		}
		var err error
		if part := largePart(into.ProtoReflect(), number, contents); part != nil {
			err = Decode(ctx, contents, part)
		} else {
			size = piece(encoded, size)
			err = proto.UnmarshalOptions{Merge: true}.Unmarshal(encoded[:size], into)
		}
		if err != nil {
			return err
		}
		encoded = encoded[size:]
	}
	return nil
}

// piece extends the first size bytes by as many whole fields as fit in one.
func piece(encoded []byte, size int) int {
	if len(encoded) <= pieceBytes {
		return len(encoded)
	}
	for {
		_, _, more := next(encoded[size:])
		if more < 0 || size+more > pieceBytes {
			return size
		}
		size += more
	}
}

// largePart returns the message to decode a field's contents into, if they are too many for one piece.
func largePart(of protoreflect.Message, number protowire.Number, contents []byte) proto.Message {
	if len(contents) <= pieceBytes {
		return nil
	}
	switch d := of.Descriptor().Fields().ByNumber(number); {
	case d == nil || d.Message() == nil || d.IsMap():
		return nil
	case d.IsList():
		return of.Mutable(d).List().AppendMutable().Message().Interface()
	default:
		return of.Mutable(d).Message().Interface()
	}
}

// Text returns a message's string field without decoding the rest. It is empty if the message is malformed.
func Text(encoded []byte, field protowire.Number) string {
	var text []byte
	for len(encoded) > 0 {
		number, contents, size := next(encoded)
		if size < 0 {
			return ""
		}
		if number == field && contents != nil {
			text = contents
		}
		encoded = encoded[size:]
	}
	return string(text)
}
