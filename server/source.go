package server

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/plimsoll-dev/plimsoll/internal/contract/listing"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// How long a round waits for a listing. One that comes too late still shows that the provider
// works and how long it takes, so that the next round waits long enough.
const (
	patienceAtFirst      = 5 * time.Second
	patienceAtLeast      = 2 * time.Second
	patienceWhileFailing = 250 * time.Millisecond
	// A round may have to wait out a listing that began too early, and then its own.
	patienceInListings = 4
)

// source lists one provider for every cluster that uses it. It runs one listing at a time, and
// all who ask meanwhile share the next, so nobody is given a listing that began before they asked.
type source struct {
	name    string
	client  providerpb.ProviderServiceClient
	lister  *listing.Lister
	timeout time.Duration
	log     *zap.Logger
	wanted  chan struct{}

	mu sync.Mutex
	// next is the listing that has been asked for and has not begun.
	next *flight
	// known is the last listing that arrived. It is replaced, never changed.
	known    []*pb.Group
	answered bool
	patience time.Duration
	failure  error
}

// flight is one listing. Its results may be read once done is closed.
type flight struct {
	done   chan struct{}
	groups []*pb.Group
	err    error
}

func newSource(provider Provider, timeout time.Duration, log *zap.Logger) *source {
	client := providerpb.NewProviderServiceClient(provider.Conn)
	return &source{
		name:     provider.Name,
		client:   client,
		lister:   listing.New(provider.Name, client),
		timeout:  timeout,
		log:      log.With(zap.String("provider", provider.Name)),
		wanted:   make(chan struct{}, 1),
		patience: patienceAtFirst,
	}
}

// ask returns a listing that has not begun yet, and how long it is worth waiting for.
func (s *source) ask() (*flight, time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = &flight{done: make(chan struct{})}
		s.wanted <- struct{}{}
	}
	return s.next, s.patience
}

// giveUp notes that a listing was not there in time, so that other rounds do not wait as long.
func (s *source) giveUp(late *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-late.done:
	default:
		s.patience = patienceWhileFailing
	}
}

// lastKnown returns the last listing that arrived, and whether any has.
func (s *source) lastKnown() (groups []*pb.Group, answered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.known, s.answered
}

func (s *source) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wanted:
			s.list(ctx)
		}
	}
}

func (s *source) list(ctx context.Context) {
	s.mu.Lock()
	f := s.next
	s.next = nil
	s.mu.Unlock()

	began := time.Now()
	limited, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	f.groups, f.err = s.lister.List(limited)

	s.mu.Lock()
	defer s.mu.Unlock()
	defer close(f.done)
	if f.err != nil {
		if s.failure == nil && ctx.Err() == nil {
			s.log.Warn("the provider fails, so its groups are held back", zap.Error(f.err))
		}
		s.failure, s.patience = f.err, patienceWhileFailing
		return
	}
	if s.failure != nil {
		s.log.Info("the provider answers again")
	}
	s.keepLastGood(f.groups)
	s.known, s.answered, s.failure = f.groups, true, nil
	s.patience = max(patienceAtLeast, patienceInListings*time.Since(began))
}

// keepLastGood gives each group that is held back the listing that it had before.
func (s *source) keepLastGood(groups []*pb.Group) {
	before := make(map[string]*pb.Group, len(s.known))
	for _, group := range s.known {
		before[group.GetListing().GetName()] = group
	}
	for _, group := range groups {
		name := group.GetListing().GetName()
		earlier := before[name]
		switch held, wasHeld := group.GetUnavailable() != "", earlier.GetUnavailable() != ""; {
		case held && !wasHeld:
			s.log.Warn("a group is held back", zap.String("group", name), zap.String("reason", group.GetUnavailable()))
		case wasHeld && !held:
			s.log.Info("a group is no longer held back", zap.String("group", name))
		}
		if group.GetUnavailable() != "" && earlier != nil {
			group.Listing = earlier.GetListing()
		}
	}
}
