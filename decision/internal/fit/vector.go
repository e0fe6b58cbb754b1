package fit

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-dev/plimsoll/decision/internal/index"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// The dimensions that every vector has. Other resources follow in order of name.
const (
	CPU = iota
	Memory
	Pods
	fixedDimensions
)

// Vector is an amount of each of a simulation's resources.
type Vector []int64

// Holds reports whether there is room in v for the request.
func (v Vector) Holds(request Vector) bool { return v.lacks(request) < 0 }

// lacks returns the first dimension that is short, or -1. As in the scheduler, a resource that
// is overcommitted stops only the pods that ask for it.
func (v Vector) lacks(request Vector) int {
	for d, amount := range request {
		if amount > v[d] && amount > 0 {
			return d
		}
	}
	return -1
}

// Add adds other to v the given number of times.
func (v Vector) Add(other Vector, times int64) {
	for d, amount := range other {
		v[d] += amount * times
	}
}

// dimensions names the resources that some pod asks for. The rest cannot decide a fit.
func dimensions(ix *index.Index, virtual []*index.Pod) []string {
	asked := map[string]bool{}
	note := func(spec *pb.PodSpec) {
		for name := range spec.GetRequests().GetOther() {
			asked[name] = true
		}
	}
	for _, scheduling := range ix.SchedulingSpecs {
		note(scheduling.Spec)
	}
	for _, set := range ix.DaemonSets {
		note(set.GetSpec())
	}
	for _, pod := range virtual {
		note(pod.Spec())
	}
	return append([]string{"cpu", "memory", "pods"}, slices.Sorted(maps.Keys(asked))...)
}

// Vector converts resources to this simulation's dimensions.
func (s *Sim) Vector(resources *pb.Resources) Vector {
	width := len(s.Resources)
	if len(s.slab) < width {
		s.slab = make([]int64, width*512)
	}
	v := Vector(s.slab[:width:width])
	s.slab = s.slab[width:]
	v[CPU], v[Memory], v[Pods] = index.Clamp(resources.GetMilliCpu()), index.Clamp(resources.GetMemory()), index.Clamp(resources.GetPods())
	for d := fixedDimensions; d < width; d++ {
		v[d] = index.Clamp(resources.GetOther()[s.Resources[d]])
	}
	return v
}

// Amount puts an amount of a resource in words, such as "14.4 CPUs" or "3.5 GiB of memory".
func Amount(resource string, amount int64) string {
	switch {
	case resource == "cpu":
		return plural(strconv.FormatFloat(float64(amount)/1000, 'f', -1, 64), "CPU")
	case resource == "pods":
		return plural(strconv.FormatInt(amount, 10), "pod slot")
	case resource == "memory", resource == "storage", resource == "ephemeral-storage",
		strings.HasPrefix(resource, "hugepages-"):
		size, unit := float64(amount)/(1<<20), " MiB of "
		if size >= 1024 {
			size, unit = size/1024, " GiB of "
		}
		return strconv.FormatFloat(math.Round(size*100)/100, 'f', -1, 64) + unit + resource
	}
	return strconv.FormatInt(amount, 10) + " " + resource
}

func plural(number, noun string) string {
	if number == "1" {
		return number + " " + noun
	}
	return number + " " + noun + "s"
}
