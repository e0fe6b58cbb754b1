//go:build e2e

package agent_test

import (
	"flag"
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/plimsoll-dev/plimsoll/test/rig"
)

const kubeconfig = `{apiVersion: v1, kind: Config, current-context: large,
contexts: [{name: large, context: {cluster: large}}], clusters: [{name: large, cluster: {server: "%s"}}]}`

var nodes = flag.Int("nodes", 5000, "the size of the benchmark's cluster, which has 30 pods a node")

// BenchmarkLargeCluster runs the real server, a leading agent and a warm standby on 5,000 nodes and
// 150,000 pods. Each iteration kills the server, so that the leader has to send everything again.
// Then the leader is killed.
//
//	go test -tags e2e -run '^$' -bench LargeCluster -benchtime 3x ./test/e2e/agent
func BenchmarkLargeCluster(b *testing.B) {
	b.Run("paged", func(b *testing.B) { measure(b, false) })
	b.Run("streamed", func(b *testing.B) { measure(b, true) })
}

func measure(b *testing.B, streams bool) {
	s := newStand(b, streams)
	// No provider answers, which holds back only its groups.
	server, err := s.processes.Run("server", s.program, "server", "--listen="+s.address, "--metrics-address=", "--provider=unix:"+s.processes.Dir+"/none")
	s.check(err)
	leader := s.startAgent("leader")
	s.awaitRounds(leader, 1)
	coldStart := s.cluster.written.sinceElection()

	standby := s.startAgent("standby")
	warm := s.await(standby, map[string]float64{"plimsoll_agent_warm_standby": 1})
	warmed, listRequests, listBytes := time.Now(), standby.api.requests.Load(), standby.api.bytes.Load()

	var sending float64
	for b.Loop() {
		server.Kill()
		s.awaitRounds(leader, 0)
		s.check(server.Start())
		sending = max(sending, s.awaitRounds(leader, 1).Sum("plimsoll_agent_snapshot_seconds"))
	}
	b.ReportMetric(float64(standby.api.requests.Load()-listRequests)/time.Since(warmed).Seconds(), "standby-requests/s")
	b.ReportMetric(float64(standby.api.openWatches.Load()), "standby-watches")
	b.ReportMetric(float64(listRequests), "standby-list-requests")
	b.ReportMetric(float64(listBytes)/1e6, "MB-standby-list")
	b.ReportMetric(warm.Sum("process_cpu_seconds_total"), "CPU-s-standby-list")
	s.reportPeak(standby.Process, "MB-standby-peak")
	s.reportPeak(leader.Process, "MB-agent-peak")

	before := standby.api.bytes.Load()
	leader.Kill()
	s.awaitRounds(standby, 1)
	b.ReportMetric(s.cluster.written.sinceElection().Seconds(), "s-warm-takeover")
	b.ReportMetric(float64(standby.api.bytes.Load()-before)/1e6, "MB-takeover-read")
	s.reportPeak(standby.Process, "MB-successor-peak")
	s.reportPeak(server, "MB-server-peak")
	b.ReportMetric(coldStart.Seconds(), "s-cold-takeover")
	b.ReportMetric(sending, "s-slowest-resend")
	b.ReportMetric(float64(s.cluster.pod.Size()), "B/whole-pod")
}

// stand is what one measurement runs on.
type stand struct {
	*testing.B
	cluster   *largeCluster
	processes *rig.Processes
	program   string
	// address is the server's.
	address string
}

func newStand(b *testing.B, streams bool) *stand {
	s := &stand{B: b, processes: rig.NewProcesses(b), address: rig.FreeAddress()}
	var err error
	s.cluster, err = newLargeCluster(*nodes, streams)
	s.check(err)
	s.program, err = rig.Build(b.Context(), "plimsoll")
	s.check(err)
	return s
}

func (s *stand) check(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

type runningAgent struct {
	*rig.Process
	monitoring string
	api        *meter
}

func (s *stand) startAgent(name string) *runningAgent {
	a := &runningAgent{monitoring: rig.FreeAddress(), api: &meter{next: s.cluster}}
	api := httptest.NewServer(a.api)
	s.Cleanup(api.Close)
	config, err := s.processes.WriteFile(name+".kubeconfig", fmt.Appendf(nil, kubeconfig, api.URL))
	s.check(err)
	a.Process, err = s.processes.Run(name, s.program, "agent", "--kubeconfig="+config, "--server="+s.address, "--metrics-address="+a.monitoring)
	s.check(err)
	s.Cleanup(a.Kill) // Its watches would keep the API server from closing.
	return a
}

func (s *stand) awaitRounds(a *runningAgent, connected float64) rig.Metrics {
	return s.await(a, map[string]float64{"plimsoll_agent_connected": connected, "cluster_autoscaler_nodes_count": float64(*nodes)})
}

func (s *stand) await(a *runningAgent, want map[string]float64) (metrics rig.Metrics) {
	s.check(s.processes.Wait(s.Context(), func() (err error) {
		if metrics, err = rig.Scrape(s.Context(), a.monitoring); err != nil {
			return err
		}
		for name, value := range want {
			if got := metrics.Sum(name); got != value {
				return fmt.Errorf("the %s has %s at %v, want %v", a.Name, name, got, value)
			}
		}
		return nil
	}))
	return metrics
}

func (s *stand) reportPeak(p *rig.Process, unit string) {
	peak, err := p.PeakMemory()
	s.check(err)
	s.ReportMetric(float64(peak)/1e6, unit)
}
