package clusterstate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// cursorRest is how long a cursor stays at the start once it has been all the way round. Without it
// a cluster that is too much for one round would have its ledger written in every round.
const cursorRest = 5 * time.Minute

// Cursor returns the name at which a search goes on, or nothing for the start.
func (s *State) Cursor(search string) string {
	for _, cursor := range s.ledger.GetCursors() {
		if cursor.GetSearch() == search {
			return cursor.GetNext()
		}
	}
	return ""
}

// MoveCursors takes, for each search that ran, the first name that it did not reach, or nothing if it
// reached all. A search goes in order of name from its cursor, and wraps round.
func (r *Recorder) MoveCursors(unreached map[string]string) {
	s, cursors := r.s, map[string]*pb.Cursor{}
	for _, cursor := range s.ledger.GetCursors() {
		cursors[cursor.GetSearch()] = cursor
	}
	for search, next := range unreached {
		switch last := cursors[search]; {
		case s.within(cursorRest, last.GetFinished()):
		case next > last.GetNext():
			cursors[search] = &pb.Cursor{Search: search, Next: next}
			s.WakeAt(s.Now.Add(s.Settings.ScanInterval))
		case last.GetNext() != "":
			cursors[search] = &pb.Cursor{Search: search, Finished: s.stamp()}
		default:
			delete(cursors, search)
		}
		s.WakeAt(timeOf(cursors[search].GetFinished()).Add(cursorRest))
	}
	s.ledger.Cursors = slices.SortedFunc(maps.Values(cursors), func(a, b *pb.Cursor) int { return cmp.Compare(a.GetSearch(), b.GetSearch()) })
}
