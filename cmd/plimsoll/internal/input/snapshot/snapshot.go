// Package snapshot is everything that one decision depends on, and the file that holds it. Every
// later release must open what an earlier one wrote.
package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/input/manifest"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/files/config"
	"github.com/plimsoll-dev/plimsoll/internal/process/version"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// format is what this release writes, and the newest that it reads. Raise it when a release that
// ignored the change would misread the file.
const format = 1

// Snapshot is the input to a decision.
type Snapshot struct {
	Now      time.Time
	Settings settings.Settings
	Groups   *pb.Groups
	// Ledger is nil when the cluster has none.
	Ledger  *pb.Ledger
	Cluster *pb.Delta
}

type head struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Format     int    `json:"format"`
	WrittenBy  string `json:"writtenBy"`
}

type file struct {
	head
	Time     time.Time       `json:"time"`
	Settings json.RawMessage `json:"settings"`
	Groups   json.RawMessage `json:"groups"`
	Ledger   json.RawMessage `json:"ledger,omitempty"`
	Cluster  json.RawMessage `json:"cluster"`
}

// Encode returns the file: indented JSON, so that people can see what they are about to share.
func (s *Snapshot) Encode() ([]byte, error) {
	f := file{head: head{manifest.SnapshotAPIVersion, manifest.SnapshotKind, format, version.String()}, Time: s.Now.UTC()}
	var errs [5]error
	f.Settings, errs[0] = config.Marshal(s.Settings)
	f.Groups, errs[1] = protojson.Marshal(s.Groups)
	f.Cluster, errs[2] = protojson.Marshal(s.Cluster)
	if s.Ledger != nil {
		f.Ledger, errs[3] = protojson.Marshal(s.Ledger)
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", " ")
	encoder.SetEscapeHTML(false)
	errs[4] = encoder.Encode(f)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("encoding the snapshot: %w", err)
	}
	return text.Bytes(), nil
}

// Decode reads the JSON of a file, with warnings for the user.
func Decode(text []byte) (*Snapshot, []string, error) {
	var f file
	// A newer format may have changed the type of any other field.
	err := json.Unmarshal(text, &f)
	switch {
	case f.Format > format:
		return nil, nil, fmt.Errorf("the snapshot has format %d, from Plimsoll %s, and this release reads up to %d; upgrade", f.Format, f.WrittenBy, format)
	case err != nil:
		return nil, nil, fmt.Errorf("the snapshot is damaged: %s", describe(err))
	case f.Format < 1, f.Time.IsZero(), f.Settings == nil, f.Groups == nil, f.Cluster == nil:
		return nil, nil, errors.New("the snapshot is damaged: it needs a format, a time, settings, groups and a cluster")
	}
	s := &Snapshot{Now: f.Time, Groups: &pb.Groups{}, Cluster: &pb.Delta{}}
	if s.Settings, err = config.Apply(settings.Default(), f.Settings, config.NoFiles); err != nil {
		return nil, nil, fmt.Errorf("the snapshot's settings, from Plimsoll %s: %w", f.WrittenBy, err)
	}
	if f.Ledger != nil {
		s.Ledger = &pb.Ledger{}
	}
	var warnings []string
	for _, part := range []struct {
		name string
		text json.RawMessage
		into proto.Message
	}{{"groups", f.Groups, s.Groups}, {"ledger", f.Ledger, s.Ledger}, {"cluster", f.Cluster, s.Cluster}} {
		if part.text == nil || protojson.Unmarshal(part.text, part.into) == nil {
			continue
		}
		if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(part.text, part.into); err != nil {
			return nil, nil, fmt.Errorf("the snapshot is damaged: %s: %w", part.name, err)
		}
		warnings = append(warnings, fmt.Sprintf("the snapshot, from Plimsoll %s, has fields under %q that this release does not know; the decision may differ", f.WrittenBy, part.name))
	}
	return s, warnings, nil
}

// describe names the field where the library would name a Go type.
func describe(err error) string {
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Sprintf("%s: cannot be a %s", strings.TrimPrefix(wrongType.Field, "head."), wrongType.Value)
	}
	if badTime, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Sprintf("time: %q is not a time such as 2026-01-02T15:04:05Z", badTime.Value)
	}
	return err.Error()
}
