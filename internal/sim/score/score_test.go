package score

import "testing"

func TestNodesRankByTheShareLeftAndThenBehindASoftTaint(t *testing.T) {
	small, large := Room{4000, 16}, Room{16000, 64}
	ranked := []float64{
		Node(Room{3000, 12}, small, false),
		Node(Room{3000, 8}, small, false),
		Node(Room{8000, 32}, large, false),
		Node(Room{}, Room{}, false),
		Node(Room{15000, 63}, large, true),
	}
	for i := 1; i < len(ranked); i++ {
		if !(ranked[i] < ranked[i-1]) {
			t.Errorf("node %d does not rank below the one before it: %v", i, ranked)
		}
	}
}
