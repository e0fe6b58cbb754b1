package world

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// amounts are resources in thousandths.
type amounts map[corev1.ResourceName]int64

func (a amounts) add(b amounts, times int64) {
	for name, amount := range b {
		a[name] += times * amount
	}
}

// rules are what a pod asks of its node. They are read from the pod itself and not from its trimmed
// form, so that a fault in trimming or in the decision's fit shows as a pod that stays pending.
type rules struct {
	requests               amounts
	nodeAffinity           nodeaffinity.RequiredNodeAffinity
	ports                  []corev1.ContainerPort
	affinity, antiAffinity []term
	spreads                []spread
}

// term selects the pods that count in each domain of a topology.
type term struct {
	topologyKey       string
	pods              labels.Selector
	namespaces        []string
	namespaceSelector labels.Selector
}

type spread struct {
	term
	maxSkew, minDomains           int
	ignoresAffinity, honorsTaints bool
}

func rulesOf(namespace string, spec *corev1.PodSpec) (rules, error) {
	asPod := &corev1.Pod{Spec: *spec}
	r := rules{requests: amounts{corev1.ResourcePods: 1000}, nodeAffinity: nodeaffinity.GetRequiredNodeAffinity(asPod)}
	for name, amount := range resourcehelper.PodRequests(asPod, resourcehelper.PodResourcesOptions{}) {
		r.requests[name] = amount.MilliValue()
	}
	for i := range spec.Containers {
		for _, port := range spec.Containers[i].Ports {
			if port.HostPort != 0 {
				r.ports = append(r.ports, port)
			}
		}
	}
	var errs []error
	read := func(from corev1.PodAffinityTerm) term {
		t := term{topologyKey: from.TopologyKey, namespaces: from.Namespaces}
		if len(from.Namespaces) == 0 && from.NamespaceSelector == nil {
			t.namespaces = []string{namespace}
		}
		var podsErr, namespacesErr error
		t.pods, podsErr = metav1.LabelSelectorAsSelector(from.LabelSelector)
		t.namespaceSelector, namespacesErr = metav1.LabelSelectorAsSelector(from.NamespaceSelector)
		errs = append(errs, podsErr, namespacesErr)
		return t
	}
	affinity := cmp.Or(spec.Affinity, &corev1.Affinity{})
	for _, t := range cmp.Or(affinity.PodAffinity, &corev1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution {
		r.affinity = append(r.affinity, read(t))
	}
	for _, t := range cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution {
		r.antiAffinity = append(r.antiAffinity, read(t))
	}
	for _, c := range spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == corev1.DoNotSchedule {
			r.spreads = append(r.spreads, spread{
				term:    read(corev1.PodAffinityTerm{TopologyKey: c.TopologyKey, LabelSelector: c.LabelSelector}),
				maxSkew: int(c.MaxSkew), minDomains: orOne(c.MinDomains),
				ignoresAffinity: c.NodeAffinityPolicy != nil && *c.NodeAffinityPolicy == corev1.NodeInclusionPolicyIgnore,
				honorsTaints:    c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor,
			})
		}
	}
	return r, errors.Join(errs...)
}

func (r *rules) selects(n *node) bool {
	match, _ := r.nodeAffinity.Match(n.Node) // A term that is not valid matches nothing.
	return match
}

// repels reports whether the node has a taint of one of the effects that is not tolerated.
func repels(n *node, tolerations []corev1.Toleration, effects ...corev1.TaintEffect) bool {
	return slices.ContainsFunc(n.Spec.Taints, func(taint corev1.Taint) bool {
		return slices.Contains(effects, taint.Effect) && findToleration(tolerations, &taint) == nil
	})
}

func (p *pod) barredFrom(n *node) bool {
	return repels(n, p.Spec.Tolerations, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)
}

func (n *node) allocatable(name corev1.ResourceName) int64 {
	amount := n.Status.Allocatable[name]
	return amount.MilliValue()
}

func (n *node) holds(requests amounts) bool {
	for name, amount := range requests {
		if amount > 0 && n.used[name]+amount > n.allocatable(name) {
			return false
		}
	}
	return true
}

func (n *node) portTaken(port corev1.ContainerPort) bool {
	anyAddress := func(p corev1.ContainerPort) bool { return p.HostIP == "" || p.HostIP == "0.0.0.0" }
	clashes := func(other corev1.ContainerPort) bool {
		return other.HostPort == port.HostPort &&
			cmp.Or(other.Protocol, corev1.ProtocolTCP) == cmp.Or(port.Protocol, corev1.ProtocolTCP) &&
			(other.HostIP == port.HostIP || anyAddress(other) || anyAddress(port))
	}
	return slices.ContainsFunc(n.pods, func(p *pod) bool { return slices.ContainsFunc(p.ports, clashes) })
}
