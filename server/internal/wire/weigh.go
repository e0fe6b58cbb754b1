// Package wire reads encoded messages that are not trusted. Two bytes can decode to hundreds, so a
// message is weighed first, and then decoded in pieces between which the work can be paused or ended.
package wire

import (
	"context"
	"errors"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// About how many bytes Go spends on each of these, beside their contents.
const (
	elementBytes  = 16
	mapBytes      = 256
	mapEntryBytes = 40
	// A packed number may be one byte on the wire.
	numberBytes = 8
)

// fieldsPerCheckpoint is about a tenth of a millisecond's work.
const fieldsPerCheckpoint = 4096

// ErrTooHeavy is returned for a message that would take more memory than its limit.
var ErrTooHeavy = errors.New("the message is too large once it is decoded")

// Scale weighs messages of one type: it estimates the memory that they take once decoded.
type Scale struct{ root *shape }

type shape struct {
	bytes int
	// fields are by number.
	fields []field
	// itemised is set for the message whose parts are weighed one by one.
	itemised bool
}

type field struct {
	message             *shape
	list, packed, isMap bool
}

// NewScale returns the scale for messages like example, whose type must not contain itself. It also
// weighs each message that is directly inside one of the type of itemised.
func NewScale(example, itemised proto.Message) Scale {
	return Scale{shapeOf(example.ProtoReflect(), proto.MessageName(itemised))}
}

func shapeOf(message protoreflect.Message, itemised protoreflect.FullName) *shape {
	descriptor := message.Descriptor()
	s := &shape{bytes: int(reflect.TypeOf(message.Interface()).Elem().Size()), itemised: descriptor.FullName() == itemised}
	for i := range descriptor.Fields().Len() {
		d := descriptor.Fields().Get(i)
		f := field{list: d.IsList(), isMap: d.IsMap()}
		switch {
		case d.IsMap() && d.MapValue().Message() != nil:
			const value = 2
			f.message = &shape{fields: []field{value: {message: shapeOf(message.NewField(d).Map().NewValue().Message(), itemised)}}}
		case d.IsMap():
		case d.Message() != nil && d.IsList():
			f.message = shapeOf(message.NewField(d).List().NewElement().Message(), itemised)
		case d.Message() != nil:
			f.message = shapeOf(message.NewField(d).Message(), itemised)
		default:
			f.packed = d.IsList() && d.Kind() != protoreflect.StringKind && d.Kind() != protoreflect.BytesKind
		}
		s.fields = append(s.fields, make([]field, max(int(d.Number())+1-len(s.fields), 0))...)
		s.fields[d.Number()] = f
	}
	return s
}

// Weight is in bytes.
type Weight struct {
	Total int
	// Items has the weights of the itemised message's parts, by field and in order.
	Items map[protowire.Number][]int
}

// Weigh stops with ErrTooHeavy as soon as the total passes limit.
func (s Scale) Weigh(ctx context.Context, encoded []byte, limit int) (Weight, error) {
	w := weighing{ctx: ctx, limit: limit, Weight: Weight{Items: map[protowire.Number][]int{}}}
	err := w.add(s.root, encoded)
	return w.Weight, err
}

type weighing struct {
	Weight
	ctx           context.Context
	limit, fields int
}

func (w *weighing) add(s *shape, encoded []byte) error {
	w.Total += s.bytes
	var previous protowire.Number
	for len(encoded) > 0 {
		number, contents, size := next(encoded)
		if size < 0 {
			return protowire.ParseError(size)
		}
		var f field
		if int(number) < len(s.fields) {
			f = s.fields[number]
		}
		before := w.Total
		switch {
		case f.list:
			w.Total += elementBytes
		case f.isMap && number != previous:
			w.Total += mapBytes + mapEntryBytes
		case f.isMap:
			w.Total += mapEntryBytes
		}
		switch {
		case f.message != nil && contents != nil:
			if err := w.add(f.message, contents); err != nil {
				return err
			}
			if s.itemised {
				w.Items[number] = append(w.Items[number], w.Total-before)
			}
		case f.packed:
			w.Total += size * numberBytes
		default:
			w.Total += size
		}
		if err := w.check(); err != nil {
			return err
		}
		encoded, previous = encoded[size:], number
	}
	return nil
}

func (w *weighing) check() error {
	if w.Total > w.limit {
		return ErrTooHeavy
	}
	if w.fields++; w.fields%fieldsPerCheckpoint == 0 {
		return w.ctx.Err()
	}
	return nil
}

// next reads the first field. Its contents are nil unless it is length-delimited, and its size is
// negative if it is malformed.
func next(encoded []byte) (number protowire.Number, contents []byte, size int) {
	number, kind, tag := protowire.ConsumeTag(encoded)
	switch {
	case tag < 0:
		return 0, nil, tag
	case kind == protowire.BytesType:
		contents, size = protowire.ConsumeBytes(encoded[tag:])
	default:
		size = protowire.ConsumeFieldValue(number, kind, encoded[tag:])
	}
	if size < 0 {
		return 0, nil, size
	}
	return number, contents, tag + size
}
