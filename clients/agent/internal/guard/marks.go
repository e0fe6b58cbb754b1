package guard

import (
	"slices"

	"github.com/plimsoll-dev/plimsoll/internal/kube/keys"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// UnnamedMark is what the first release marks a node with. It does not say which install that was.
const UnnamedMark = "true"

// Owner is whose a node's hard and soft taints are, by its annotation [keys.Tainted].
type Owner int

// The owners. An unmarked node's taints may be another autoscaler's.
const (
	Unmarked Owner = iota
	ThisInstall
	OtherInstall
)

// Owner takes an unnamed mark for this install's wherever it could have set it.
func (l Limits) Owner(node *pb.Node) Owner {
	switch mark, marked := node.GetAnnotations()[keys.Tainted]; {
	case !marked:
		return Unmarked
	case mark == l.Install, mark == UnnamedMark && l.Touch(node) == nil:
		return ThisInstall
	default:
		return OtherInstall
	}
}

// OwnDrain reports whether the node has a ToBeDeleted taint that this install set.
func (l Limits) OwnDrain(node *pb.Node) bool {
	return toBeDeleted(node) && l.Owner(node) == ThisInstall
}

// ForeignDrain reports whether the node has a ToBeDeleted taint that the agent must leave alone.
func (l Limits) ForeignDrain(node *pb.Node) bool {
	if !toBeDeleted(node) {
		return false
	}
	owner := l.Owner(node)
	return owner == OtherInstall || owner == Unmarked && l.Touch(node) != nil
}

func toBeDeleted(node *pb.Node) bool {
	return slices.ContainsFunc(node.GetTaints(), func(t *providerv1.Taint) bool { return t.GetKey() == keys.ToBeDeletedTaint })
}
