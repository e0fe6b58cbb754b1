// Package selector matches label selectors, one at a time or many at once.
package selector

import (
	"slices"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Matches reports whether the labels satisfy the selector. A nil selector matches nothing.
func Matches(selector *pb.LabelSelector, labels map[string]string) bool {
	if selector == nil {
		return false
	}
	for _, requirement := range selector.GetRequirements() {
		value, present := labels[requirement.GetKey()]
		var met bool
		switch requirement.GetOperator() {
		case "In":
			met = present && slices.Contains(requirement.GetValues(), value)
		case "NotIn":
			met = !present || !slices.Contains(requirement.GetValues(), value)
		case "Exists":
			met = present
		case "DoesNotExist":
			met = !present
		}
		if !met {
			return false
		}
	}
	return true
}
