package clusterstate

import (
	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// What the ledger cannot forget is bounded by starting no more of it. Growths stop first, so that
// nodes can always go, and both leave room under shedAbove for the purchases that come with them.
const growthShare, removalShare ledger.Share = 0.4, 0.55

const (
	// callBytes is more than a call, its slots, its timers and a backoff take in a record.
	callBytes = 300
	// removalBytes is more than a removal takes beside its names, with all that the agent notes in it.
	removalBytes = 160
	// cleanupBytes bounds the calls that give back failed machines and slots, in all groups together.
	cleanupBytes = 64 << 10
)

// machineSize is what a machine takes once it has an instance. Most of it is a hash.
var machineSize = ledger.Size{Encoded: 48, Stored: 16}

// Room counts what a step of a round starts against what the ledger can still hold. What does not
// fit waits for a later round. It takes new bytes not to compress, so that round may find more room.
type Room struct {
	s     *State
	share ledger.Share
	// left is nil until it is needed.
	left *ledger.Size
	// counted are the groups whose records left allows for.
	counted map[string]bool
	// growing says of each group that has been asked about whether its last machine fitted.
	growing map[*Group]bool
}

// RoomToGrow returns the room for growths, as the ledger stands when it is first asked.
func (s *State) RoomToGrow() *Room {
	return &Room{s: s, share: growthShare, growing: map[*Group]bool{}}
}

// RoomToRemove is the same for removals.
func (s *State) RoomToRemove() *Room { return &Room{s: s, share: removalShare} }

// TakeMachine reports whether one more machine of the group fits, and if so counts it.
func (r *Room) TakeMachine(g *Group) bool {
	if !r.bounded() {
		return true
	}
	fitted, asked := r.growing[g]
	if asked && !fitted {
		return false
	}
	size := machineSize
	if !asked {
		size = plus(size, r.growthBytes(g))
	}
	r.growing[g] = r.fits(size)
	if r.growing[g] {
		r.take(size, 1)
	}
	return r.growing[g]
}

// FitsRemoval reports whether the node's removal does.
func (r *Room) FitsRemoval(node *Node) bool { return !r.bounded() || r.fits(r.removalSize(node)) }

// CountRemoval counts the node's removal or, with -1, takes that back.
func (r *Room) CountRemoval(node *Node, sign int) {
	if r.bounded() {
		r.take(r.removalSize(node), sign)
	}
}

// bounded reports whether the ledger will be stored, and if so sees that it has been measured.
func (r *Room) bounded() bool {
	if r.s.Live && r.left == nil {
		r.measure()
	}
	return r.s.Live
}

// removalSize counts the instance twice, for the call that will delete it.
func (r *Room) removalSize(node *Node) ledger.Size {
	bytes := removalBytes + len(node.Name) + len(node.Node.GetUid()) + 2*(len(node.Node.GetProviderId())+len(node.Instance.GetName()))
	if g := r.s.Owner(node); g != nil {
		bytes += 2 * len(g.Name)
	}
	return plus(ledger.Size{}, bytes)
}

// growthBytes is what a growth keeps in the ledger: the group's whole record with its templates, and
// its name among the purchases.
func (r *Room) growthBytes(g *Group) int {
	templates := templateBytes(g.record)
	bytes := min(templates+proto.Size(g.Template), hugeTemplates) + len(g.Name) + callBytes
	if !r.counted[g.Name] {
		bytes += proto.Size(g.record) - templates
	}
	return bytes
}

func plus(size ledger.Size, bytes int) ledger.Size {
	return ledger.Size{Encoded: size.Encoded + bytes, Stored: size.Stored + bytes}
}

func (r *Room) fits(size ledger.Size) bool {
	if size.Encoded <= r.left.Encoded && size.Stored <= r.left.Stored {
		return true
	}
	r.s.Warn("the ledger cannot hold all the growths and removals at once, so some wait for a later round")
	return false
}

func (r *Room) take(size ledger.Size, times int) {
	r.left.Encoded, r.left.Stored = r.left.Encoded-times*size.Encoded, r.left.Stored-times*size.Stored
}

// measure leaves out what could be forgotten, and adds what the work in flight will come to.
func (r *Room) measure() {
	// Below this, compressing would find too little to be worth its time.
	const small = 32 << 10
	core := r.s.after(through(moreClocks))
	used := plus(ledger.Size{}, proto.Size(core))
	if used.Encoded > small {
		used = ledger.Measure(core)
	}
	r.left, r.counted = new(r.share.Bytes()), map[string]bool{}
	r.take(used, 1)
	for _, record := range core.GetGroups() {
		r.counted[record.GetName()] = true
	}
	for _, g := range r.s.Groups {
		_, awaited := g.boughtMachines()
		r.take(machineSize, awaited+g.buying)
		if g.buying > 0 {
			r.take(plus(ledger.Size{}, r.growthBytes(g)), 1)
		}
	}
	for _, removal := range core.GetRemovals() {
		if phase := removal.GetPhase(); phase == pb.RemovalPhase_REMOVAL_PHASE_DRAINING || phase == pb.RemovalPhase_REMOVAL_PHASE_DRAINED {
			toCome := removalBytes + len(removal.GetInstance()) + len(removal.GetProviderId())
			r.take(ledger.Size{Encoded: toCome, Stored: toCome / 4}, 1)
		}
	}
}

// cleanupRoom returns how many more bytes the calls that clean up after failed growths may take.
func (s *State) cleanupRoom() int {
	room := cleanupBytes
	for _, g := range s.Groups {
		if call := g.record.GetCall(); call.GetKind() != pb.CallKind_CALL_KIND_GROW && g.leaving == 0 {
			room -= cleanupSize(g, call)
		}
	}
	return room
}

func cleanupSize(g *Group, call *pb.Call) int {
	if call == nil {
		return 0
	}
	return len(g.Name) + proto.Size(call)
}
