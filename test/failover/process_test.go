package failover

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	"github.com/plimsoll-dev/plimsoll/providers/kit"
	"github.com/plimsoll-dev/plimsoll/server"
)

const longestRestart = 15 * time.Second

// slot is a place where a process runs, and is started again when it ends.
type slot struct {
	current atomic.Pointer[process]
}

// process is one life of an agent, a server or the plugin. Once it is killed nothing that it does
// gets out, so it cannot tidy up.
type process struct {
	world *world
	name  string
	ctx   context.Context
	kill  context.CancelFunc
	// killer is the fault that kills its kind.
	killer fault
	// service is its gRPC service, if it has one.
	service any

	mu    sync.Mutex
	thaws time.Time
}

// step is called before and after all that a process does to the outside. It may kill the process
// or freeze it there, and reports whether it lives on.
func (p *process) step(what string) bool {
	if p.ctx.Err() == nil && p.world.strikes(p.killer, what) {
		p.kill()
	}
	p.mu.Lock()
	if !time.Now().Before(p.thaws) && p.ctx.Err() == nil && p.world.strikes(freeze, what) {
		p.thaws = time.Now().Add(p.world.delay())
	}
	p.mu.Unlock()
	return p.alive()
}

// alive waits out a freeze, and reports whether the process lives.
func (p *process) alive() bool {
	p.mu.Lock()
	thaws := p.thaws
	p.mu.Unlock()
	return sleep(p.ctx, time.Until(thaws))
}

func (w *world) startProcesses() {
	w.plugin = w.supervise("plugin", killPlugin, w.runPlugin)
	for _, letter := range "ab" {
		w.servers = append(w.servers, w.supervise("server-"+string(letter), killServer, w.runServer))
	}
	for _, letter := range "ab" {
		w.agents = append(w.agents, w.supervise("agent-"+string(letter), killAgent, w.runAgent))
	}
}

// supervise keeps a process running. run calls ready once the process can be reached.
func (w *world) supervise(name string, killer fault, run func(p *process, ready func())) *slot {
	s := &slot{}
	w.running.Go(func() {
		for life, pause := 1, time.Duration(0); sleep(w.ctx, pause); life, pause = life+1, w.between(time.Second, longestRestart) {
			if !sleep(w.ctx, w.absence()) {
				return
			}
			p := &process{world: w, name: fmt.Sprint(name, life), killer: killer}
			p.ctx, p.kill = context.WithCancel(w.ctx)
			run(p, func() { s.current.Store(p) })
			p.kill()
			if w.sabotage == noRestarts {
				return
			}
		}
	})
	return s
}

// stopAgents ends the agents, and returns when the time has passed and they may start again.
func (w *world) stopAgents(length time.Duration) {
	w.mu.Lock()
	w.away = time.Now().Add(length)
	w.mu.Unlock()
	for _, agent := range w.agents {
		if p := agent.reach(); p != nil {
			p.kill()
		}
	}
	time.Sleep(length)
}

func (w *world) absence() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Until(w.away)
}

// reach returns the slot's process, or nil while it is down.
func (s *slot) reach() *process {
	if p := s.current.Load(); p != nil && p.ctx.Err() == nil {
		return p
	}
	return nil
}

func (w *world) runPlugin(p *process, ready func()) {
	p.service = kit.NewService(backend{p})
	ready()
	<-p.ctx.Done()
}

func (w *world) runServer(p *process, ready func()) {
	settings := w.settings
	w.sabotage.configure(&settings)
	service := must(server.New(server.Config{Clusters: []server.Cluster{{
		Name: "cluster", Settings: settings, Providers: []server.Provider{{Name: "cloud", Conn: pluginConn{from: p}}},
	}}}))
	defer service.Close()
	p.service = service
	ready()
	<-p.ctx.Done()
}

func (w *world) runAgent(p *process, ready func()) {
	ready()
	client := must(w.cluster.Client(p.name, func(api http.RoundTripper) http.RoundTripper { return newAPILink(p, api) }))
	removals := w.settings.MaxScaleDownParallelism
	if w.sabotage == tightAgent {
		removals = 1
	}
	err := agent.Run(p.ctx, agent.Config{
		Client: client, Conn: serverConn{from: p}, Identity: p.name, LeaseDuration: leaseDuration,
		MaxConcurrentRemovals: removals, NoWarmStandby: !w.variety.warm,
		// Nothing reads the status, and writing it would take a fifth of the time.
		NoStatus: true,
	})
	if err != nil {
		w.note("%s exits: %v", p.name, err)
	}
}

// privateAPI returns a cluster that only one process can see, and the way into it.
func privateAPI() (cluster *simcluster.Cluster, api http.RoundTripper) {
	cluster = simcluster.New(simcluster.Options{})
	must(cluster.Client("", func(inner http.RoundTripper) http.RoundTripper {
		api = inner
		return inner
	}))
	return cluster, api
}
