package serverconfig

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
)

var defaults = Defaults{Settings: settings.Default(), Security: transport.Security{CAFile: "flag.crt"}}

func TestExample(t *testing.T) {
	file, err := Read("../../../../examples/clusters.yaml", defaults)
	if err != nil {
		t.Fatal(err)
	}
	prod, staging := settings.Default(), settings.Default()
	prod.MaxNodesTotal, staging.ScaleDownUnneededTime = 500, 2*time.Minute
	want := &File{
		Providers: []Provider{{"aws", "127.0.0.1:8090", defaults.Security}},
		Clusters: []Cluster{
			{"prod", prod, []Share{{"aws", []string{"prod-*", "legacy-workers"}}}},
			{"staging", staging, []Share{{"aws", []string{"staging-*"}}}},
		},
	}
	if !reflect.DeepEqual(file, want) {
		t.Errorf("got  %+v\nwant %+v", file, want)
	}
}

const secured = `---
providers:
- {name: a, address: "a:1", tls-cert-file: a.crt, tls-key-file: /keys/a.key, tls-ca-file: ca.crt}
- {name: b, address: "b:1", tls-server-name: bee}
- {name: c, address: "c:1", allow-plaintext: true}
clusters:
- {name: one, providers: [{name: a}], settings: &shared {dry-run: true}}
- {name: two, settings: *shared}
- {name: three}
---
`

func TestSecurityAndAliases(t *testing.T) {
	file, err := parse([]byte(secured), "conf", defaults)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []transport.Security{
		{CertFile: filepath.Join("conf", "a.crt"), KeyFile: "/keys/a.key", CAFile: filepath.Join("conf", "ca.crt")},
		{CAFile: "flag.crt", ServerName: "bee"},
		{AllowPlaintext: true},
	} {
		if got := file.Providers[i].Security; got != want {
			t.Errorf("provider %d has %+v, want %+v", i, got, want)
		}
	}
	for i, want := range []bool{true, true, false} {
		if got := file.Clusters[i].Settings.DryRun; got != want {
			t.Errorf("cluster %d has dry run %v", i, got)
		}
	}
}

const oneProvider = "providers: [{name: a, address: 'a:1'}]\n"

var faults = map[string]string{
	"":                             "no clusters list",
	"clusters: [":                  "not valid YAML",
	"clusters: prod":               "line 1: expected a list",
	"clusters: [prod]":             "line 1: expected keys and values",
	"clusters: [{}]":               "cluster 1 has no name",
	"cluster: [{name: x}]":         "line 1: unknown key cluster",
	"{}\n---\nclusters: [{}]":      "second YAML document",
	"clusters: []\nclusters: []\n": "already defined",

	"providers: [{name: a}]\nclusters: [{name: x}]":                                    "needs a name and an address",
	"providers: [{name: a, address: z}, {name: b, address: z}]\nclusters: [{name: x}]": "same address",
	"providers: [{name: a, address: y}, {name: a, address: z}]\nclusters: [{name: x}]": "two providers are named a",

	oneProvider + "clusters: [{name: x, providers: [{name: b}]}]":              `cluster x: provider "b" is not in`,
	oneProvider + "clusters: [{name: x, providers: [{name: a, groups: []}]}]":  "line 2: groups: expected a list",
	oneProvider + "clusters: [{name: x, providers: [{name: a, groups: }]}]":    "line 2: groups: expected a list",
	oneProvider + "clusters: [{name: x, providers: [{name: a, groups: web}]}]": "line 2: groups: expected a list",
	oneProvider + "clusters: [{name: x, providers: [{name: a, group: [w]}]}]":  "line 2: unknown key group",
	oneProvider + "clusters: [{name: x, settings: {scan-interval: soon}}]":     "cluster x: settings: line 2: scan-interval",
}

func TestFaults(t *testing.T) {
	for text, want := range faults {
		if _, err := parse([]byte(text), "conf", defaults); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestSingle(t *testing.T) {
	file, err := Single("main", []string{"aws=a:1", "b:2"}, defaults)
	want := &File{
		Providers: []Provider{{"aws", "a:1", defaults.Security}, {"b:2", "b:2", defaults.Security}},
		Clusters:  []Cluster{{"main", defaults.Settings, []Share{{Name: "aws"}, {Name: "b:2"}}}},
	}
	if err != nil || !reflect.DeepEqual(file, want) {
		t.Errorf("got %+v, %v", file, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(secured)
	for text := range faults {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// With no folder, settings may name no file, so nothing is opened.
		if file, err := parse([]byte(text), "", defaults); err == nil && len(file.Clusters) == 0 {
			t.Error("a file with no cluster was accepted")
		}
	})
}
