// Package heldback sums up the groups that are held back by cause. One outage can hold back
// thousands, which must not take a line each.
package heldback

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

const maxCauses, maxNamed, maxCauseBytes, maxNameBytes = 8, 3, 1000, 256

// Tally has the names of the groups under each cause.
type Tally map[string][]string

// Add counts a group, unless it has no cause.
func (t Tally) Add(group, cause string) {
	if cause != "" {
		t[cause] = append(t[cause], group)
	}
}

// Summary has the commonest causes first. A provider may word each group's differently, so one last
// entry stands for those past the first few.
func (t Tally) Summary() (summary []*pb.HeldBack) {
	causes := slices.SortedFunc(maps.Keys(t), func(a, b string) int {
		return cmp.Or(len(t[b])-len(t[a]), cmp.Compare(a, b))
	})
	var rest []string
	for i, cause := range causes {
		if i < maxCauses || len(causes) == maxCauses+1 {
			summary = append(summary, entry(cause, t[cause]))
		} else {
			rest = append(rest, t[cause]...)
		}
	}
	if len(rest) > 0 {
		summary = append(summary, entry(fmt.Sprintf("%d other causes", len(causes)-maxCauses), rest))
	}
	return summary
}

func entry(cause string, groups []string) *pb.HeldBack {
	held := &pb.HeldBack{Cause: clip(cause, maxCauseBytes), Count: int32(len(groups))}
	for _, name := range slices.Sorted(slices.Values(groups))[:min(len(groups), maxNamed)] {
		held.Groups = append(held.Groups, clip(name, maxNameBytes))
	}
	return held
}

func clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}

// Names lists an entry's first groups, and counts the others.
func Names(held *pb.HeldBack) string {
	names := strings.Join(held.GetGroups(), ", ")
	if more := int(held.GetCount()) - len(held.GetGroups()); more > 0 {
		return fmt.Sprintf("%s and %d more", names, more)
	}
	return names
}

// Warning puts an entry in words.
func Warning(held *pb.HeldBack) string {
	if held.GetCount() == 1 {
		return "group " + Names(held) + " is held back: " + held.GetCause()
	}
	return "groups " + Names(held) + " are held back: " + held.GetCause()
}
