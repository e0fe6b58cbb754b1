// Package serverconfig reads the file that tells a server which providers, groups and settings
// belong to each of its clusters.
package serverconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/files/config"
	"github.com/plimsoll-dev/plimsoll/internal/files/textfile"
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
	Providers []Share
}

// Share is a cluster's groups at one provider. With no Groups, all are.
type Share struct {
	Name   string
	Groups []string
}

// Defaults stand in for what the file leaves out.
type Defaults struct {
	Settings settings.Settings
	Security transport.Security
}

type document struct {
	Providers []providerEntry `yaml:"providers"`
	Clusters  []clusterEntry  `yaml:"clusters"`
}

type providerEntry struct {
	Name           string `yaml:"name"`
	Address        string `yaml:"address"`
	CertFile       string `yaml:"tls-cert-file"`
	KeyFile        string `yaml:"tls-key-file"`
	CAFile         string `yaml:"tls-ca-file"`
	ServerName     string `yaml:"tls-server-name"`
	AllowPlaintext bool   `yaml:"allow-plaintext"`
}

type clusterEntry struct {
	Name      string       `yaml:"name"`
	Providers []shareEntry `yaml:"providers"`
	Settings  yaml.Node    `yaml:"settings"`
}

type shareEntry struct {
	Name string `yaml:"name"`
	// A node tells an empty list, which is a slip, from no list, which means every group.
	Groups yaml.Node `yaml:"groups"`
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
		file.Clusters[0].Providers = append(file.Clusters[0].Providers, Share{Name: name})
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
	doc, err := decode(text)
	if err != nil {
		return nil, err
	}
	if len(doc.Clusters) == 0 {
		return nil, errors.New("there is no clusters list, or it is empty")
	}
	file := &File{}
	for _, entry := range doc.Providers {
		if err := file.add(entry.provider(folder, defaults.Security)); err != nil {
			return nil, err
		}
	}
	for i, entry := range doc.Clusters {
		if entry.Name == "" {
			return nil, fmt.Errorf("cluster %d has no name", i+1)
		}
		cluster, err := entry.cluster(file.Providers, folder, defaults.Settings)
		if err != nil {
			return nil, fmt.Errorf("cluster %s: %w", entry.Name, err)
		}
		file.Clusters = append(file.Clusters, cluster)
	}
	return file, nil
}

// goTerms rewrites the YAML library's messages, which name this package's types.
var goTerms = []struct {
	from *regexp.Regexp
	to   string
}{
	{regexp.MustCompile(`field (.*) not found in type \S+`), "unknown key $1"},
	{regexp.MustCompile(`cannot unmarshal !!(.*) into \[\]\S+`), "expected a list, found $1"},
	{regexp.MustCompile(`cannot unmarshal !!(.*) into clusterfile\S+`), "expected keys and values, found $1"},
	{regexp.MustCompile(`cannot unmarshal !!(.*) into (\S+)`), "expected a $2, found $1"},
}

// decode returns the one document that is not empty.
func decode(text []byte) (document, error) {
	var found *document
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	for {
		var next *document
		err := decoder.Decode(&next)
		if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
			message := typeErr.Errors[0]
			for _, term := range goTerms {
				message = term.from.ReplaceAllString(message, term.to)
			}
			return document{}, errors.New(message)
		}
		switch {
		case errors.Is(err, io.EOF) && found == nil:
			return document{}, nil
		case errors.Is(err, io.EOF):
			return *found, nil
		case err != nil:
			return document{}, textfile.YAMLError(text, err)
		case next != nil && found != nil:
			return document{}, errors.New("there is a second YAML document; the file takes one")
		case next != nil:
			found = next
		}
	}
}

func (e providerEntry) provider(folder string, security transport.Security) Provider {
	within := func(path string) string {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(folder, path)
	}
	if e.CertFile != "" || e.KeyFile != "" || e.CAFile != "" || e.AllowPlaintext {
		security = transport.Security{
			CertFile: within(e.CertFile), KeyFile: within(e.KeyFile), CAFile: within(e.CAFile), AllowPlaintext: e.AllowPlaintext,
		}
	}
	if e.ServerName != "" {
		security.ServerName = e.ServerName
	}
	return Provider{Name: e.Name, Address: e.Address, Security: security}
}

func (e clusterEntry) cluster(providers []Provider, folder string, base settings.Settings) (Cluster, error) {
	cluster := Cluster{Name: e.Name}
	for _, entry := range e.Providers {
		if !slices.ContainsFunc(providers, func(p Provider) bool { return p.Name == entry.Name }) {
			return Cluster{}, fmt.Errorf("provider %q is not in the providers list", entry.Name)
		}
		share := Share{Name: entry.Name}
		if !entry.Groups.IsZero() && (entry.Groups.Decode(&share.Groups) != nil || len(share.Groups) == 0) {
			return Cluster{}, fmt.Errorf("line %d: groups: expected a list of names; leave the key out for every group", entry.Groups.Line)
		}
		cluster.Providers = append(cluster.Providers, share)
	}
	overrides := &e.Settings
	if overrides.Kind == yaml.AliasNode {
		overrides = overrides.Alias
	}
	var err error
	if cluster.Settings, err = config.ApplyNode(base, overrides, folder); err != nil {
		return Cluster{}, fmt.Errorf("settings: %w", err)
	}
	return cluster, nil
}
