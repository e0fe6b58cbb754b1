package demo

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/files/groupfile"
	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	"github.com/plimsoll-dev/plimsoll/internal/sim/kwok"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
	"github.com/plimsoll-dev/plimsoll/providers/kit"
	"github.com/plimsoll-dev/plimsoll/server"
)

//go:embed groups.yaml
var groupsFile []byte

// stage is the cluster with Plimsoll attached.
type stage struct {
	out      io.Writer
	cluster  *simcluster.Cluster
	cloud    *kwok.Cloud
	narrator *narrator
	// news is guarded by the cluster's lock.
	news news
}

func hurriedSettings() settings.Settings {
	s := settings.Default()
	s.ScanInterval = 500 * time.Millisecond
	s.ProviderCallValidity = 5 * time.Second
	s.ScaleDownUnneededTime = unneededTime
	s.ScaleDownDelayAfterAdd = unneededTime
	s.ScaleDownDelayAfterFailure = time.Second
	s.NodeDeleteDelayAfterTaint = 500 * time.Millisecond
	s.MaxScaleDownParallelism, s.MaxDrainParallelism = 20, 10
	return s
}

// startStage starts every part in parts. They run until ctx ends.
func startStage(ctx context.Context, parts *errgroup.Group, out io.Writer) (*stage, error) {
	groups, err := groupfile.Parse("groups.yaml", groupsFile)
	if err != nil {
		return nil, err
	}
	s := &stage{out: out, narrator: &narrator{out: out, groups: groups.Groups, began: time.Now()}}
	s.cluster = simcluster.New(simcluster.Options{PodStart: 500 * time.Millisecond, PodStop: 200 * time.Millisecond, Observe: s.news.observe})
	parts.Go(func() error { s.cluster.Run(ctx); return nil })

	providerClient, err := s.cluster.Client("provider", nil)
	if err != nil {
		return nil, err
	}
	if s.cloud, err = kwok.New(ctx, providerClient, groups, kwok.Options{BootDelay: bootDelay}); err != nil {
		return nil, fmt.Errorf("start the provider: %w", err)
	}
	parts.Go(func() error { s.cloud.Run(ctx); return nil })
	toProvider, err := serve(ctx, parts, &providerv1.ProviderService_ServiceDesc, kit.NewService(s.cloud))
	if err != nil {
		return nil, err
	}

	decider, err := server.New(server.Config{Clusters: []server.Cluster{{
		Name: "demo", Settings: hurriedSettings(), Providers: []server.Provider{{Name: "kwok", Conn: toProvider}},
	}}})
	if err != nil {
		return nil, fmt.Errorf("start the server: %w", err)
	}
	parts.Go(func() error { <-ctx.Done(); decider.Close(); return nil })
	toServer, err := serve(ctx, parts, &pb.DecisionService_ServiceDesc, decider)
	if err != nil {
		return nil, err
	}

	agentClient, err := s.cluster.Client(agentName, nil)
	if err != nil {
		return nil, err
	}
	parts.Go(func() error {
		return agent.Run(ctx, agent.Config{Client: agentClient, Conn: toServer, Identity: agentName})
	})
	return s, nil
}

// serve puts a service on a free loopback port, and returns a connection to it.
func serve(ctx context.Context, parts *errgroup.Group, service *grpc.ServiceDesc, implementation any) (*grpc.ClientConn, error) {
	host, err := transport.NewServer(transport.ServerOptions{})
	if err != nil {
		return nil, err
	}
	host.RegisterService(service, implementation)
	listener, err := transport.Listen(ctx, "127.0.0.1:0", transport.Security{})
	if err != nil {
		return nil, err
	}
	parts.Go(func() error { return host.Serve(ctx, listener) })
	conn, err := transport.Dial(listener.Addr().String(), transport.Security{})
	if err != nil {
		return nil, err
	}
	parts.Go(func() error { <-ctx.Done(); return conn.Close() })
	return conn, nil
}
