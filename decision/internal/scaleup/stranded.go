package scaleup

import "github.com/plimsoll-dev/plimsoll/decision/internal/index"

// Unplaceable returns the pods that have no place and wait for no node that was bought for them.
func (p *Packer) Unplaceable() []*index.Pod {
	var pods []*index.Pod
	for _, k := range p.podGroups {
		pods = append(pods, k.pods[k.next:k.wanted]...)
	}
	return pods
}

// Why gives the reason for which a stranded pod gets no node.
func (p *Packer) Why(pod *index.Pod) (reason, detail string) { return summarise(p.Verdicts(pod)) }
