// Package server is the decision service. It stores nothing: each agent's stream brings a cluster
// and its ledger, and the server proposes the next ledger and calls providers for what a committed
// one says. So any replica can serve any cluster, and can stop at any moment.
package server

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const (
	// A cluster needs one stream, and a few more while dead ones time out.
	maxStreamsPerCluster = 8
	maxPlansPerCluster   = 8
)

// Server implements the DecisionService.
type Server struct {
	pb.UnimplementedDecisionServiceServer

	tenants    map[string]*tenant
	maxObjects int
	streams    slots
	metrics    *metrics

	// life ends at Close.
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
}

// tenant is a configured cluster.
type tenant struct {
	name           string
	settings       settings.Settings
	scopes         []providerScope
	streams, plans slots
	log            *zap.Logger
	metrics        *metrics
}

// New returns a server to register with gRPC. If the link has TLS, a client is served only the
// cluster that its verified certificate names.
func New(config Config) (*Server, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	log := cmp.Or(config.Logger, zap.NewNop())
	for _, cluster := range config.Clusters {
		warnings, err := decision.Check(cluster.Settings)
		if err != nil {
			return nil, fmt.Errorf("cluster %s: %w", cluster.Name, err)
		}
		if len(cluster.Providers) == 0 {
			warnings = append(warnings, "the cluster has no provider, so nothing in it will scale")
		}
		for _, warning := range warnings {
			log.Warn(warning, zap.String("cluster", cluster.Name))
		}
	}
	metrics, err := newMetrics(config.Metrics)
	if err != nil {
		return nil, err
	}

	s := &Server{
		tenants:    map[string]*tenant{},
		maxObjects: cmp.Or(config.MaxObjects, DefaultMaxObjects),
		streams:    make(slots, cmp.Or(config.MaxStreams, DefaultMaxStreams)),
		metrics:    metrics,
	}
	s.life, s.end = context.WithCancel(context.Background())
	clients := map[string]*providerClient{}
	for _, cluster := range config.Clusters {
		t := &tenant{
			name:     cluster.Name,
			settings: cluster.Settings,
			streams:  make(slots, maxStreamsPerCluster),
			plans:    make(slots, maxPlansPerCluster),
			log:      log.With(zap.String("cluster", cluster.Name)),
			metrics:  metrics,
		}
		for _, provider := range cluster.Providers {
			client := clients[provider.Name]
			if client == nil {
				client = newProviderClient(provider, cmp.Or(config.ProviderTimeout, DefaultProviderTimeout), log)
				clients[provider.Name] = client
				s.running.Go(func() { client.run(s.life) })
			}
			t.scopes = append(t.scopes, providerScope{provider: client, groups: provider.patterns()})
		}
		metrics.declare(t)
		s.tenants[t.name] = t
	}
	return s, nil
}

// Close ends every stream, so that its agent moves to another replica, and refuses new ones. A
// stream whose agent has stopped reading ends only when the gRPC server stops, so Close does not
// wait for the streams.
func (s *Server) Close() {
	s.end()
	s.running.Wait()
}

// enter returns a context for one call, which also ends when the server closes.
func (s *Server) enter(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	release := context.AfterFunc(s.life, func() { cancel(errClosed) })
	return ctx, func() {
		release()
		cancel(nil)
	}
}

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

// slots counts what is in use against a limit, which is its capacity.
type slots chan struct{}

func (s slots) take(what string) error {
	select {
	case s <- struct{}{}:
		return nil
	default:
		return status.Errorf(codes.ResourceExhausted, "the limit of %d %s is reached", cap(s), what)
	}
}

func (s slots) release() { <-s }
