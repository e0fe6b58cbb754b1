package serverconfig

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	"github.com/plimsoll-dev/plimsoll/internal/testing/stall"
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
			{"prod", prod, []ProviderScope{{"aws", []string{"prod-*", "legacy-workers"}}}},
			{"staging", staging, []ProviderScope{{"aws", []string{"staging-*"}}}},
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
	"clusters: prod":               "line 1: clusters: must be a list",
	"clusters: [prod]":             "line 1: clusters[0]: must be a mapping",
	"clusters: [{}]":               "clusters[0]: name: is required",
	"cluster: [{name: x}]":         "line 1: cluster: unknown key",
	"{}\n---\nclusters: [{}]":      "a second document",
	"clusters: []\nclusters: []\n": "line 2: clusters: appears twice",

	"providers: [{name: a}]\nclusters: [{name: x}]":                                    "needs a name and an address",
	"providers: [{name: a, address: z}, {name: b, address: z}]\nclusters: [{name: x}]": "same address",
	"providers: [{name: a, address: y}, {name: a, address: z}]\nclusters: [{name: x}]": "two providers are named a",

	oneProvider + "clusters: [{name: x, providers: [{name: b}]}]":              `cluster "x": providers[0]: provider "b" is not in`,
	oneProvider + "clusters: [{name: x, providers: [{name: a, groups: []}]}]":  `line 2: cluster "x": providers[0].groups: expected a list`,
	oneProvider + "clusters: [{name: x, providers: [{name: a, groups: }]}]":    `line 2: cluster "x": providers[0].groups: expected a list`,
	oneProvider + "clusters: [{name: x, providers: [{name: a, groups: web}]}]": `line 2: cluster "x": providers[0].groups: expected a list`,
	oneProvider + "clusters: [{name: x, providers: [{name: a, group: [w]}]}]":  `line 2: cluster "x": providers[0].group: unknown key`,
	oneProvider + "clusters: [{name: x, settings: {scan-interval: soon}}]":     `line 2: cluster "x": settings.scan-interval`,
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
		Clusters:  []Cluster{{"main", defaults.Settings, []ProviderScope{{Name: "aws"}, {Name: "b:2"}}}},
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
		stall.Limit(t)
		// With no folder, settings may name no file, so nothing is opened.
		if file, err := parse([]byte(text), "", defaults); err == nil && len(file.Clusters) == 0 {
			t.Error("a file with no cluster was accepted")
		}
	})
}
