package agent_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// world is a simulated cluster and a server that a test speaks for, in virtual time. The cluster's
// controllers do not run, so only the test and the agent change anything.
type world struct {
	*testing.T
	cluster  *simcluster.Cluster
	server   *server
	listener *bufconn.Listener
}

func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, cluster: simcluster.New(simcluster.Options{}), server: &server{t: t}, listener: bufconn.Listen(1 << 20)}
		grpcServer := grpc.NewServer(grpc.MaxRecvMsgSize(transport.MaxMessageBytes))
		pb.RegisterDecisionServiceServer(grpcServer, w.server)
		go func() { _ = grpcServer.Serve(w.listener) }()
		t.Cleanup(grpcServer.Stop)
		test(w)
	})
}

func (w *world) wait(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

func (w *world) put(objects ...simcluster.Object) {
	w.cluster.With(func(s *simcluster.Store) {
		for _, object := range objects {
			uid := object.GetUID()
			if s.Put(object); uid != "" {
				object.SetUID(uid) // Before anyone can see the one that the store chose.
			}
		}
	})
}

func (w *world) remove(object simcluster.Object) {
	w.cluster.With(func(s *simcluster.Store) { s.Remove(object) })
}

// get returns a copy, or nil.
func get[T simcluster.Object](w *world, namespace, name string) (object T) {
	w.cluster.With(func(s *simcluster.Store) { object = simcluster.Get[T](s, namespace, name) })
	object, _ = object.DeepCopyObject().(T)
	return object
}

func (w *world) node(name string) *corev1.Node { return get[*corev1.Node](w, "", name) }
func (w *world) pod(name string) *corev1.Pod   { return get[*corev1.Pod](w, "default", name) }

func (w *world) ledgerMap() *corev1.ConfigMap {
	return get[*corev1.ConfigMap](w, ledger.DefaultNamespace, ledger.DefaultName)
}

func (w *world) stored() *pb.Ledger {
	w.Helper()
	stored, err := ledger.Decode(w.ledgerMap().BinaryData[ledger.Key])
	if err != nil {
		w.Fatal(err)
	}
	return stored
}

// events returns "KIND/NAME REASON: MESSAGE" for each event.
func (w *world) events() (lines []string) {
	w.cluster.With(func(s *simcluster.Store) {
		for _, e := range simcluster.All[*corev1.Event](s) {
			lines = append(lines, fmt.Sprintf("%s/%s %s: %s", e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Reason, e.Message))
		}
	})
	return lines
}

func (w *world) wantTaints(node string, want ...string) {
	w.Helper()
	var got []string
	for _, taint := range w.node(node).Spec.Taints {
		got = append(got, taint.Key)
	}
	if !slices.Equal(got, want) {
		w.Fatalf("node %s has the taints %q, want %q", node, got, want)
	}
}

func (w *world) wantPhase(node string, want pb.RemovalPhase, failure string) {
	w.Helper()
	got := removalOf(w.stored(), node)
	if got.GetPhase() != want || !strings.Contains(got.GetFailure(), failure) {
		w.Fatalf("the removal of %s is %v (%q), want %v (%q)", node, got.GetPhase(), got.GetFailure(), want, failure)
	}
}

func (w *world) wantEvicted(pod string, want bool) {
	w.Helper()
	if found := w.pod(pod); want != (found == nil || found.DeletionTimestamp != nil) {
		w.Fatalf("pod %s evicted: %t, want %t", pod, !want, want)
	}
}

// process is one agent.
type process struct {
	registry *prometheus.Registry
	logs     *observer.ObservedLogs
	liveness agent.Liveness
	stop     func() error
	// cutOff keeps it from opening streams, and beforeSend is called for each message on one.
	cutOff     atomic.Bool
	beforeSend atomic.Pointer[func()]
	// intercept, when set, stands between the agent and the API server.
	intercept atomic.Pointer[interceptor]
	next      http.RoundTripper

	mu       sync.Mutex
	requests []string
}

type interceptor func(*http.Request, http.RoundTripper) (*http.Response, error)

var errCut = errors.New("the network is cut")

func (p *process) RoundTrip(request *http.Request) (*http.Response, error) {
	p.mu.Lock()
	p.requests = append(p.requests, request.Method+" "+request.URL.Path)
	p.mu.Unlock()
	if intercept := p.intercept.Load(); intercept != nil {
		return (*intercept)(request, p.next)
	}
	return p.next.RoundTrip(request)
}

func (p *process) openStream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	if p.cutOff.Load() {
		return nil, errCut
	}
	stream, err := open(ctx, desc, conn, method, options...)
	return hookedStream{stream, p}, err
}

type hookedStream struct {
	grpc.ClientStream
	process *process
}

func (s hookedStream) SendMsg(message any) error {
	if hook := s.process.beforeSend.Load(); hook != nil {
		(*hook)()
	}
	return s.ClientStream.SendMsg(message)
}

func (p *process) through(intercept interceptor) { p.intercept.Store(&intercept) }

// made returns the requests, as "METHOD PATH", that contain the text.
func (p *process) made(text string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return containing(p.requests, text)
}

func containing(lines []string, text string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.Contains(line, text) })
}

// kill gives the agent no chance to release its Lease.
func (p *process) kill() {
	p.through(func(*http.Request, http.RoundTripper) (*http.Response, error) { return nil, errCut })
	_ = p.stop()
}

// metric returns the value of the series with exactly these labels, each NAME=VALUE and in order of
// name, leaving out those that are empty. It returns -1 if there is none.
func (p *process) metric(name string, labels ...string) float64 {
	families, err := p.registry.Gather()
	if err != nil {
		panic(err)
	}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			var has []string
			for _, label := range series.GetLabel() {
				if label.GetValue() != "" {
					has = append(has, label.GetName()+"="+label.GetValue())
				}
			}
			if family.GetName() == name && slices.Equal(has, labels) {
				return series.GetGauge().GetValue() + series.GetCounter().GetValue()
			}
		}
	}
	return -1
}

// start runs an agent and gives it a second to connect.
func (w *world) start(config agent.Config) *process {
	w.Helper()
	return w.startWith(config, func(*process) {})
}

func (w *world) startWith(config agent.Config, prepare func(*process)) *process {
	w.Helper()
	p := &process{registry: prometheus.NewPedanticRegistry()}
	prepare(p)
	config.Liveness = &p.liveness
	conn, err := grpc.NewClient("passthrough:///server", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStreamInterceptor(p.openStream),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(transport.MaxMessageBytes)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return w.listener.DialContext(ctx) }))
	if err == nil && config.Client == nil {
		config.Client, err = w.cluster.Client("agent", func(next http.RoundTripper) http.RoundTripper {
			p.next = next
			return p
		})
	}
	if err != nil {
		w.Fatal(err)
	}
	core, logs := observer.New(zap.DebugLevel)
	p.logs, config.Logger, config.Conn, config.Metrics = logs, zap.New(core), conn, p.registry

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- agent.Run(ctx, config) }()
	p.stop = sync.OnceValue(func() error {
		cancel()
		defer conn.Close()
		return <-ended
	})
	w.Cleanup(func() {
		_ = p.stop()
		time.Sleep(time.Minute) // client-go's last pause between retries cannot be cancelled.
		if w.Failed() {
			for _, entry := range logs.All() {
				w.Log(entry.Time.Format(time.TimeOnly), entry.Message, entry.ContextMap())
			}
		}
	})
	w.wait(time.Second)
	return p
}
