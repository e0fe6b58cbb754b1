package binpack

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/plimsoll-dev/plimsoll/internal/testing/seed"
)

// check tries a property 100 times on a fixed seed, and as often on a fresh one.
func check(t *testing.T, property func(*rand.Rand)) {
	for _, seed := range []uint64{1, seed.Fresh(t)} {
		r := rand.New(rand.NewPCG(seed, seed))
		for range 100 {
			property(r)
		}
	}
}

func randomProblem(r *rand.Rand, kinds, most int) Problem {
	p := Problem{Budget: []int64{math.MaxInt32}}
	for b := range 3 {
		free := []int64{8 << b, 8 + r.Int64N(32)}
		p.Bins = append(p.Bins, Bin{Free: free, Cost: float64(free[0] + free[1] + r.Int64N(10)), Stock: 1000, Uses: []int64{free[0]}})
	}
	for range kinds {
		fits := []bool{true, r.IntN(3) > 0, r.IntN(3) > 0}
		p.Items = append(p.Items, Item{Size: []int64{1 + r.Int64N(8), 1 + r.Int64N(8)}, Count: 1 + r.IntN(most), Fits: fits, Opens: fits})
	}
	return p
}

// audit returns the loads' cost and how many items they leave out.
func audit(t *testing.T, p Problem, loads []Load) (cost float64, left int) {
	t.Helper()
	packed, bought, spent := make([]int, len(p.Items)), make([]int, len(p.Bins)), int64(0)
	for _, load := range loads {
		bin := p.Bins[load.Bin]
		room := slices.Clone(bin.Free)
		for _, take := range load.Takes {
			spend(room, p.Items[take.Item].Size, take.Count)
			if packed[take.Item] += take.Count * load.Repeat; !p.Items[take.Item].Fits[load.Bin] || slices.Min(room) < 0 {
				t.Fatalf("%v does not fit in %v", load, p)
			}
		}
		cost, spent = cost+bin.Cost*float64(load.Repeat), spent+bin.Uses[0]*int64(load.Repeat)
		if bought[load.Bin] += load.Repeat; bought[load.Bin] > bin.Stock || spent > p.Budget[0] {
			t.Fatalf("%v passes the stock or the budget of %v", loads, p)
		}
	}
	for i, item := range p.Items {
		if left += item.Count - packed[i]; packed[i] > item.Count {
			t.Fatalf("item %d is packed %d times of %d", i, packed[i], item.Count)
		}
	}
	return cost, left
}

func TestPackingsKeepToRoomStockAndBudget(t *testing.T) {
	check(t, func(r *rand.Rand) {
		p := randomProblem(r, 1+r.IntN(10), 30)
		if _, left := audit(t, p, p.Solve(false)); left > 0 {
			t.Fatalf("%d items are left out of %v", left, p)
		}
		p.Budget[0], p.Bins[r.IntN(3)].Stock = r.Int64N(200), r.IntN(4)
		audit(t, p, p.Solve(false))
	})
}

func TestAHurriedSearchPacksEverythingForAFewFillingsEachLoad(t *testing.T) {
	check(t, func(r *rand.Rand) {
		const kinds, bins = 30, 200
		p := Problem{Budget: []int64{math.MaxInt32}, Hurried: true, Steps: new(int)}
		for range bins {
			free := []int64{16 + r.Int64N(4), 16 + r.Int64N(4)}
			p.Bins = append(p.Bins, Bin{Free: free, Cost: float64(free[0] + free[1]), Stock: 1, Uses: []int64{1}})
		}
		anywhere := slices.Repeat([]bool{true}, bins)
		for range kinds {
			p.Items = append(p.Items, Item{Size: []int64{8 + r.Int64N(8), 8 + r.Int64N(8)}, Count: 1, Fits: anywhere, Opens: anywhere})
		}
		if _, left := audit(t, p, p.Solve(false)); left > 0 {
			t.Fatalf("%d items are left out of %v", left, p)
		}
		hurried := *p.Steps
		p.Hurried, *p.Steps = false, 0
		if p.Solve(true); 2*hurried > *p.Steps {
			t.Fatalf("it took %d steps, and one careful try takes %d", hurried, *p.Steps)
		}
	})
}

type openBin struct {
	kind int
	room []int64
}

// cheapest tries each item in every open bin and in a new one of every kind.
func cheapest(p Problem, items []Item, open []openBin) float64 {
	if len(items) == 0 {
		return 0
	}
	best, item := math.Inf(1), items[0]
	try := func(bin openBin, bins []openBin, cost float64) {
		if item.Fits[bin.kind] && howMany(item.Size, bin.room) > 0 {
			spend(bin.room, item.Size, 1)
			best = min(best, cost+cheapest(p, items[1:], bins))
			spend(bin.room, item.Size, -1)
		}
	}
	for _, bin := range open {
		try(bin, open, 0)
	}
	for kind, offered := range p.Bins {
		bin := openBin{kind, slices.Clone(offered.Free)}
		try(bin, append(slices.Clone(open), bin), offered.Cost)
	}
	return best
}

func TestSmallProblemsAreSolvedExactly(t *testing.T) {
	check(t, func(r *rand.Rand) {
		p := randomProblem(r, 1+r.IntN(3), 2)
		var items []Item
		for _, item := range p.Items {
			items = append(items, slices.Repeat([]Item{item}, item.Count)...)
		}
		if cost, _ := audit(t, p, p.Solve(false)); cost != cheapest(p, items, nil) {
			t.Fatalf("%v costs %v, and %v is possible", p, cost, cheapest(p, items, nil))
		}
	})
}
