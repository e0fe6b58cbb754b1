// Package serverconfig reads the file that tells a server which providers, groups and settings
// belong to each of its clusters.
package serverconfig

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/files/config"
	"github.com/plimsoll-dev/plimsoll/internal/files/textfile"
	"github.com/plimsoll-dev/plimsoll/internal/files/yamltree"
	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
)

// File is a server's providers and clusters.
type File struct {
	Providers []Provider
	Clusters  []Cluster
}

// Provider says how to reach a plugin.
type Provider struct {
	Name     string
	Address  string
	Security transport.Security
}

// Cluster is what belongs to one cluster.
type Cluster struct {
	Name      string
	Settings  settings.Settings
	Providers []ProviderScope
}

// ProviderScope is a cluster's groups at one provider. With no Groups, all are.
type ProviderScope struct {
	Name   string
	Groups []string
}

// Defaults stand in for what the file leaves out.
type Defaults struct {
	Settings settings.Settings
	Security transport.Security
}

// Read reads the file at path. Paths in it start from its own folder.
func Read(path string, defaults Defaults) (*File, error) {
	text, err := textfile.Read(path, textfile.ConfigLimit)
	if err != nil {
		return nil, err
	}
	file, err := parse(text, filepath.Dir(path), defaults)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

// Single returns the File of one cluster that owns every group of its providers, each of which is
// given as ADDRESS or NAME=ADDRESS.
func Single(cluster string, providers []string, defaults Defaults) (*File, error) {
	file := &File{Clusters: []Cluster{{Name: cluster, Settings: defaults.Settings}}}
	for _, given := range providers {
		name, address, named := strings.Cut(given, "=")
		if !named {
			address = given
		}
		if err := file.add(Provider{Name: name, Address: address, Security: defaults.Security}); err != nil {
			return nil, err
		}
		file.Clusters[0].Providers = append(file.Clusters[0].Providers, ProviderScope{Name: name})
	}
	return file, nil
}

func (f *File) add(provider Provider) error {
	if provider.Name == "" || provider.Address == "" {
		return fmt.Errorf("provider %d needs a name and an address", len(f.Providers)+1)
	}
	for _, other := range f.Providers {
		if other.Name == provider.Name {
			return fmt.Errorf("two providers are named %s", provider.Name)
		}
		// Under a second name, the same groups could be given to a second cluster.
		if other.Address == provider.Address {
			return fmt.Errorf("providers %s and %s have the same address", other.Name, provider.Name)
		}
	}
	f.Providers = append(f.Providers, provider)
	return nil
}

func parse(text []byte, folder string, defaults Defaults) (*File, error) {
	root, err := yamltree.Parse(text)
	if err != nil {
		return nil, err
	}
	fields := root.SkippingNulls().Fields("providers", "clusters")
	file := &File{}
	for _, item := range fields["providers"].Items() {
		item = item.Titled("provider", "name")
		if err := file.add(parseProvider(item, folder, defaults.Security)); err != nil {
			item.Failf("%w", err)
		}
	}
	for _, item := range fields["clusters"].Items() {
		cluster, err := parseCluster(item.Titled("cluster", "name"), file.Providers, folder, defaults.Settings)
		if err != nil {
			return nil, err
		}
		file.Clusters = append(file.Clusters, cluster)
	}
	if err := root.Err(); err != nil {
		return nil, err
	}
	if len(file.Clusters) == 0 {
		return nil, errors.New("there is no clusters list, or it is empty")
	}
	return file, nil
}

func parseProvider(v yamltree.Value, folder string, security transport.Security) Provider {
	fields := v.Fields("name", "address", "tls-cert-file", "tls-key-file", "tls-ca-file", "tls-server-name", "allow-plaintext")
	path := func(key string) string {
		path := fields[key].Text()
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(folder, path)
	}
	own := transport.Security{
		CertFile: path("tls-cert-file"), KeyFile: path("tls-key-file"), CAFile: path("tls-ca-file"),
		AllowPlaintext: fields["allow-plaintext"].Bool(),
	}
	if own != (transport.Security{}) {
		security = own
	}
	security.ServerName = cmp.Or(fields["tls-server-name"].Text(), security.ServerName)
	return Provider{Name: fields["name"].Text(), Address: fields["address"].Text(), Security: security}
}

func parseCluster(v yamltree.Value, providers []Provider, folder string, base settings.Settings) (_ Cluster, err error) {
	fields := v.Fields("name", "providers", "settings")
	cluster := Cluster{Name: fields["name"].Text()}
	if cluster.Name == "" {
		fields["name"].Failf("is required")
	}
	for _, item := range fields["providers"].Items() {
		cluster.Providers = append(cluster.Providers, parseScope(item, providers))
	}
	cluster.Settings, err = config.ApplyValue(base, fields["settings"], folder)
	return cluster, err
}

func parseScope(v yamltree.Value, providers []Provider) ProviderScope {
	fields := v.Fields("name", "groups")
	scope := ProviderScope{Name: fields["name"].Text()}
	if !slices.ContainsFunc(providers, func(p Provider) bool { return p.Name == scope.Name }) {
		v.Failf("provider %q is not in the providers list", scope.Name)
	}
	groups := fields["groups"]
	if groups.IsList() {
		scope.Groups = groups.Texts()
	}
	// An empty list is a slip, while no list means every group.
	if groups.Written() && len(scope.Groups) == 0 {
		groups.Failf("expected a list of names; leave the key out for every group")
	}
	return scope
}
