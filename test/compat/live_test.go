package compat

import (
	"errors"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	"github.com/plimsoll-dev/plimsoll/internal/testing/testcert"
	"github.com/plimsoll-dev/plimsoll/test/rig"
)

func TestRunningProgramsShowWhatTheyDid(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		s := runScene(t, r, today(), today(), direct)
		released := r.facts(t, "running.txt")
		maps.Copy(released, r.facts(t, "effects.txt"))
		s.waitUntil(func() error {
			shown := s.shown()
			maps.Copy(shown, s.world.effects())
			return asError(released.brokenBy(shown))
		})
	})
}

func TestReleasedProgramsWorkWithTodays(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		if r.inHistory(t.Context()) != nil {
			t.Skipf("git does not have %s, so only its recorded conversation is tried; git fetch --unshallow brings it", r)
		}
		released := r.checkOut(t)
		try := func(t *testing.T, agentAndPlugin, server *tree) {
			s := runScene(t, r, agentAndPlugin, server, direct)
			report(t, r.facts(t, "effects.txt").brokenBy(s.world.effects()))
			if n := s.scrape("agent").Sum("plimsoll_agent_proposals_total", "result=rejected"); n > 0 {
				t.Errorf("the agent rejected %v proposals", n)
			}
			if n := s.scrape("server").Sum("plimsoll_server_streams_ended_total", "code=InvalidArgument"); n > 0 {
				t.Errorf("the server ended %v streams as malformed", n)
			}
		}
		t.Run("its agent and plugin", func(t *testing.T) { try(t, released, today()) })
		t.Run("its server", func(t *testing.T) { try(t, today(), released) })
	})
}

// scene is an agent, a server and the kwok plugin at work on the release's cluster.yaml.
type scene struct {
	*programs
	world *world
}

func direct(address string) string { return address }

// runScene returns once a node has been added and another drained and deleted. via gives the address by which a
// client reaches a server.
func runScene(t *testing.T, r release, agentAndPlugin, server *tree, via func(string) string) scene {
	t.Helper()
	// Building takes long, and the cluster should not age meanwhile.
	agentAndPlugin.program(t, "plimsoll")
	server.program(t, "plimsoll")

	w := newWorld(t, r)
	p := newPrograms(t, w.Cluster)
	pluginAddress, serverAddress := rig.FreeAddress(), rig.FreeAddress()
	p.start("plugin", agentAndPlugin, "plimsoll-provider-kwok",
		p.kubeconfig("plugin"), "--groups="+r.path("inputs/groups.yaml"), "--listen="+pluginAddress)

	files := testcert.NewAuthority(t).Issue("server", time.Hour)
	variables := map[string]string{
		"PROVIDER": via(pluginAddress), "NOWHERE": p.nowhere(),
		"CERT": files.CertFile, "KEY": files.KeyFile, "CA": files.CAFile,
	}
	clusters := os.Expand(string(r.read("inputs/clusters.yaml")), func(name string) string { return variables[name] })
	p.start("server", server, "plimsoll", "server", "--listen="+serverAddress,
		"--config="+r.path("inputs/hurried.yaml"), "--clusters="+must(p.WriteFile("clusters.yaml", []byte(clusters))))
	p.start("agent", agentAndPlugin, "plimsoll", "agent", p.kubeconfig(agentActor), "--server="+via(serverAddress))

	p.waitFor(func(s *simcluster.Store) error {
		if simcluster.Get[*corev1.Pod](s, "default", "train").Spec.NodeName == "" {
			return errors.New("the pod train has no node")
		}
		if simcluster.Get[*corev1.Node](s, "", "general-2") != nil {
			return errors.New("the node general-2 is still there")
		}
		return nil
	})
	return scene{p, w}
}

// shown is what an operator can see: metrics, events and the status.
func (s scene) shown() facts {
	f := s.world.reports()
	for program := range s.monitoring {
		maps.Copy(f, seriesOf(program, s.scrape(program)))
	}
	return f
}

func asError(broken []string) error {
	if len(broken) == 0 {
		return nil
	}
	return errors.New(strings.Join(broken, "\n"))
}
