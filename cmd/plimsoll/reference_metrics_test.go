package main

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"k8s.io/client-go/kubernetes"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/decision/settings"
	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	"github.com/plimsoll-dev/plimsoll/server"
)

// recorder keeps what a part of the program registers, and answers it with err.
type recorder struct {
	prometheus.Registerer
	collectors []prometheus.Collector
	err        error
}

func (r *recorder) Register(collector prometheus.Collector) error {
	r.collectors = append(r.collectors, collector)
	return r.err
}

func (r *recorder) MustRegister(collectors ...prometheus.Collector) {
	r.collectors = append(r.collectors, collectors...)
}

func writeMetrics(t *testing.T, doc *markdown) {
	t.Helper()
	// The refusal stops the agent before it uses its clients.
	ofAgent, ofServer, ofCalls := &recorder{err: errors.New("seen")}, &recorder{}, &recorder{}
	if err := agent.Run(t.Context(), agent.Config{Client: &kubernetes.Clientset{}, Conn: &grpc.ClientConn{}, Metrics: ofAgent}); !errors.Is(err, ofAgent.err) {
		t.Fatal(err)
	}
	service, err := server.New(server.Config{Metrics: ofServer, Clusters: []server.Cluster{{Name: "default", Settings: settings.Default()}}})
	if err != nil {
		t.Fatal(err)
	}
	service.Close()
	if _, err := transport.NewServer(transport.ServerOptions{Metrics: ofCalls}); err != nil {
		t.Fatal(err)
	}

	const header = "| Metric | Type | Labels | Meaning |"
	doc.paragraph("## Metrics")
	doc.paragraph("Each program serves `/metrics` at its `--metrics-address`, with the usual `go_*` and `process_*` series beside these.")
	doc.paragraph("### Agent metrics")
	doc.paragraph("Only the leader exposes the gauges that describe the cluster.")
	doc.table(header, ofAgent.rows(t))
	doc.paragraph("### Server metrics")
	doc.table(header, ofServer.rows(t))
	doc.paragraph("### gRPC metrics")
	doc.paragraph("The server and every plugin expose these.")
	doc.table(header, ofCalls.rows(t))
	ofFiles := &recorder{}
	transport.NewReloader(zap.NewNop(), ofFiles)
	doc.paragraph("### TLS metrics")
	doc.paragraph("The agent, the server and every plugin expose this.")
	doc.table(header, ofFiles.rows(t))
}

// A description shows its parts only as text.
var description = regexp.MustCompile(`^Desc\{fqName: "(\w+)", help: ("(?:[^"\\]|\\.)*"), .*variableLabels: \{(.*)\}\}$`)

func (r *recorder) rows(t *testing.T) (rows []string) {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(r.collectors...)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	types := map[string]string{}
	for _, family := range families {
		types[family.GetName()] = strings.ToLower(family.GetType().String())
	}
	descriptions := make(chan *prometheus.Desc)
	go func() {
		registry.Describe(descriptions)
		close(descriptions)
	}()
	for desc := range descriptions {
		parts := description.FindStringSubmatch(desc.String())
		if parts == nil {
			t.Errorf("cannot read %s", desc)
			continue
		}
		name, labels := parts[1], strings.ReplaceAll(parts[3], ",", "`, `")
		help, _ := strconv.Unquote(parts[2]) // The pattern matched a quoted string.
		if types[name] == "" {
			types[name] = typeByName(name)
		}
		rows = append(rows, row(code(name), types[name], code(labels), help))
	}
	slices.Sort(rows)
	return rows
}

// typeByName is for a metric that has no series yet, and so does not tell its type.
func typeByName(name string) string {
	switch {
	case strings.HasSuffix(name, "_total"):
		return "counter"
	case strings.HasSuffix(name, "_duration_seconds"), strings.HasSuffix(name, "_handling_seconds"):
		return "histogram"
	default:
		return "gauge"
	}
}
