package disruption

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/plimsoll-dev/plimsoll/decision/internal/clusterstate"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// A paced drain can run out of time for reasons that no snapshot shows, and each try costs an
// eviction. So its PDB paces no drain, of any node, for a pause that grows with each failure.
const (
	firstPause = time.Hour
	// maxStalls stops the pauses growing at about two years.
	maxStalls = 8
	// minMemory is the least time, after its pause, for which a stall counts toward the next.
	minMemory = 24 * time.Hour
)

func pauseOf(stall *pb.Stall) time.Duration {
	return firstPause << (2 * (min(max(stall.GetCount(), 1), maxStalls) - 1))
}

func timeAllowed(s *clusterstate.State) time.Duration {
	whole, _ := drainTime(s)
	return s.Settings.MaxPodEvictionTime + whole
}

// noteStalls takes up the ledger's stalls, and adds those of the drains that have just run out of time.
func (b *pdbs) noteStalls() {
	s := b.state
	for _, stall := range s.Stalls() {
		if stall.GetTime().AsTime().After(s.Now) {
			stall.Time = timestamppb.New(s.Now)
		}
		pause := pauseOf(stall)
		if s.Within(pause+max(pause, minMemory), stall.GetTime().AsTime()) && timeAllowed(s) <= stall.GetTimeAllowed().AsDuration() {
			b.stalls[stall.GetBudget()] = stall
		}
	}
	noted := map[*pb.Budget]bool{}
	for _, node := range s.TimedOut {
		for _, one := range b.shares(displaced(node)) {
			if name := nameOf(one.pdb); !noted[one.pdb] {
				noted[one.pdb] = true
				b.stalls[name] = &pb.Stall{
					Budget: name, Time: timestamppb.New(s.Now), Count: min(b.stalls[name].GetCount()+1, maxStalls),
					TimeAllowed: durationpb.New(timeAllowed(s)),
				}
			}
		}
	}
}

// stalled says until when the PDB paces no drain, or nothing.
func (b *pdbs) stalled(pdb *pb.Budget) string {
	stall := b.stalls[nameOf(pdb)]
	until := stall.GetTime().AsTime().Add(pauseOf(stall))
	if stall == nil || b.state.Reached(until) {
		return ""
	}
	return fmt.Sprintf("the last drain that waited for it ran out of time, so none is tried before %s", until.Format(time.RFC3339))
}

// Stalls are those for the next ledger. It asks for a round when the pause of any ends.
func (p *Planner) Stalls() (stalls []*pb.Stall) {
	for _, name := range slices.Sorted(maps.Keys(p.pdbs.stalls)) {
		stall := p.pdbs.stalls[name]
		stalls = append(stalls, stall)
		p.state.WakeAt(stall.GetTime().AsTime().Add(pauseOf(stall)))
	}
	return stalls
}
