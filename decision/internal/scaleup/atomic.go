package scaleup

import (
	"fmt"
	"slices"

	"github.com/plimsoll-dev/plimsoll/decision/internal/demand"
	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
)

// Each revision costs a packing, so later ones withdraw more requests at a time.
const (
	// gentleRevisions withdraw one kind of atomic request each, in case the others then fit.
	gentleRevisions = 8
	// After firmRevisions those with no pod placed go too, and no more headroom is reassigned.
	firmRevisions = 16
)

// Solve calls pack, which must pack the list's requests afresh, until no atomic request has only
// some of its places and no queue's headroom is spent on pods that get none. It returns the last packing.
//
// It ends because each revision makes a request final, and no gate admits that one again.
func Solve(list *demand.List, pack func() *Packer) *Packer {
	list.Admit()
	for revision := 1; ; revision++ {
		p := pack()
		if !slices.ContainsFunc(list.Requests, func(r *demand.Request) bool { return r.Atomic || r.Queued }) {
			return p
		}
		unplaceable := p.unplaceable()
		if p.withdrawAtomic(unplaceable, revision) {
			list.Admit()
			continue
		}
		if len(unplaceable) == 0 || revision > firmRevisions || !list.ReassignHeadroom(unplaceable, p.explainer()) {
			return p
		}
	}
}

// withdrawAtomic holds back, from the last, the atomic requests that got only some of their places.
// One that got none may stay, as nothing was bought for it.
func (p *Packer) withdrawAtomic(unplaceable map[*index.Pod]bool, revision int) (withdrawn bool) {
	for at, r := range slices.Backward(p.requests) {
		if !r.Atomic || r.Held.Given() {
			continue
		}
		left := slices.DeleteFunc(slices.Clone(r.Pods), func(pod *index.Pod) bool { return !unplaceable[pod] })
		if len(left) == 0 || len(left) == len(r.Pods) && revision <= firmRevisions {
			continue
		}
		why := p.explainer()(slices.MinFunc(left, index.OldestFirst))
		// The like requests behind it would only take its places and be withdrawn in turn.
		for _, other := range p.requests[at:] {
			if other != r && (other.Final || !alike(r, other) || !other.Held.Given() && !unplaceable[other.Oldest()]) {
				continue
			}
			other.Final = true
			if !other.Held.Given() {
				other.Held = why
				other.Held.Detail = fmt.Sprintf("%s is bought whole, and %d of its %d pending members would get no node: %s",
					other.Name, len(left), len(r.Pods), why.Detail)
			}
		}
		withdrawn = true
		if revision <= gentleRevisions {
			break
		}
	}
	return withdrawn
}

// alike reports whether another atomic request needs the same of nodes.
func alike(r, other *demand.Request) bool {
	return other.Atomic && slices.EqualFunc(r.Pods, other.Pods, func(a, b *index.Pod) bool {
		return a.Replicas.Scheduling == b.Replicas.Scheduling && len(a.PVCs)+len(b.PVCs) == 0
	})
}
