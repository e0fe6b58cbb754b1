package rig

import (
	"context"
	"fmt"

	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// Component is one of Plimsoll's programs, built from this tree and running on loopback.
type Component struct {
	*Process
	// Address is where it serves gRPC. An agent serves none.
	Address string
	// Monitoring is where it serves /metrics, /healthz and /readyz.
	Monitoring string
}

// StartProvider runs the kwok provider on the text of a node-group file.
func (c *Cluster) StartProvider(ctx context.Context, groups []byte, flags ...string) (*Component, error) {
	file, err := c.WriteFile("groups.yaml", groups)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := c.KubeconfigFor(ctx, Namespace, providerAccount)
	if err != nil {
		return nil, err
	}
	p := &Component{Address: FreeAddress()}
	args := []string{"--groups=" + file, "--kubeconfig=" + kubeconfig, "--namespace=" + Namespace, "--listen=" + p.Address}
	return p, c.startComponent(ctx, p, "provider", "plimsoll-provider-kwok", append(args, flags...))
}

// StartServer runs a decision server.
func (c *Cluster) StartServer(ctx context.Context, provider *Component, flags ...string) (*Component, error) {
	s := &Component{Address: FreeAddress()}
	args := []string{"server", "--listen=" + s.Address, "--provider=kwok=" + provider.Address}
	return s, c.startComponent(ctx, s, "server", "plimsoll", append(args, flags...))
}

// StartAgent runs an agent, with no more rights than the chart gives it.
func (c *Cluster) StartAgent(ctx context.Context, name string, server *Component, flags ...string) (*Component, error) {
	kubeconfig, err := c.KubeconfigFor(ctx, Namespace, agentAccount)
	if err != nil {
		return nil, err
	}
	a := &Component{}
	args := []string{"agent", "--kubeconfig=" + kubeconfig, "--namespace=" + Namespace, "--server=" + server.Address}
	return a, c.startComponent(ctx, a, name, "plimsoll", append(args, flags...))
}

func (c *Cluster) startComponent(ctx context.Context, component *Component, name, command string, args []string) error {
	program, err := Build(ctx, command)
	if err != nil {
		return err
	}
	component.Monitoring = FreeAddress()
	if component.Process, err = c.Run(name, program, append(args, "--metrics-address="+component.Monitoring)...); err != nil {
		return err
	}
	return c.WaitForHealth(ctx, component)
}

// WaitForHealth returns when a component answers its liveness probe.
func (c *Cluster) WaitForHealth(ctx context.Context, component *Component) error {
	return c.Wait(ctx, func() error {
		_, err := Get(ctx, "http://"+component.Monitoring+"/healthz")
		return err
	})
}

// Groups lists a provider's groups.
func (p *Component) Groups(ctx context.Context) ([]*providerv1.Group, error) {
	conn, err := transport.Dial(p.Address, transport.Security{})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	var groups []*providerv1.Group
	for request := (&providerv1.ListGroupsRequest{}); ; {
		page, err := providerv1.NewProviderServiceClient(conn).ListGroups(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("listing the groups: %w", err)
		}
		for _, group := range page.GetGroups() {
			if group.GetError() != "" {
				return nil, fmt.Errorf("listing group %s: %s", group.GetName(), group.GetError())
			}
			groups = append(groups, group)
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return groups, nil
		}
	}
}
