package rig

import (
	"context"
	"path/filepath"
)

// Namespace is where the chart is installed.
const Namespace = "plimsoll"

const (
	release         = "plimsoll"
	agentAccount    = "plimsoll-agent"
	providerAccount = "plimsoll-provider"
)

// The chart's pods must pass the restricted profile.
const namespaceManifest = `apiVersion: v1
kind: Namespace
metadata:
  name: ` + Namespace + `
  labels: {pod-security.kubernetes.io/enforce: restricted}
`

// Helm runs a subcommand, such as install or template, on the chart with the kwok provider.
// It makes the namespace first.
func (c *Cluster) Helm(ctx context.Context, subcommand string, flags ...string) ([]byte, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	helm, err := Program(ctx, "helm")
	if err != nil {
		return nil, err
	}
	if err := c.Apply(ctx, []byte(namespaceManifest)); err != nil {
		return nil, err
	}
	return Output(ctx, helm, append([]string{subcommand, release, filepath.Join(root, "deploy", "chart"),
		"--kubeconfig=" + c.Kubeconfig, "--namespace=" + Namespace, "--set=provider.name=kwok"}, flags...)...)
}

// InstallAccounts installs the chart's service accounts, rights and admission policy, which the agent and the
// provider then run with. It leaves out the chart's pods, which would ask for nodes of their own.
func (c *Cluster) InstallAccounts(ctx context.Context, helmFlags ...string) error {
	rendered, err := c.Helm(ctx, "template", helmFlags...)
	if err != nil {
		return err
	}
	return c.Apply(ctx, rendered, "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
}
