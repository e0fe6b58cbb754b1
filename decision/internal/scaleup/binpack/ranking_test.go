package binpack

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestARankingFindsTheFirstOfTheBestFillings(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, bins := range []int{1, blockSize, 5*blockSize + 3} {
		offers, yields := make([]filling, bins), make([]int, bins)
		draw := func(b, below int) {
			yields[b] = random.IntN(below)
			offers[b].yield = float64(yields[b]) * (1 + random.Float64()*1e-14)
		}
		for b := range offers {
			draw(b, 100)
		}
		r := newRanking(offers)
		for range 1000 {
			best := r.best()
			if want := slices.Index(yields, slices.Max(yields)); best != want {
				t.Fatalf("of %d bins it took %d, want %d", bins, best, want)
			}
			draw(best, yields[best]+2)
			r.update(best)
		}
	}
}
