package failover

import (
	"math/bits"
	"slices"
	"testing"
)

// Sizes and room are in quarters of a CPU.
const (
	cpu      = 4
	nodeSize = 4 * cpu
)

// sums is a set of the totals, below 64, that some of a list of pods add up to.
type sums uint64

func sumsOf(pods []int) sums {
	set := sums(1)
	for _, size := range pods {
		set |= set << size
	}
	return set
}

func (s sums) mostWithin(limit int) int { return bits.Len64(uint64(s)&(2<<limit-1)) - 1 }

// leastFill is the least that room holds if it has no place left for a pod of the size.
func (s sums) leastFill(room, size int) int {
	least := max(room-size+1, 0)
	return least + bits.TrailingZeros64(uint64(s)>>least)
}

// mostMachines bounds the new machines that pods can need beside the room that there is, however they
// are packed. Only volume of them is to run. The last machine is needed only if it has a pod that
// fits nowhere else, so every other is that full. For pods of one size the bound is exact.
func mostMachines(pods []int, volume int, rooms []int) int {
	most, reachable := 0, sumsOf(pods)
	for _, size := range slices.Compact(slices.Sorted(slices.Values(pods))) {
		left := volume - size
		for _, room := range rooms {
			left -= reachable.leastFill(room, size)
		}
		if left >= 0 {
			most = max(most, 1+left/reachable.leastFill(nodeSize, size))
		}
	}
	return min(most, len(pods))
}

func total(pods []int) (sum int) {
	for _, size := range pods {
		sum += size
	}
	return sum
}

func divideUp(n, by int) int { return (n + by - 1) / by }

func TestMostMachines(t *testing.T) {
	for name, c := range map[string]struct {
		pods, rooms []int
		want        int
	}{
		"no pods":                          {nil, nil, 0},
		"eight equal pods fill two":        {slices.Repeat([]int{4}, 8), nil, 2},
		"a ninth needs a third":            {slices.Repeat([]int{4}, 9), nil, 3},
		"room is used first":               {slices.Repeat([]int{4}, 9), []int{16, 7}, 1},
		"machines on the way hold them":    {slices.Repeat([]int{4}, 8), []int{16, 16}, 0},
		"scraps of room hold nothing":      {[]int{12}, []int{11, 11, 11}, 1},
		"unlike pods that share a machine": {[]int{10, 4, 2}, nil, 1},
		"small pods may strand a large":    {[]int{12, 5, 5}, []int{16, 16}, 1},
		"but not on three machines":        {[]int{12, 5, 5}, []int{16, 16, 16}, 0},
	} {
		if got := mostMachines(c.pods, total(c.pods), c.rooms); got != c.want {
			t.Errorf("%s: got %d machines, want %d", name, got, c.want)
		}
	}
}
