package server

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
)

// authorize returns the cluster that the caller asks for, if it may have it.
func (s *Server) authorize(ctx context.Context, asked string) (*tenant, error) {
	// Checked here as well, since the gRPC server may be one without that interceptor.
	if _, err := transport.RequireName(ctx); err != nil {
		return nil, err
	}
	certified, secured := transport.PeerName(ctx)
	if secured && asked != "" && asked != certified {
		return nil, status.Errorf(codes.PermissionDenied, "the certificate is for cluster %.100q, not %.100q", certified, asked)
	}
	name := cmp.Or(certified, asked)
	if name == "" && len(s.tenants) == 1 {
		for _, only := range s.tenants {
			return only, nil
		}
	}
	t, known := s.tenants[name]
	if !known {
		return nil, status.Errorf(codes.PermissionDenied, "the server's configuration has no cluster %.100q", name)
	}
	return t, nil
}

// admit finds a visit's cluster and has reserve take a place there. read receives the first message,
// and returns the cluster that it names. A certificate names the cluster sooner, so with TLS nothing
// is read from a client that is over its limit.
func (s *Server) admit(v *visit, reserve func(*tenant) error, read func() (string, error)) (*tenant, error) {
	if _, secured := transport.PeerName(v.ctx); secured {
		t, err := s.authorize(v.ctx, "")
		if err != nil {
			return nil, err
		}
		v.tenant.Store(t)
		if err := reserve(t); err != nil {
			return nil, err
		}
		asked, err := read()
		if err != nil {
			return nil, err
		}
		return s.authorize(v.ctx, asked)
	}

	s.lobby.enter(v)
	asked, err := read()
	s.lobby.leave(v)
	if err != nil {
		return nil, err
	}
	t, err := s.authorize(v.ctx, asked)
	if err != nil {
		return nil, err
	}
	v.tenant.Store(t)
	return t, reserve(t)
}

const lobbySize = 256

// lobby holds the plaintext calls that have not named a cluster yet. It is never closed to a
// newcomer: an honest client speaks at once, so the one that has been silent for longest has to go.
type lobby struct {
	mu      sync.Mutex
	waiting []*visit
}

func (l *lobby) enter(v *visit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == lobbySize {
		l.waiting[0].end(exhausted("the limit of %d calls that have not named a cluster is reached, and this one waited longest", lobbySize))
		l.waiting = slices.Delete(l.waiting, 0, 1)
	}
	l.waiting = append(l.waiting, v)
}

func (l *lobby) leave(v *visit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.DeleteFunc(l.waiting, func(other *visit) bool { return other == v })
}

// seats are the server's places for streams that have said hello.
type seats struct {
	limit, clusters int

	mu    sync.Mutex
	taken int
	by    map[*tenant]int
}

// take gives a cluster a second seat only if that leaves one for each cluster that has none, or half of all.
func (s *seats) take(t *tenant) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken >= s.limit {
		return exhausted("the limit of %d streams on one server is reached", s.limit)
	}
	if s.by[t] > 0 && s.limit-s.taken <= min(s.clusters-len(s.by), s.limit/2) {
		return exhausted("what is left of the limit of %d streams on one server is kept for clusters that have none", s.limit)
	}
	s.taken++
	s.by[t]++
	t.metrics.streams.WithLabelValues(t.name).Inc()
	return nil
}

func (s *seats) release(t *tenant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken--
	t.metrics.streams.WithLabelValues(t.name).Dec()
	if s.by[t]--; s.by[t] == 0 {
		delete(s.by, t)
		t.metrics.forget(t.name)
	}
}
