// Package ledgerstore keeps the committed ledger in a ConfigMap, by compare-and-swap.
//
// A Store serves one spell of leadership. It begins by raising the epoch, which makes every write
// of an earlier leader fail, and it is lost for good once it finds a ledger that is not its own.
package ledgerstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/pace"
	"github.com/plimsoll-dev/plimsoll/clients/agent/internal/watchdog"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// verifyInterval bounds how long a quiet leader overlooks that its ledger was taken or deleted.
const verifyInterval = 10 * time.Second

// ErrLost means that another leader has the ledger, or that someone deleted or replaced it.
var ErrLost = errors.New("the ledger is no longer this agent's")

// Store is safe for concurrent use. The ledgers that it returns must not be changed.
type Store struct {
	// configMaps is nil for a ledger that is kept in memory.
	configMaps typedcorev1.ConfigMapInterface
	// turn is held across calls to the API server. Unlike a mutex, waiting for it can be cancelled.
	turn chan struct{}
	lost chan struct{}

	mu      sync.Mutex
	stored  *corev1.ConfigMap
	current *pb.Ledger
	changed chan struct{}
}

// InMemory returns a Store of an empty ledger that is stored nowhere.
func InMemory() *Store {
	first := empty()
	first.Epoch, first.Revision = 1, 1
	return newStore(nil, &corev1.ConfigMap{}, first)
}

// Claim takes over the stored ledger, or creates one. One that this release cannot read is left as
// it is, and the error is [ledger.ErrNewer] or [ledger.ErrDamaged].
func Claim(ctx context.Context, configMaps typedcorev1.ConfigMapInterface, name string) (*Store, error) {
	ctx, cancel := context.WithTimeout(ctx, pace.CallTimeout)
	defer cancel()
	stored, err := configMaps.Get(ctx, name, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
	} else if err != nil {
		return nil, fmt.Errorf("reading the ledger: %w", err)
	}
	claimed := empty()
	if data, ok := stored.BinaryData[ledger.Key]; ok {
		if claimed, err = ledger.Decode(data); err != nil {
			return nil, err
		}
	} else if len(stored.Data)+len(stored.BinaryData) > 0 {
		return nil, fmt.Errorf("%w: the ConfigMap holds other data, and no binary key %q", ledger.ErrDamaged, ledger.Key)
	}
	claimed = Packed(claimed)
	claimed.Epoch++
	claimed.Revision++
	if stored, err = holding(stored, claimed); err != nil {
		return nil, err
	}
	if missing {
		stored, err = configMaps.Create(ctx, stored, metav1.CreateOptions{})
	} else {
		stored, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("claiming the ledger: %w", err)
	}
	return newStore(configMaps, stored, claimed), nil
}

// Packed returns a ledger that is over the limit with its repeats written once, and any other as it
// is. The first release's server proposes ledgers that it then refuses.
func Packed(l *pb.Ledger) *pb.Ledger {
	if ledger.Within(l, ledger.Whole) {
		return l
	}
	return ledger.Pack(l)
}

func empty() *pb.Ledger { return &pb.Ledger{Format: ledger.Format, Id: rand.Text()} }

func newStore(configMaps typedcorev1.ConfigMapInterface, stored *corev1.ConfigMap, current *pb.Ledger) *Store {
	return &Store{
		configMaps: configMaps, stored: stored, current: current,
		turn: make(chan struct{}, 1), lost: make(chan struct{}), changed: make(chan struct{}),
	}
}

// holding returns a copy of the ConfigMap with the ledger in it.
func holding(configMap *corev1.ConfigMap, l *pb.Ledger) (*corev1.ConfigMap, error) {
	data, err := ledger.Encode(l)
	if err != nil {
		return nil, err
	}
	return &corev1.ConfigMap{ObjectMeta: *configMap.ObjectMeta.DeepCopy(), BinaryData: map[string][]byte{ledger.Key: data}}, nil
}

// Current returns the committed ledger, and a channel that is closed when another replaces it.
func (s *Store) Current() (*pb.Ledger, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current, s.changed
}

// Size is the committed ledger's.
func (s *Store) Size() ledger.Size {
	s.mu.Lock()
	defer s.mu.Unlock()
	return ledger.Size{Encoded: proto.Size(s.current), Stored: len(s.stored.BinaryData[ledger.Key])}
}

// WatchFencing verifies the ledger now and then. It returns ErrLost once it is lost, or nil when ctx ends.
func (s *Store) WatchFencing(ctx context.Context) error {
	ticker := time.NewTicker(verifyInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.lost:
			return ErrLost
		case <-ticker.C:
			_ = s.Verify(ctx) // Only a loss matters here, and the next turn of the loop sees it.
		}
	}
}

// Verify reads the stored ledger. If it returns nil, this agent still led at that moment, and
// Current is up to date.
func (s *Store) Verify(ctx context.Context) error {
	return s.inTurn(ctx, func() error { return s.refresh(ctx) })
}

// Commit stores what change makes of the committed ledger, with the next revision. Change gets a
// copy to edit or replace, and may return nil to store nothing. After an error the write may still
// land; Current then shows it once it has been seen.
func (s *Store) Commit(ctx context.Context, change func(*pb.Ledger) *pb.Ledger) error {
	return s.inTurn(ctx, func() error {
		err := s.swap(ctx, change)
		if apierrors.IsConflict(err) {
			// Someone labelled the ConfigMap, or an earlier write of ours landed late.
			err = s.swap(ctx, change)
		}
		return err
	})
}

func (s *Store) inTurn(ctx context.Context, work func() error) error {
	defer watchdog.Await(ctx)() // Others may be ahead, and each is watched in its turn.
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-s.lost:
		return ErrLost
	default:
		_, done := watchdog.Watch(ctx, watchdog.Commit, "reading or writing the ledger")
		defer done()
		return work()
	}
}

func (s *Store) swap(ctx context.Context, change func(*pb.Ledger) *pb.Ledger) error {
	next := change(proto.CloneOf(s.current))
	if next == nil {
		return nil
	}
	next.Id, next.Epoch, next.Revision = s.current.GetId(), s.current.GetEpoch(), s.current.GetRevision()+1
	stored, err := holding(s.stored, next)
	if err != nil {
		return err
	}
	if s.configMaps != nil {
		callCtx, cancel := context.WithTimeout(ctx, pace.CallTimeout)
		defer cancel()
		if stored, err = s.configMaps.Update(callCtx, stored, metav1.UpdateOptions{}); err != nil {
			return s.resolveWrite(ctx, next, err)
		}
	}
	s.adopt(stored, next)
	return nil
}

// resolveWrite finds out what became of a write that ended in an error.
func (s *Store) resolveWrite(ctx context.Context, written *pb.Ledger, writeErr error) error {
	if err := s.refresh(ctx); errors.Is(err, ErrLost) {
		return err
	}
	if proto.Equal(s.current, written) {
		return nil
	}
	return fmt.Errorf("storing the ledger: %w", writeErr)
}

func (s *Store) refresh(ctx context.Context) error {
	if s.configMaps == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, pace.CallTimeout)
	defer cancel()
	stored, err := s.configMaps.Get(ctx, s.stored.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return s.lose()
	}
	if err != nil {
		return fmt.Errorf("reading the ledger: %w", err)
	}
	found, err := ledger.Decode(stored.BinaryData[ledger.Key])
	if err != nil || found.GetId() != s.current.GetId() || found.GetEpoch() != s.current.GetEpoch() ||
		found.GetRevision() < s.current.GetRevision() {
		return s.lose()
	}
	s.adopt(stored, found)
	return nil
}

func (s *Store) lose() error {
	close(s.lost)
	return ErrLost
}

func (s *Store) adopt(stored *corev1.ConfigMap, l *pb.Ledger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored = stored
	if l.GetRevision() != s.current.GetRevision() {
		s.current = l
		close(s.changed)
		s.changed = make(chan struct{})
	}
}
