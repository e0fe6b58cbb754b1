package compat

import (
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

const releasesFolder = "testdata/releases"

// release is the tag or commit of a recorded release, and the name of its folder.
type release string

func eachRelease(t *testing.T, check func(*testing.T, release)) {
	t.Helper()
	folders := must(os.ReadDir(releasesFolder))
	if len(folders) == 0 {
		t.Fatalf("%s is empty", releasesFolder)
	}
	for _, folder := range folders {
		t.Run(folder.Name(), func(t *testing.T) { check(t, release(folder.Name())) })
	}
}

func (r release) path(name string) string {
	return must(filepath.Abs(filepath.Join(releasesFolder, string(r), name)))
}

func (r release) read(name string) []byte { return must(os.ReadFile(r.path(name))) }

func (r release) write(name string, content []byte) { writeFile(r.path(name), content) }

var descriptors = map[release]*protoregistry.Files{}

// message returns an empty message of the same name as today's, with the fields that the release knew.
func (r release) message(today proto.Message) *dynamicpb.Message {
	if descriptors[r] == nil {
		var image descriptorpb.FileDescriptorSet
		check(proto.Unmarshal(r.read("protos.binpb"), &image))
		descriptors[r] = must(protodesc.NewFiles(&image))
	}
	descriptor := must(descriptors[r].FindDescriptorByName(proto.MessageName(today)))
	return dynamicpb.NewMessage(descriptor.(protoreflect.MessageDescriptor))
}

// receive decodes into one of today's messages the bytes that the release would send for this JSON.
func receive[M proto.Message](r release, text []byte, into M) M {
	sent := r.message(into)
	check(protojson.Unmarshal(text, sent))
	check(proto.Unmarshal(must(proto.Marshal(sent)), into))
	return into
}

// seen returns as JSON what the release would make of one of today's messages.
func (r release) seen(message proto.Message) any {
	received := r.message(message)
	check(proto.Unmarshal(must(proto.Marshal(message)), received))
	return parseJSON(must(protojson.Marshal(received)))
}

// must and check are for the tests' own plumbing. A broken promise gets a message instead.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func writeFile(path string, content []byte) string {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, content, 0o644))
	return path
}
