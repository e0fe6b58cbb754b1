package ledger

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// ErrTooLarge is the error for a ledger that is refused for its size.
var ErrTooLarge = errors.New("the ledger is too large")

// Size is what a ledger takes, in bytes.
type Size struct {
	// Encoded is as a message in a stream, and Stored as a value in a ConfigMap.
	Encoded, Stored int
}

// The limit on a ledger's size is what the agent and the server of every release accept.
const limitEncoded, limitStored = 4 << 20, 900 << 10

// A Share is a part of that limit, in whichever of its two sizes is reached first.
type Share float64

const (
	// Whole is the most that an agent commits of a proposal.
	Whole Share = 1
	// Proposable is the most that a server proposes. The rest is for the plan that travels with a
	// proposal, and for what the agent notes in it as it drains.
	Proposable Share = 0.85
)

// What can be opened and stored is more than the limit, so that a ledger which is over it can be
// taken over and mended. Clusters hold such ledgers, so these can never be lowered.
const (
	// MaxBytes bounds the message, and so what a damaged ledger can expand to. The first release
	// wrote up to 8 MiB, and a takeover adds a few bytes.
	MaxBytes = 8<<20 + 1<<10
	// maxStored leaves room for metadata under a ConfigMap's limit of 1 MiB.
	maxStored = 1000 << 10
)

// Bytes returns the share's two sizes.
func (s Share) Bytes() Size {
	return Size{Encoded: int(s * limitEncoded), Stored: int(s * limitStored)}
}

// Share returns how much of the limit the size takes.
func (s Size) Share() Share {
	return max(Share(s.Encoded)/limitEncoded, Share(s.Stored)/limitStored)
}

// Measure returns a ledger's size. One that cannot be encoded counts as if it did not compress.
func Measure(l *pb.Ledger) Size {
	encoded, stored, err := compress(l)
	if err != nil {
		return Size{Encoded: proto.Size(l), Stored: proto.Size(l)}
	}
	return Size{Encoded: encoded, Stored: len(stored)}
}

// Within reports whether the ledger takes no more than the share. It is cheap for an ordinary ledger.
func Within(l *pb.Ledger, share Share) bool {
	// mostAdded is more than the header and gzip's framing add to what does not compress.
	const mostAdded = 1 << 10
	switch encoded, room := proto.Size(l), share.Bytes(); {
	case encoded+mostAdded <= room.Stored:
		return true
	case encoded > room.Encoded:
		return false
	default:
		return Measure(l).Stored <= room.Stored
	}
}

// CheckSize returns an [ErrTooLarge] that gives the sizes, unless the ledger is within the share.
func CheckSize(l *pb.Ledger, share Share) error {
	if Within(l, share) {
		return nil
	}
	return tooLarge(Measure(l), share.Bytes())
}

func tooLarge(size, limit Size) error {
	return fmt.Errorf("%w: %d bytes, %d when compressed; the limits are %d and %d",
		ErrTooLarge, size.Encoded, size.Stored, limit.Encoded, limit.Stored)
}
