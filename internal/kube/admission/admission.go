// Package admission gives a pod that does not exist yet what the API server will give it: the rules
// of its RuntimeClass, PriorityClass and default storage class.
package admission

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// Classes are a cluster's, by name.
type Classes struct {
	Runtime  map[string]*pb.RuntimeClass
	Priority map[string]*pb.PriorityClass
}

// ClassesOf gathers the classes in the deltas. Of several with one name, the last is kept.
func ClassesOf(deltas ...*pb.Delta) Classes {
	c := Classes{map[string]*pb.RuntimeClass{}, map[string]*pb.PriorityClass{}}
	for _, delta := range deltas {
		for _, class := range delta.GetRuntimeClasses() {
			c.Runtime[class.GetName()] = class
		}
		for _, class := range delta.GetPriorityClasses() {
			c.Priority[class.GetName()] = class
		}
	}
	return c
}

// Admit returns the spec with its classes worked in, or why the API server would refuse the pod. A
// class that is not known adds nothing. The given spec is not changed.
func (c Classes) Admit(spec *pb.PodSpec) (*pb.PodSpec, error) {
	lacks := spec.GetUnadmitted()
	if lacks == nil {
		return spec, nil
	}
	spec = proto.CloneOf(spec)
	spec.Unadmitted = nil
	if class := c.Priority[lacks.GetPriorityClass()]; class != nil {
		spec.NeverPreempts = spec.GetNeverPreempts() || class.GetNeverPreempts()
		if !lacks.GetHasPriority() {
			spec.Priority = class.GetValue()
		}
	}
	class := c.Runtime[lacks.GetRuntimeClass()]
	if class.GetOverhead() != nil && !lacks.GetHasOverhead() {
		spec.Requests = sum(spec.GetRequests(), class.GetOverhead())
	}
	if len(class.GetNodeSelector())+len(class.GetTolerations()) == 0 {
		return spec, nil
	}
	for _, key := range slices.Sorted(maps.Keys(class.GetNodeSelector())) {
		if own, has := spec.GetConstraints().GetNodeSelector()[key]; has && own != class.GetNodeSelector()[key] {
			return nil, fmt.Errorf("it selects %s=%s, and its RuntimeClass %s selects another value",
				key, own, class.GetName())
		}
	}
	rules := &pb.Constraints{NodeSelector: class.GetNodeSelector(), Tolerations: class.GetTolerations()}
	proto.Merge(spec, &pb.PodSpec{Constraints: rules})
	return spec, nil
}

// sum takes no amount below zero, which the API server refuses in an overhead.
func sum(all ...*pb.Resources) *pb.Resources {
	total := &pb.Resources{Other: map[string]int64{}}
	for _, r := range all {
		total.MilliCpu += max(r.GetMilliCpu(), 0)
		total.Memory += max(r.GetMemory(), 0)
		for name, amount := range r.GetOther() {
			total.Other[name] += max(amount, 0)
		}
	}
	return total
}

// DefaultPriorityClass names the class of a pod that names none: the lowest of the global defaults.
func (c Classes) DefaultPriorityClass() string {
	var lowest *pb.PriorityClass
	for _, name := range slices.Sorted(maps.Keys(c.Priority)) {
		if class := c.Priority[name]; class.GetGlobalDefault() && (lowest == nil || class.GetValue() < lowest.GetValue()) {
			lowest = class
		}
	}
	return lowest.GetName()
}

// DefaultStorageClass names the class of a claim that names none: the newest of the defaults.
func DefaultStorageClass(classes iter.Seq[*pb.StorageClass]) string {
	var newest *pb.StorageClass
	for class := range classes {
		order := cmp.Or(
			cmp.Compare(newest.GetCreatedUnix(), class.GetCreatedUnix()), cmp.Compare(class.GetName(), newest.GetName()))
		if class.GetIsDefault() && (newest == nil || order < 0) {
			newest = class
		}
	}
	return newest.GetName()
}
