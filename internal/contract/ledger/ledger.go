// Package ledger is the stored form of the ledger: a line of text that names the format, then the
// message, compressed with gzip. Every later release must open what an earlier one stored.
package ledger

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Format is the format that this release writes, and the newest that it reads.
const Format = 1

// ClockSkew is how far a provider's clock may lag, so how long past not_after a call may land.
const ClockSkew = 5 * time.Second

// Where the agent keeps the ledger unless it is told otherwise.
const (
	DefaultNamespace = "kube-system"
	DefaultName      = "plimsoll-ledger"
	// Key is its entry in the ConfigMap's binaryData.
	Key = "ledger"
)

// Where the agent reports, beside the ledger.
const (
	DefaultStatusName = "plimsoll-status"
	// StatusKey is the entry in that ConfigMap's data that holds the last plan's Status as protojson.
	StatusKey = "status.json"
)

const magic = "plimsoll-ledger "

var (
	// ErrNewer is the error for a ledger of a format that this release does not know.
	ErrNewer = errors.New("the ledger was written by a newer release of Plimsoll")
	// ErrDamaged is the error for bytes that are no ledger.
	ErrDamaged = errors.New("the ledger is damaged")
)

// zippers are reused, as a new one takes most of a mebibyte.
var zippers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// Encode returns the bytes to store.
func Encode(ledger *pb.Ledger) ([]byte, error) {
	if err := checkFormat(uint64(ledger.GetFormat())); err != nil {
		return nil, err
	}
	encoded, stored, err := compress(ledger)
	if err != nil {
		return nil, err
	}
	if encoded > MaxBytes || len(stored) > maxStored {
		return nil, tooLarge(Size{encoded, len(stored)}, Size{MaxBytes, maxStored})
	}
	return stored, nil
}

// compress returns the length of the message, and the bytes to store.
func compress(ledger *pb.Ledger) (int, []byte, error) {
	message, err := proto.MarshalOptions{Deterministic: true}.Marshal(ledger)
	if err != nil {
		return 0, nil, fmt.Errorf("encoding the ledger: %w", err)
	}
	stored := bytes.NewBuffer(fmt.Appendf(nil, "%s%d\n", magic, ledger.GetFormat()))
	zipper, _ := zippers.Get().(*gzip.Writer)
	defer zippers.Put(zipper)
	zipper.Reset(stored)
	_, err = zipper.Write(message)
	if err := errors.Join(err, zipper.Close()); err != nil {
		return 0, nil, fmt.Errorf("compressing the ledger: %w", err)
	}
	return len(message), stored.Bytes(), nil
}

// Decode reads stored bytes. Its error is [ErrNewer] or [ErrDamaged].
func Decode(stored []byte) (*pb.Ledger, error) {
	header, body, _ := bytes.Cut(stored, []byte("\n"))
	digits, isLedger := bytes.CutPrefix(header, []byte(magic))
	format, err := strconv.ParseUint(string(digits), 10, 32)
	if !isLedger || err != nil {
		return nil, fmt.Errorf("%w: it does not begin with %q and a number", ErrDamaged, magic)
	}
	if err := checkFormat(format); err != nil {
		return nil, err
	}
	message, err := expand(body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	ledger := &pb.Ledger{}
	if err := proto.Unmarshal(message, ledger); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if err := checkFormat(uint64(ledger.GetFormat())); err != nil {
		return nil, err
	}
	return ledger, nil
}

// Hash is the hash by which a ledger names provider IDs and instances: FNV-1a, 64 bits.
func Hash(name string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name)) // A hash's Write never fails.
	return hash.Sum64()
}

func checkFormat(format uint64) error {
	switch {
	case format == 0:
		return fmt.Errorf("%w: it names no format", ErrDamaged)
	case format > Format:
		return fmt.Errorf("%w: its format is %d, and this release reads up to %d", ErrNewer, format, Format)
	default:
		return nil
	}
}

var unzippers = sync.Pool{New: func() any { return new(gzip.Reader) }}

func expand(compressed []byte) ([]byte, error) {
	unzipper, _ := unzippers.Get().(*gzip.Reader)
	defer unzippers.Put(unzipper)
	if err := unzipper.Reset(bytes.NewReader(compressed)); err != nil {
		return nil, fmt.Errorf("expanding it: %w", err)
	}
	message, err := io.ReadAll(io.LimitReader(unzipper, MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("expanding it: %w", err)
	}
	if len(message) > MaxBytes {
		return nil, fmt.Errorf("it expands to more than %d bytes", MaxBytes)
	}
	return message, nil
}
