// Package kubeclient finds a Kubernetes cluster, and connects a plugin to it.
package kubeclient

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// FlagHelp describes a --kubeconfig flag.
const FlagHelp = "kubeconfig of the cluster; by default $KUBECONFIG, ~/.kube/config or the pod's account"

// ErrNoCluster means that there is neither a kubeconfig nor a pod's service account.
var ErrNoCluster = errors.New("no cluster: give --kubeconfig, or run in a pod")

// Load finds the cluster as kubectl does. Either argument may be empty.
func Load(kubeconfig, context string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // They would write to the user's home.
	overrides := &clientcmd.ConfigOverrides{CurrentContext: context}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoCluster
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return config, nil
}

// Connect returns a client with no rate limit of its own: the caller bounds its calls.
func Connect(kubeconfig string) (kubernetes.Interface, error) { return ConnectTo(kubeconfig, "") }

// ConnectTo is [Connect] for one of the kubeconfig's contexts.
func ConnectTo(kubeconfig, context string) (kubernetes.Interface, error) {
	config, err := Load(kubeconfig, context)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.Timeout = time.Minute
	config.ContentType = runtime.ContentTypeProtobuf
	return kubernetes.NewForConfig(config)
}
