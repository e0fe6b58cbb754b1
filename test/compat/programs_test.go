package compat

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	"github.com/plimsoll-dev/plimsoll/test/rig"
)

const agentActor = "agent"

// programs are processes, of any release, around a simulated cluster.
type programs struct {
	*rig.Processes
	t       *testing.T
	cluster *simcluster.Cluster
	// monitoring is where each serves its metrics.
	monitoring map[string]string
}

func newPrograms(t *testing.T, cluster *simcluster.Cluster) *programs {
	return &programs{rig.NewProcesses(t), t, cluster, map[string]string{}}
}

func (p *programs) start(name string, tr *tree, program string, args ...string) {
	p.t.Helper()
	p.monitoring[name] = rig.FreeAddress()
	must(p.Run(name, tr.program(p.t, program), append(args, "--metrics-address="+p.monitoring[name])...))
	p.waitUntil(func() error {
		_, err := rig.Get(p.t.Context(), "http://"+p.monitoring[name]+"/healthz")
		return err
	})
}

func (p *programs) scrape(name string) rig.Metrics {
	return must(rig.Scrape(p.t.Context(), p.monitoring[name]))
}

// nowhere is an address at which nothing answers.
func (p *programs) nowhere() string { return "unix:" + filepath.Join(p.Dir, "nowhere") }

// kubeconfig serves the cluster on loopback, and returns the flag that leads there.
func (p *programs) kubeconfig(actor string) string {
	front := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, ErrorLog: log.New(io.Discard, "", 0)}
	must(p.cluster.Client(actor, func(apiServer http.RoundTripper) http.RoundTripper {
		front.Transport = apiServer
		return apiServer
	}))
	server := httptest.NewServer(front)
	p.t.Cleanup(func() {
		p.Stop() // Close waits for their watches.
		server.Close()
	})
	return "--kubeconfig=" + must(p.WriteFile(actor+".kubeconfig", fmt.Appendf(nil, `
clusters: [{name: test, cluster: {server: %q}}]
contexts: [{name: test, context: {cluster: test}}]
current-context: test`, server.URL)))
}

func (p *programs) waitUntil(condition func() error) {
	p.t.Helper()
	if err := p.Wait(p.t.Context(), condition); err != nil {
		p.t.Fatal(err)
	}
}

// waitFor checks its condition with the cluster locked.
func (p *programs) waitFor(condition func(*simcluster.Store) error) {
	p.t.Helper()
	p.waitUntil(func() (err error) {
		p.cluster.With(func(s *simcluster.Store) { err = condition(s) })
		return err
	})
}

// load fills a cluster that nothing watches yet. The UIDs follow from the names, so that recorded ledgers apply.
func load(cluster *simcluster.Cluster, manifests []byte) {
	for text := range bytes.SplitSeq(manifests, []byte("\n---\n")) {
		if len(text) == 0 {
			continue
		}
		decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(text, nil, nil)
		check(err)
		object := decoded.(simcluster.Object)
		cluster.With(func(s *simcluster.Store) {
			s.Put(object)
			object.SetUID(types.UID("uid-" + object.GetName()))
		})
	}
}
