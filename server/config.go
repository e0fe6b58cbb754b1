package server

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
)

// The values of the [Config] fields that are left at zero.
const (
	DefaultProviderTimeout = 15 * time.Second
	DefaultMaxObjects      = 1_000_000
	DefaultMaxStreams      = 1000
	DefaultMaxClusterMiB   = 1024
	DefaultMaxDecisionTime = time.Minute
)

// Config describes a server. Only Clusters is required.
type Config struct {
	Clusters []Cluster
	// ProviderTimeout bounds one listing or one attempt at a call.
	ProviderTimeout time.Duration
	// MaxObjects is the most objects that a cluster may have.
	MaxObjects int
	// MaxClusterMiB is the most memory that one copy of a cluster may take, and one decision beside it,
	// by the server's estimate.
	MaxClusterMiB int
	// MaxDecisionTime is how long one decision may compute. Waiting for other clusters does not count.
	MaxDecisionTime time.Duration
	// MaxStreams is the most agents that may be connected at once.
	MaxStreams int
	Logger     *zap.Logger
	// Metrics receives the plimsoll_server_* series.
	Metrics prometheus.Registerer
}

// Cluster says what belongs to one cluster.
type Cluster struct {
	// Name is the common name in its agent's certificate.
	Name      string
	Settings  settings.Settings
	Providers []Provider
}

// Provider is a cluster's part of one plugin. Clusters that use the same plugin give it the
// same Name and Conn.
type Provider struct {
	Name string
	Conn grpc.ClientConnInterface
	// Groups are the names of the groups that belong to the cluster. One that ends in * is a
	// prefix. With none, every group does.
	Groups []string
}

// pattern is a group's name, or a prefix and a star.
type pattern string

func (p pattern) matches(group string) bool {
	if prefix, open := strings.CutSuffix(string(p), "*"); open {
		return strings.HasPrefix(group, prefix)
	}
	return group == string(p)
}

// overlaps reports whether some name matches both patterns.
func (p pattern) overlaps(other pattern) bool {
	return p.matches(strings.TrimSuffix(string(other), "*")) || other.matches(strings.TrimSuffix(string(p), "*"))
}

func (p Provider) patterns() []pattern {
	if len(p.Groups) == 0 {
		return []pattern{"*"}
	}
	patterns := make([]pattern, len(p.Groups))
	for i, group := range p.Groups {
		patterns[i] = pattern(group)
	}
	return patterns
}

func (c Config) validate() error {
	if len(c.Clusters) == 0 {
		return errors.New("there is no cluster to serve")
	}
	if c.ProviderTimeout < 0 || c.MaxObjects < 0 || c.MaxStreams < 0 || c.MaxClusterMiB < 0 || c.MaxDecisionTime < 0 {
		return errors.New("the provider timeout and the limits must not be negative")
	}
	if most := math.MaxInt >> 20 / (maxCopies + 1); c.MaxClusterMiB > most {
		return fmt.Errorf("a cluster's memory cannot be above %d MiB", most)
	}
	owners := ownership{}
	for i, cluster := range c.Clusters {
		if cluster.Name == "" {
			return errors.New("a cluster has no name")
		}
		if slices.ContainsFunc(c.Clusters[:i], func(other Cluster) bool { return other.Name == cluster.Name }) {
			return fmt.Errorf("two clusters are named %s", cluster.Name)
		}
		for j, provider := range cluster.Providers {
			if slices.ContainsFunc(cluster.Providers[:j], func(other Provider) bool { return other.Name == provider.Name }) {
				return fmt.Errorf("cluster %s: provider %s is given twice", cluster.Name, provider.Name)
			}
			if err := owners.claim(cluster.Name, provider); err != nil {
				return fmt.Errorf("cluster %s: %w", cluster.Name, err)
			}
		}
	}
	return nil
}

// ownership records, by provider, which cluster has claimed which groups.
type ownership map[string][]claim

type claim struct {
	cluster string
	groups  pattern
}

func (o ownership) claim(cluster string, provider Provider) error {
	if provider.Name == "" || provider.Conn == nil {
		return errors.New("a provider has no name or no connection")
	}
	for _, groups := range provider.patterns() {
		if groups == "" || strings.Contains(strings.TrimSuffix(string(groups), "*"), "*") {
			return fmt.Errorf("provider %s: group %q: want a name, or a prefix with one * at its end", provider.Name, groups)
		}
		for _, earlier := range o[provider.Name] {
			if earlier.cluster != cluster && earlier.groups.overlaps(groups) {
				return fmt.Errorf("provider %s: groups %q overlap %q of cluster %s, and no group may belong to two clusters",
					provider.Name, groups, earlier.groups, earlier.cluster)
			}
		}
		o[provider.Name] = append(o[provider.Name], claim{cluster, groups})
	}
	return nil
}
