package server

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/testing/testcert"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// BenchmarkWorstTenant times the rounds of 20 clusters of 200 nodes, over TLS, while another cluster
// is calm and while it does its worst. The spells take turns, so that the machine's own noise falls on all.
func BenchmarkWorstTenant(b *testing.B) {
	const cycles, spell, rest = 3, 5 * time.Second, 500 * time.Millisecond
	sites := []*site{newSite("worst", 500)}
	for i := range 20 {
		sites = append(sites, newSite(fmt.Sprint("c", i), 200))
	}
	dial, process := runServerWith(b, testcert.NewAuthority(b), false, sites...)
	worst := newVandal(sites[0], dial)
	var others []*connection
	for _, site := range sites[1:] {
		others = append(others, site.join(b, dial(site.name)))
		defer others[len(others)-1].leave()
	}

	plans, streams := slices.Repeat([]misdeed{worst.plan}, 2*maxPlansPerCluster), slices.Repeat([]misdeed{worst.silentStreams}, 4)
	snapshots, deltas := slices.Repeat([]misdeed{worst.hugeSnapshot}, 2), slices.Repeat([]misdeed{worst.deltaFlood}, 2)
	spells := []struct {
		name     string
		misdeeds []misdeed
	}{
		{"calm", nil}, {"plans", plans}, {"streams", streams}, {"snapshots", snapshots},
		{"calm", nil}, {"deltas", deltas}, {"all", slices.Concat(snapshots, deltas, plans, streams)},
	}
	took := map[string][]time.Duration{}
	for b.Loop() {
		for _, s := range slices.Repeat(spells, cycles) {
			ctx, stop := context.WithCancel(b.Context())
			var all sync.WaitGroup
			for _, commit := range s.misdeeds {
				all.Go(func() {
					for ctx.Err() == nil {
						commit(ctx)
					}
				})
			}
			rounds := timeRounds(others, spell)
			stop()
			all.Wait()
			took[s.name] = append(took[s.name], rounds...)
			if s.misdeeds != nil {
				took["worst"] = append(took["worst"], rounds...)
			}
			time.Sleep(rest)
		}
	}

	b.ReportMetric(0, "ns/op")
	for name, rounds := range took {
		b.ReportMetric(percentile(rounds, 99), name+"-p99-ms")
	}
	b.ReportMetric(percentile(took["calm"], 50), "calm-p50-ms")
	b.ReportMetric(percentile(took["worst"], 50), "worst-p50-ms")
	b.ReportMetric(percentile(took["worst"], 99)/percentile(took["calm"], 99), "p99-ratio")
	reportMemory(b, process)
	b.Logf("%d plans ran out of time, %d streams were refused, %d chunks and %d deltas were sent",
		worst.late.Load(), worst.refused.Load(), worst.chunksSent.Load(), worst.deltasSent.Load())
	if min(worst.late.Load(), worst.refused.Load(), worst.chunksSent.Load(), worst.deltasSent.Load()) == 0 {
		b.Error("a misdeed never reached the server")
	}
}

// timeRounds has each cluster ask for rounds for so long, a little less often than the server allows.
func timeRounds(clusters []*connection, length time.Duration) (took []time.Duration) {
	var mu sync.Mutex
	var all sync.WaitGroup
	end := time.Now().Add(length)
	for _, c := range clusters {
		all.Go(func() {
			const interval = 700 * time.Millisecond
			jitter := func() time.Duration { return time.Duration(c.site.random.Int64N(int64(interval / 2))) }
			for wait := 2 * jitter(); time.Until(end) > wait; wait = interval*3/4 + jitter() {
				time.Sleep(wait)
				change, began := c.site.churn(), time.Now()
				c.round(change)
				round := time.Since(began)
				mu.Lock()
				took = append(took, round)
				mu.Unlock()
			}
		})
	}
	all.Wait()
	return took
}

type misdeed func(context.Context)

// vandal is the worst tenant. Its messages are encoded once, so that it takes little of the machine itself.
type vandal struct {
	// Each misdeed has a connection, so that none waits behind another.
	planner, opener, loader, flooder pb.DecisionServiceClient

	heavyPlan, change []byte
	snapshot, ballast [][]byte

	late, refused, chunksSent, deltasSent atomic.Int64
}

func newVandal(s *site, dial func(string) pb.DecisionServiceClient) *vandal {
	v := &vandal{planner: dial(s.name), opener: dial(s.name), loader: dial(s.name), flooder: dial(s.name)}
	v.change = must(proto.Marshal(delta(0, pods(s.pods[:changedPods]...))))
	heavy := &pb.Delta{Nodes: nodes(s.name, s.size)}
	for i := range 20_000 {
		pod := pending(fmt.Sprint("pending-", i), s.name)
		pod.Spec.Requests = &pb.Resources{MilliCpu: 100 + int64(i%3000), Memory: int64(100+i) << 18}
		heavy.Pods = append(heavy.Pods, pod)
	}
	v.heavyPlan = must(proto.Marshal(&pb.PlanRequest{Snapshot: heavy}))
	for _, request := range s.snapshot {
		v.snapshot = append(v.snapshot, must(proto.Marshal(request)))
	}
	// Pods that are small on the wire cost the server most for each byte.
	for i := range 10 {
		part := &pb.Delta{}
		for n := range DefaultMaxObjects/10 + 1 {
			part.Pods = append(part.Pods, &pb.Pod{Namespace: "n", Name: fmt.Sprint(i, "-", n), Phase: pb.PodPhase_POD_PHASE_PENDING})
		}
		v.ballast = append(v.ballast, must(proto.Marshal(chunk(part))))
	}
	s.pods, s.snapshot = nil, nil
	return v
}

// verbatim sends bytes as they are, and its own request in place of any other message.
type verbatim struct{ request []byte }

func (verbatim) Name() string { return "proto" }

func (verbatim) Unmarshal(encoded []byte, into any) error {
	return proto.Unmarshal(encoded, into.(proto.Message))
}

func (c verbatim) Marshal(message any) ([]byte, error) {
	if encoded, ok := message.([]byte); ok {
		return encoded, nil
	}
	return c.request, nil
}

func (v *vandal) plan(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	if _, err := v.planner.Plan(ctx, nil, grpc.ForceCodec(verbatim{v.heavyPlan})); status.Code(err) == codes.DeadlineExceeded {
		v.late.Add(1)
	}
}

// silentStreams opens streams that say nothing, and waits for each to be refused.
func (v *vandal) silentStreams(ctx context.Context) {
	var all sync.WaitGroup
	for range DefaultMaxStreams / 4 {
		if stream, err := v.opener.Sync(ctx); err == nil {
			all.Go(func() {
				if _, err := stream.Recv(); status.Code(err) == codes.ResourceExhausted {
					v.refused.Add(1)
				}
			})
		}
	}
	all.Wait()
}

// talk is a stream that has said hello.
type talk struct{ pb.DecisionService_SyncClient }

func (t talk) send(encoded []byte) bool { return t.SendMsg(encoded) == nil }

func beginTalk(ctx context.Context, client pb.DecisionServiceClient) (talk, bool) {
	stream, err := client.Sync(ctx, grpc.ForceCodec(verbatim{}))
	return talk{stream}, err == nil && talk{stream}.send(must(proto.Marshal(hello(nil))))
}

func (v *vandal) hugeSnapshot(ctx context.Context) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	stream, open := beginTalk(ctx, v.loader)
	for i := 0; open && stream.send(v.ballast[i%len(v.ballast)]); i++ {
		v.chunksSent.Add(1)
	}
}

// deltaFlood sends its cluster, and then changes without a pause, each with a ledger that asks for a round.
func (v *vandal) deltaFlood(ctx context.Context) {
	stream, open := beginTalk(ctx, v.flooder)
	if !open {
		return
	}
	var round atomic.Uint64
	go func() {
		for response, err := stream.Recv(); err == nil; response, err = stream.Recv() {
			round.Store(response.GetRound())
		}
	}()
	for _, encoded := range v.snapshot {
		stream.send(encoded)
	}
	stored := emptyLedger()
	for sequence := uint64(1); stream.send(slices.Concat(v.change, must(proto.Marshal(delta(sequence, nil))))); sequence++ {
		v.deltasSent.Add(1)
		stored.Revision++
		stream.send(must(proto.Marshal(committed(stored, round.Load()))))
	}
}
