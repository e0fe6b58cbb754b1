// Package aside bounds what one trimmed object can cost. Anyone who can create a pod writes
// Plimsoll's input, and the API server limits little but an object's size.
//
// An object that is past a limit gives way to a stand-in, which errs towards keeping nodes and
// buying none. The agent does that as it trims, and the server again for agents that do not.
package aside

import (
	"fmt"
	"slices"

	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// unreadRule is among a stand-in's unmodelled rules, so that every release finds it no node.
const unreadRule = "fields that are set aside"

// Screen returns the object or, if that is past a limit, its stand-in. It changes nothing.
func Screen[T deltas.Object](object T) T {
	if fault := faultOf(object); fault != "" {
		return standIn(object, fault).(T)
	}
	return object
}

// ScreenReplica is [Screen] for a pod whose spec, labels, annotations and local volumes have passed
// it already, in another replica.
func ScreenReplica(pod *pb.Pod) *pb.Pod {
	var t tally
	if t.podAlone(pod); t.fault == "" && len(pod.GetEphemeralClaims()) == 0 {
		return pod
	}
	return Screen(pod)
}

// ScreenAll puts the stand-ins into the delta.
func ScreenAll(delta *pb.Delta) {
	for _, kind := range deltas.Kinds {
		for place, object := range kind.In(delta) {
			kind.Replace(delta, place, Screen(object))
		}
	}
}

// Because returns the stand-in of an object in which trimming found a fault.
func Because[T deltas.Object](object T, fault string) T { return standIn(object, fault).(T) }

// Detail says why the object, or a part of it, is set aside. It is empty for one that is whole.
func Detail(object deltas.Object) string {
	if marked, ok := object.(interface{ GetSetAside() string }); ok {
		return marked.GetSetAside()
	}
	return ""
}

// Words follow an object's name in a reason, and end with its [Detail] if that is at hand. A reason
// must not blame a stand-in's own marks, which nobody will find on the object.
func Words(detail string) string {
	if detail == "" {
		return "is set aside, as it cannot be read whole"
	}
	return fmt.Sprintf("is set aside: %.600s", detail)
}

// Unread reports whether the spec is a stand-in's.
func Unread(spec *pb.PodSpec) bool {
	return slices.Contains(spec.GetConstraints().GetUnmodelled(), unreadRule)
}
