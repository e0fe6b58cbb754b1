package index

import (
	"errors"
	"fmt"

	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// validate returns the first fault of each kind.
func validate(delta *pb.Delta) error {
	for _, key := range delta.GetRemovals() {
		if !deltas.Known(key.GetKind()) {
			return fmt.Errorf("the removal of %q has no known kind", key.GetName())
		}
	}
	var faults []error
	for _, kind := range deltas.Kinds {
		faults = append(faults, validateKind(kind, delta))
	}
	return errors.Join(faults...)
}

func validateKind(kind deltas.Kind, delta *pb.Delta) error {
	if kind.ID == pb.Kind_KIND_POD {
		// There can be very many, so they are spared reflection.
		return each(kind, delta.GetPods(), func(pod *pb.Pod) error {
			return notNegative("requests", pod.GetSpec().GetRequests())
		})
	}
	return each(kind, kind.In(delta), checkAmounts)
}

func each[T deltas.Object](kind deltas.Kind, objects []T, check func(T) error) error {
	for _, object := range objects {
		if object.GetName() == "" {
			return fmt.Errorf("a %s has no name", kind)
		}
		if err := check(object); err != nil {
			return fmt.Errorf("%s %s: %w", kind, object.GetName(), err)
		}
	}
	return nil
}

func checkAmounts(object deltas.Object) error {
	switch o := object.(type) {
	case *pb.Node:
		return errors.Join(notNegative("allocatable", o.GetAllocatable()), notNegative("capacity", o.GetCapacity()))
	case interface{ GetSpec() *pb.PodSpec }:
		return notNegative("requests", o.GetSpec().GetRequests())
	}
	return nil
}

func notNegative(field string, resources *pb.Resources) error {
	negative := resources.GetMilliCpu() < 0 || resources.GetMemory() < 0 || resources.GetPods() < 0
	if other := resources.GetOther(); len(other) > 0 {
		for _, amount := range other {
			negative = negative || amount < 0
		}
	}
	if negative {
		return fmt.Errorf("%s: an amount is negative", field)
	}
	return nil
}
