// Package statusrows picks the groups that a status lists when it has no room for all.
package statusrows

import (
	"cmp"
	"slices"

	"github.com/plimsoll-dev/plimsoll/internal/contract/ledger"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Empty reports whether the group has no machine, wants none, and has not failed to get one.
func Empty(g *pb.GroupStatus) bool {
	return g.GetTargetSize() == 0 && g.GetMinSize() == 0 && g.GetNodes().GetReady() == 0 && !busy(g) && g.GetBackoffUntil() == nil
}

func busy(g *pb.GroupStatus) bool {
	n := g.GetNodes()
	return g.GetPolicy() != nil || g.GetUnneededNodes() > 0 ||
		n.GetUnready()+n.GetStarting()+n.GetSuspended()+n.GetRemoving()+n.GetUnregistered()+n.GetLongUnregistered() > 0
}

// Fit returns the status with as many rows as fit the room, and the rest counted. It keeps first the
// groups that are named, then those in trouble, those with something going on, and those with nodes.
// The given status is not changed.
func Fit(status *pb.Status, named map[string]bool, room int, size func(*pb.GroupStatus) int) *pb.Status {
	rank := func(g *pb.GroupStatus) int {
		return slices.Index([]bool{
			named[g.GetName()], g.GetBackoffUntil() != nil || g.GetUnavailable() != "" && !Empty(g), busy(g), !Empty(g), true,
		}, true)
	}
	rows := slices.SortedStableFunc(slices.Values(status.GetGroups()), func(a, b *pb.GroupStatus) int { return rank(a) - rank(b) })
	for i, row := range rows {
		if room -= size(row); room < 0 {
			fitted := ledger.Shallow(status)
			fitted.Groups, fitted.OmittedGroups = rows[:i], status.GetOmittedGroups()+int32(len(rows)-i)
			slices.SortFunc(fitted.Groups, func(a, b *pb.GroupStatus) int { return cmp.Compare(a.GetName(), b.GetName()) })
			return fitted
		}
	}
	return status
}

// Count returns how many groups the cluster has, listed or not.
func Count(status *pb.Status) int {
	return len(status.GetGroups()) + int(status.GetUnusedGroups()) + int(status.GetOmittedGroups())
}
