// Package kubeclient connects a plugin to a Kubernetes cluster.
package kubeclient

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// FlagHelp describes a --kubeconfig flag.
const FlagHelp = "kubeconfig of the cluster; by default $KUBECONFIG, ~/.kube/config or the pod's account"

// Connect returns a client with no rate limit of its own: the caller bounds its calls.
func Connect(kubeconfig string) (kubernetes.Interface, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("find the cluster: %w", err)
	}
	config.QPS = -1
	config.Timeout = time.Minute
	config.ContentType = runtime.ContentTypeProtobuf
	return kubernetes.NewForConfig(config)
}
