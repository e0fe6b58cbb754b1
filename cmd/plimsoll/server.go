package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/serverconfig"
	"github.com/plimsoll-dev/plimsoll/decision"
	"github.com/plimsoll-dev/plimsoll/internal/files/config"
	"github.com/plimsoll-dev/plimsoll/internal/process/logging"
	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	"github.com/plimsoll-dev/plimsoll/internal/process/version"
	"github.com/plimsoll-dev/plimsoll/server"
)

type serverCommand struct {
	listen, metricsAddress     string
	clustersFile, clusterName  string
	providers                  []string
	security, providerSecurity transport.Security
	logging                    logging.Options
	decision                   *config.Flags
	config                     server.Config
}

func newServerCommand() *cobra.Command {
	c := &serverCommand{}
	cmd := &cobra.Command{
		Use:   "server",
		Short: "Decide for the clusters whose agents connect, and call their providers",
		Long: `The server decides how clusters scale and calls their providers. It stores nothing and has no
Kubernetes credential, so run as many replicas as you like.

For one cluster, name its providers with --provider. For several, describe them in a --clusters
file; the decision flags are then the defaults that each cluster's settings override.`,
		Example: `  # One cluster, with its agent and a provider on this machine.
  plimsoll server --provider kwok=127.0.0.1:8090 --scale-down-unneeded-time 5m

  # Many clusters, each named by its agent's certificate.
  plimsoll server --listen :8086 --clusters clusters.yaml \
    --tls-cert-file tls.crt --tls-key-file tls.key --tls-ca-file agents-ca.crt`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd.Context(), cmd.ErrOrStderr()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&c.listen, "listen", "127.0.0.1:8086", "`ADDRESS` for agents: HOST:PORT or unix:PATH")
	flags.StringVar(&c.metricsAddress, "metrics-address", "127.0.0.1:8087", "`HOST:PORT` for /metrics, /healthz and /readyz; empty for none")
	flags.StringArrayVar(&c.providers, "provider", nil, "`[NAME=]ADDRESS` of a provider plugin; repeats")
	flags.StringVar(&c.clusterName, "cluster-name", "default", "`NAME` of the one cluster, which its agent's certificate must have as its common name")
	flags.StringVar(&c.clustersFile, "clusters", "", "YAML `FILE` that gives each of several clusters its providers, groups and settings")
	flags.DurationVar(&c.config.ProviderTimeout, "provider-timeout", server.DefaultProviderTimeout, "longest time for one listing or one attempt at a provider call")
	flags.IntVar(&c.config.MaxObjects, "max-cluster-objects", server.DefaultMaxObjects, "most nodes, pods and other objects that one cluster may have")
	flags.IntVar(&c.config.MaxClusterMiB, "max-cluster-mib", server.DefaultMaxClusterMiB, "most memory that one copy of a cluster may take, and one decision beside it, in MiB")
	flags.DurationVar(&c.config.MaxDecisionTime, "max-decision-time", server.DefaultMaxDecisionTime, "longest that one decision may compute; waiting for other clusters does not count")
	flags.IntVar(&c.config.MaxStreams, "max-streams", server.DefaultMaxStreams, "most agents that may be connected at once")
	c.security.AddServerFlags(flags)
	c.providerSecurity.AddClientFlags(flags, "provider-", "providers")
	c.logging.AddFlags(flags)
	c.decision = config.AddFlags(flags)
	cmd.MarkFlagsMutuallyExclusive("clusters", "provider")
	cmd.MarkFlagsMutuallyExclusive("clusters", "cluster-name")
	return cmd
}

func (c *serverCommand) run(ctx context.Context, stderr io.Writer) error {
	if c.config.ProviderTimeout <= 0 || c.config.MaxObjects <= 0 || c.config.MaxClusterMiB <= 0 || c.config.MaxDecisionTime <= 0 || c.config.MaxStreams <= 0 {
		return errors.New("--provider-timeout, --max-cluster-objects, --max-cluster-mib, --max-decision-time and --max-streams must be above zero")
	}
	log, err := c.logging.New(stderr)
	if err != nil {
		return err
	}
	file, err := c.readClusters()
	if err != nil {
		return err
	}
	registry := transport.NewRegistry()
	c.security.Reloader = transport.NewReloader(log, registry)
	conns := map[string]*grpc.ClientConn{}
	for _, provider := range file.Providers {
		provider.Security.Reloader = c.security.Reloader
		conn, err := transport.Dial(provider.Address, provider.Security)
		if err != nil {
			return fmt.Errorf("provider %s: %w", provider.Name, err)
		}
		defer conn.Close()
		conns[provider.Name] = conn
	}
	for _, entry := range file.Clusters {
		cluster := server.Cluster{Name: entry.Name, Settings: entry.Settings}
		for _, scope := range entry.Providers {
			cluster.Providers = append(cluster.Providers, server.Provider{Name: scope.Name, Conn: conns[scope.Name], Groups: scope.Groups})
		}
		c.config.Clusters = append(c.config.Clusters, cluster)
	}
	return c.serve(ctx, log, registry)
}

func (c *serverCommand) readClusters() (*serverconfig.File, error) {
	// The server logs the warnings itself, for each cluster's final settings.
	base, _, err := c.decision.Load(decision.Check)
	if err != nil {
		return nil, err
	}
	defaults := serverconfig.Defaults{Settings: base, Security: c.providerSecurity}
	if c.clustersFile != "" {
		return serverconfig.Read(c.clustersFile, defaults)
	}
	return serverconfig.Single(c.clusterName, c.providers, defaults)
}

func (c *serverCommand) serve(ctx context.Context, log *zap.Logger, registry *transport.Registry) error {
	c.config.Logger, c.config.Metrics = log, registry
	service, err := server.New(c.config)
	if err != nil {
		return err
	}
	defer service.Close()
	front, err := transport.NewServer(transport.ServerOptions{
		Security: c.security, Logger: log, Metrics: registry, Authenticate: transport.RequireName,
		Throttle: len(c.config.Clusters) > 1,
	})
	if err != nil {
		return err
	}
	service.Register(front)
	listener, err := transport.Listen(ctx, c.listen, c.security)
	if err != nil {
		return err
	}
	log.Info("serving", zap.Stringer("address", listener.Addr()), zap.Bool("tls", c.security.TLS()),
		zap.Int("clusters", len(c.config.Clusters)), zap.String("version", version.String()))
	if !c.security.TLS() && len(c.config.Clusters) > 1 {
		log.Warn("without TLS, any client can claim to be any of the clusters")
	}

	parts, ctx := errgroup.WithContext(ctx)
	// Streams never end by themselves, so a graceful stop has to end them.
	defer context.AfterFunc(ctx, service.Close)()
	parts.Go(func() error { return front.Serve(ctx, listener) })
	parts.Go(func() error { return transport.ServeMonitoring(ctx, c.metricsAddress, registry, service.Live, ctx.Err) })
	parts.Go(func() error { return c.security.Reloader.Run(ctx) })
	return parts.Wait()
}
