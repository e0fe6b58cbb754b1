package server

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	"github.com/plimsoll-dev/plimsoll/internal/process/pace"
	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	"github.com/plimsoll-dev/plimsoll/internal/testing/testcert"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerpb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
	programs "github.com/plimsoll-dev/plimsoll/test/rig"
)

// These benchmarks run `plimsoll server` as a process of its own, so that its memory is its own,
// and time it from the agent's side of a loopback connection.

const (
	podsPerNode     = 30
	podsPerWorkload = 50
	podsPerChunk    = 2000
	changedPods     = 100
)

// BenchmarkResend times a snapshot of 5,000 nodes and 150,000 pods, up to its first plan.
func BenchmarkResend(b *testing.B) {
	site := newSite("large", 5000)
	client, process := runServer(b, false, site)
	for b.Loop() {
		site.join(b, client).leave()
	}
	reportMemory(b, process)
}

// BenchmarkLiveRound times a round on that cluster, from a delta of 100 pods to the plan.
func BenchmarkLiveRound(b *testing.B) {
	site := newSite("large", 5000)
	client, process := runServer(b, false, site)
	visit := site.join(b, client)
	defer visit.leave()
	var deciding float64
	for b.Loop() {
		b.StopTimer()
		time.Sleep(pace.RoundSpacing)
		change := site.churn()
		b.StartTimer()
		deciding += visit.round(change).GetStats().GetDecideSeconds()
	}
	b.ReportMetric(deciding*1000/float64(b.N), "decide-ms")
	reportMemory(b, process)
}

// BenchmarkHundredClusters runs such rounds every ten seconds on each of 100 clusters of 200 nodes.
func BenchmarkHundredClusters(b *testing.B) {
	for _, providers := range []string{"each", "shared"} {
		b.Run("providers="+providers, func(b *testing.B) {
			const interval, roundsEach = 10 * time.Second, 5
			sites := make([]*site, 100)
			for i := range sites {
				sites[i] = newSite(fmt.Sprint("c", i), 200)
			}
			client, process := runServer(b, providers == "shared", sites...)
			var visits []*connection
			for _, site := range sites {
				visits = append(visits, site.join(b, client))
				defer visits[len(visits)-1].leave()
			}

			var mu sync.Mutex
			var took []time.Duration
			for b.Loop() {
				var all sync.WaitGroup
				for i, site := range sites {
					all.Go(func() {
						time.Sleep(time.Duration(site.random.Int64N(int64(interval))))
						for round := range roundsEach {
							time.Sleep(time.Duration(min(round, 1)) * interval)
							change, began := site.churn(), time.Now()
							visits[i].round(change)
							mu.Lock()
							took = append(took, time.Since(began))
							mu.Unlock()
						}
					})
				}
				all.Wait()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(percentile(took, 50), "p50-ms")
			b.ReportMetric(percentile(took, 99), "p99-ms")
			reportMemory(b, process)
		})
	}
}

// percentile is in milliseconds.
func percentile(took []time.Duration, percent int) float64 {
	slices.Sort(took)
	return took[len(took)*percent/100].Seconds() * 1000
}

func reportMemory(b *testing.B, process *programs.Process) {
	if peak, err := process.PeakMemory(); err == nil {
		b.ReportMetric(float64(peak)/1e6, "peak-RSS-MB")
	}
}

// site is a generated cluster with one group, whose nodes are three quarters full.
type site struct {
	name     string
	size     int
	random   *rand.Rand
	pods     []*pb.Pod
	snapshot []*pb.SyncRequest
}

func newSite(name string, size int) *site {
	s := &site{name: name, size: size, random: rand.New(rand.NewPCG(uint64(size), ledger.Hash(name)))}
	machines := nodes(name, size)
	for i, node := range machines {
		node.Uid = s.uid()
		for key, value := range map[string]string{
			"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64", "node.kubernetes.io/instance-type": "m5.xlarge",
			"topology.kubernetes.io/region": "region-1", "topology.kubernetes.io/zone": fmt.Sprint("zone-", i%3),
		} {
			node.Labels[key] = value
		}
	}
	s.snapshot = append(s.snapshot, chunk(&pb.Delta{Nodes: machines}))
	for i := range size * podsPerNode {
		workload := i / podsPerWorkload
		app, hash := fmt.Sprint("service-", workload), fmt.Sprintf("%010x", workload*7919)
		s.pods = append(s.pods, &pb.Pod{
			Namespace: fmt.Sprint("team-", workload%50), Name: fmt.Sprintf("%s-%s-%05x", app, hash, i), Uid: s.uid(),
			Labels:   map[string]string{"app.kubernetes.io/name": app, "app.kubernetes.io/version": "1.4.2", "pod-template-hash": hash},
			NodeName: machines[i%size].GetName(), Phase: pb.PodPhase_POD_PHASE_RUNNING, Ready: true, CreatedUnix: 1e9, StartedUnix: 1e9,
			OwnerKind: "ReplicaSet", OwnerName: app + "-" + hash,
			Spec: &pb.PodSpec{
				Requests: &pb.Resources{MilliCpu: 80 + int64(workload%5)*10, Memory: int64(128+workload%7*32) << 20},
				Constraints: &pb.Constraints{Tolerations: []*pb.Toleration{
					{Key: "node.kubernetes.io/not-ready", Operator: "Exists", Effect: "NoExecute"},
					{Key: "node.kubernetes.io/unreachable", Operator: "Exists", Effect: "NoExecute"},
				}},
			},
		})
	}
	for part := range slices.Chunk(s.pods, podsPerChunk) {
		s.snapshot = append(s.snapshot, chunk(pods(part...)))
	}
	s.snapshot = append(s.snapshot, snapshotEnd(size+len(s.pods)))
	return s
}

func (s *site) uid() string { return fmt.Sprintf("%018x%018x", s.random.Uint64(), s.random.Uint64()) }

// churn replaces a run of pods with new ones on the same nodes.
func (s *site) churn() *pb.Delta {
	change := &pb.Delta{}
	first := s.random.IntN(len(s.pods) - changedPods)
	for i := first; i < first+changedPods; i++ {
		pod := proto.CloneOf(s.pods[i])
		change.Removals = append(change.Removals, &pb.ObjectKey{Kind: pb.Kind_KIND_POD, Namespace: pod.GetNamespace(), Name: pod.GetName()})
		pod.Uid = s.uid()
		pod.Name = pod.GetOwnerName() + "-" + pod.GetUid()[26:]
		s.pods[i], change.Pods = pod, append(change.Pods, pod)
	}
	return change
}

// runServer starts a server whose rounds only the benchmark starts.
func runServer(b *testing.B, sharedProvider bool, sites ...*site) (pb.DecisionServiceClient, *programs.Process) {
	dial, process := runServerWith(b, nil, sharedProvider, sites...)
	return dial(""), process
}

// runServerWith also takes an authority, for TLS. It returns a way to connect as a cluster.
func runServerWith(b *testing.B, authority *testcert.Authority, sharedProvider bool, sites ...*site) (func(string) pb.DecisionServiceClient, *programs.Process) {
	var providers, clusters strings.Builder
	var c *cloud
	var provider string
	for _, site := range sites {
		if c == nil || !sharedProvider {
			c, provider = newCloud(), site.name
			fmt.Fprintf(&providers, "- {name: %s, address: %q}\n", provider, serveOnLoopback(b, c))
		}
		c.groups = append(c.groups, group(site.name, site.size))
		fmt.Fprintf(&clusters, "- {name: %[1]s, providers: [{name: %[2]s, groups: [%[1]s]}]}\n", site.name, provider)
	}
	processes, address := programs.NewProcesses(b), programs.FreeAddress()
	file := must(processes.WriteFile("clusters.yaml", []byte("providers:\n"+providers.String()+"clusters:\n"+clusters.String())))
	args := []string{"server", "--listen=" + address, "--metrics-address=", "--clusters=" + file, "--scan-interval=1h"}
	security := func(string) transport.Security { return transport.Security{} }
	if authority != nil {
		security = func(name string) transport.Security { return authority.Issue(name, time.Hour) }
		own := security("server")
		args = append(args, "--tls-cert-file="+own.CertFile, "--tls-key-file="+own.KeyFile, "--tls-ca-file="+own.CAFile)
	}
	process := must(processes.Run("server", must(programs.Build(b.Context(), "plimsoll")), args...))
	dial := func(name string) pb.DecisionServiceClient {
		conn := must(transport.Dial(address, security(name)))
		b.Cleanup(func() { conn.Close() })
		return pb.NewDecisionServiceClient(conn)
	}
	client := dial(sites[0].name)
	if err := processes.Wait(b.Context(), func() error {
		_, err := client.Plan(b.Context(), &pb.PlanRequest{Cluster: sites[0].name})
		return err
	}); err != nil {
		b.Fatal(err)
	}
	return dial, process
}

func serveOnLoopback(b *testing.B, c *cloud) string {
	listener := must(transport.Listen(b.Context(), "127.0.0.1:0", transport.Security{}))
	server := must(transport.NewServer(transport.ServerOptions{}))
	providerpb.RegisterProviderServiceServer(server, c)
	serveUntilTheEnd(b, server, listener)
	return listener.Addr().String()
}

// connection is one stream of a site, in lockstep with the server.
type connection struct {
	b        *testing.B
	site     *site
	stream   pb.DecisionService_SyncClient
	ledger   *pb.Ledger
	sequence uint64
}

func (s *site) join(b *testing.B, client pb.DecisionServiceClient) *connection {
	v := &connection{b: b, site: s, stream: must(client.Sync(b.Context())), ledger: emptyLedger()}
	v.send(hello(&pb.Hello{Cluster: s.name}))
	v.send(s.snapshot...)
	v.round(nil)
	return v
}

func (v *connection) send(requests ...*pb.SyncRequest) {
	for _, request := range requests {
		if err := v.stream.Send(request); err != nil {
			v.b.Error(err)
		}
	}
}

// round sends a change, and a new revision of the ledger, which starts a round at once.
func (v *connection) round(change *pb.Delta) *pb.Plan {
	v.sequence++
	v.ledger.Revision++
	v.send(delta(v.sequence, change), committed(v.ledger, 0))
	response := must(v.stream.Recv())
	if response.GetProposal() != nil {
		v.ledger = response.GetProposal()
		v.ledger.Revision++
		v.send(committed(v.ledger, response.GetRound()))
	}
	plan := response.GetPlan()
	if int(plan.GetStats().GetPods()) != len(v.site.pods) || int(statusIn(plan, v.site.name).GetNodes().GetReady()) != v.site.size {
		v.b.Errorf("the server saw %v and %v", plan.GetStats(), plan.GetStatus())
	}
	return plan
}

func (v *connection) leave() {
	_ = v.stream.CloseSend()
	_, _ = v.stream.Recv()
}
