package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// header is what a document says that it is.
type header struct {
	apiVersion, kind string
}

func (h header) isList() bool { return strings.HasSuffix(h.kind, "List") }

// ofItems is the header that the items of a typed list, such as a PodList, leave out.
func (h header) ofItems() header {
	if kind := strings.TrimSuffix(h.kind, "List"); kind != "" {
		return header{h.apiVersion, kind}
	}
	return header{}
}

// outline is the top level of a JSON value.
type outline struct {
	header
	raw []byte
	// items are the elements of an array, or of an object's "items".
	items    [][]byte
	hasItems bool
	// badItems says that "items" is something other than an array.
	badItems bool
	// hasMetadata tells an object that lacks its kind from a file that is about something else.
	hasMetadata bool
}

func newDecoder(text []byte) *jsontext.Decoder {
	// Objects are checked for these when they are decoded, which can say where.
	return jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// outlineStream outlines each of the JSON values that follow one another in text.
func outlineStream(text []byte) ([]outline, error) {
	var outlines []outline
	for dec := newDecoder(text); ; {
		if dec.PeekKind() == 0 {
			if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
				return nil, syntaxError(text, err)
			}
			return outlines, nil
		}
		o, err := readOutline(dec, text, false)
		if err != nil {
			return nil, syntaxError(text, err)
		}
		outlines = append(outlines, o)
	}
}

// outlineValue outlines one value of valid JSON. It reads no further than an object's header.
func outlineValue(value []byte) (outline, error) {
	o, err := readOutline(newDecoder(value), value, true)
	o.raw = value
	return o, err
}

func readOutline(dec *jsontext.Decoder, text []byte, stopAtHeader bool) (o outline, err error) {
	start := dec.InputOffset()
	switch dec.PeekKind() {
	case '{':
		err = o.readMembers(dec, text, stopAtHeader)
	case '[':
		err = o.readItems(dec, text)
	default:
		err = dec.SkipValue()
	}
	o.raw = bytes.TrimSpace(text[start:dec.InputOffset()])
	return o, err
}

func (o *outline) readMembers(dec *jsontext.Decoder, text []byte, stopAtHeader bool) error {
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	for dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return err
		}
		switch name := token.String(); {
		case name == "kind" && dec.PeekKind() == '"':
			o.kind, err = readString(dec)
		case name == "apiVersion" && dec.PeekKind() == '"':
			o.apiVersion, err = readString(dec)
		case name == "items" && dec.PeekKind() == '[':
			err = o.readItems(dec, text)
		default:
			o.hasMetadata = o.hasMetadata || name == "metadata"
			o.badItems = o.badItems || name == "items" && dec.PeekKind() != 'n'
			_, err = dec.ReadValue()
		}
		if err != nil || stopAtHeader && o.kind != "" && o.apiVersion != "" && !o.isList() {
			return err
		}
	}
	_, err := dec.ReadToken()
	return err
}

func (o *outline) readItems(dec *jsontext.Decoder, text []byte) error {
	o.hasItems = true
	if _, err := dec.ReadToken(); err != nil {
		return err
	}
	for dec.PeekKind() != ']' {
		item, err := dec.ReadValue()
		if err != nil {
			return err
		}
		end := int(dec.InputOffset())
		o.items = append(o.items, text[end-len(item):end])
	}
	_, err := dec.ReadToken()
	return err
}

func readString(dec *jsontext.Decoder) (string, error) {
	token, err := dec.ReadToken()
	if err != nil {
		return "", err
	}
	return token.String(), nil
}

var errCutShort = errors.New("the JSON stops in the middle; the file may have been cut short")

func syntaxError(text []byte, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + bytes.Count(text[:min(int(syntax.ByteOffset), len(text))], []byte("\n"))
		return fmt.Errorf("line %d: not valid JSON: %w", line, syntax.Err)
	}
	return fmt.Errorf("not valid JSON: %w", err)
}
