package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/simulate/replay"
)

// frame is a chart's size and the edges of its plot, in the SVG's units.
var frame = struct{ Width, Height, Left, Right, Top, Bottom float64 }{440, 150, 46, 426, 8, 128}

// figure is one chart for each result, all on the same scales.
type figure struct {
	Title  string
	Layers []layer
	X, Y   []tick
	Charts []chart
}

// layer is one series of a figure. Layers are stacked, unless they are overlaid as a line.
type layer struct {
	Label, Class string
	values       func(*replay.Timeline) []float64
	overlaid     bool
}

type tick struct {
	At    float64
	Label string
}

type chart struct {
	Name string
	// Shapes are in the order of drawing.
	Shapes []shape
}

type shape struct {
	Class, Path, Title string
}

func (c Comparison) figure(title string, layers ...layer) figure {
	f := figure{Title: title, Layers: layers, X: c.timeTicks()}
	var highest float64
	edges := make([][][]float64, len(c.Results))
	for i, r := range c.Results {
		edges[i] = upperEdges(r.Timeline, layers)
		for _, edge := range edges[i] {
			highest = max(highest, slices.Max(edge))
		}
	}
	var top float64
	f.Y, top = valueTicks(highest)
	for i, r := range c.Results {
		drawn := chart{Name: r.Name}
		for j, l := range layers {
			s := shape{
				Class: l.Class,
				Path:  steps(r.Timeline, edges[i][j], top, !l.overlaid),
				Title: fmt.Sprintf("%s: up to %s", l.Label, number(slices.Max(l.values(r.Timeline)), 1)),
			}
			// Each area reaches down to the axis, so a higher one goes behind.
			if l.overlaid {
				drawn.Shapes = append(drawn.Shapes, s)
			} else {
				drawn.Shapes = slices.Insert(drawn.Shapes, 0, s)
			}
		}
		f.Charts = append(f.Charts, drawn)
	}
	return f
}

func upperEdges(t *replay.Timeline, layers []layer) [][]float64 {
	edges := make([][]float64, len(layers))
	for i, l := range layers {
		edges[i] = l.values(t)
		if i > 0 && !l.overlaid {
			for j, below := range edges[i-1] {
				edges[i][j] += below
			}
		}
	}
	return edges
}

// steps is an SVG path that holds each value for the width of its bucket.
func steps(t *replay.Timeline, values []float64, top float64, closed bool) string {
	var path strings.Builder
	last := position(values[0]/top, frame.Bottom, frame.Top)
	fmt.Fprintf(&path, "M%g %g", frame.Left, last)
	for i, value := range values {
		if y := position(value/top, frame.Bottom, frame.Top); y != last {
			fmt.Fprintf(&path, "H%gV%g", across(time.Duration(i)*t.Width, t), y)
			last = y
		}
	}
	fmt.Fprintf(&path, "H%g", frame.Right)
	if closed {
		fmt.Fprintf(&path, "V%gH%gZ", frame.Bottom, frame.Left)
	}
	return path.String()
}

func position(share, from, to float64) float64 {
	return math.Round(10*(from+share*(to-from))) / 10
}

func across(at time.Duration, t *replay.Timeline) float64 {
	return position(at.Seconds()/t.Length.Seconds(), frame.Left, frame.Right)
}

// roundStep is the least of 1, 2 and 5 times a power of ten that is at least the given step.
func roundStep(least float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}

func valueTicks(highest float64) (ticks []tick, top float64) {
	const most = 5
	if highest == 0 {
		highest = 1
	}
	step := roundStep(highest / most)
	count := math.Ceil(highest/step - 1e-9)
	decimals := max(0, -int(math.Floor(math.Log10(step))))
	for i := range int(count) + 1 {
		ticks = append(ticks, tick{position(float64(i)/count, frame.Bottom, frame.Top), number(float64(i)*step, decimals)})
	}
	return ticks, count * step
}

func (c Comparison) timeTicks() []tick {
	const most, day = 7, 24 * time.Hour
	t := c.Results[0].Timeline
	step := time.Duration(roundStep(max(1, t.Length.Hours()/24/most))) * day
	for _, minutes := range []int{720, 360, 240, 120, 60, 30, 15, 10, 5, 2, 1} {
		if finer := time.Duration(minutes) * time.Minute; finer*most >= t.Length {
			step = finer
		}
	}
	ticks := []tick{{frame.Left, "0"}}
	for at := step; at <= t.Length; at += step {
		ticks = append(ticks, tick{across(at, t), span(at)})
	}
	return ticks
}
