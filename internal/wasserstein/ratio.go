package wasserstein

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/ebbctl/ebbctl/internal/parallel"
)

const (
	// Limit is the largest Ratio at which a goal of samples is met.
	Limit = 1.35
	// Runs is how many reached points Ratio needs to be as strict and as steady as it can be.
	Runs = 10 * largestDraw

	largestDraw, smallestDraw = 1000, 100
	pointsDrawn               = 20 * largestDraw // in all the draws of one side together
	mostDraws                 = 200
	farthest                  = 1e100 // squares and sums of larger numbers overflow
)

// Ratio returns the mean Wasserstein-2 distance between samples of reached and
// of target, over that between two samples of target. It is about 1 if both
// come from one distribution, and +Inf if a reached point is not finite.
//
// The two samples of target share no row, unless it has too few rows for that.
func Ratio(ctx context.Context, reached, target [][]float64, rng *rand.Rand) (float64, error) {
	if len(reached) == 0 || len(target) == 0 {
		return 0, errors.New("there are no samples to compare")
	}
	for _, point := range slices.Concat(target, reached) {
		if len(point) != len(target[0]) {
			return 0, errors.New("the samples to compare differ in their columns")
		}
		if !(floats.Norm(point, 1) < farthest) {
			return math.Inf(1), nil
		}
	}
	n := min(largestDraw, max(smallestDraw, len(target)/2), max(1, len(reached)/2))
	draws := min(mostDraws, pointsDrawn/n)
	var pairs [][2][][]float64 // to the target, then within it, by turns
	for range draws {
		both := Draw(target, 2*n, rng)
		pairs = append(pairs, [2][][]float64{Draw(reached, n, rng), both[:n]}, [2][][]float64{both[n:], both[:n]})
	}
	distances := make([]float64, len(pairs))
	meters := parallel.NewScratch(func() *meter { return &meter{cost: make([]float64, n*n)} })
	err := parallel.For(ctx, len(pairs), func(worker, i int) {
		distances[i] = meters.Of(worker).distance(pairs[i][0], pairs[i][1])
	})
	if err != nil {
		return 0, err
	}
	var sums [2]float64
	for i, d := range distances {
		sums[i%2] += d
	}
	if sums[1] == 0 {
		return 0, errors.New("the goal's samples are all one point: give it as goal.state, with a tolerance")
	}
	return sums[0] / sums[1], nil
}

// Draw returns n random rows: different ones if there are that many, and otherwise independent ones.
func Draw(rows [][]float64, n int, rng *rand.Rand) [][]float64 {
	drawn := make([][]float64, 0, n)
	if len(rows) < n {
		for range n {
			drawn = append(drawn, rows[rng.IntN(len(rows))])
		}
		return drawn
	}
	// A shuffle of the first n places that stores only what it moved.
	moved := make(map[int]int, n)
	for i := range n {
		j := i + rng.IntN(len(rows)-i)
		drawn = append(drawn, rows[j+moved[j]])
		moved[j] = i + moved[i] - j
	}
	return drawn
}

type meter struct {
	Solver
	cost []float64
}

// distance returns the Wasserstein-2 distance between equally many points.
func (m *meter) distance(a, b [][]float64) float64 {
	n := len(a)
	for i, p := range a {
		row := m.cost[i*n:][:n]
		for j, q := range b {
			sum := 0.0
			for k, v := range p {
				sum += (v - q[k]) * (v - q[k])
			}
			row[j] = sum
		}
	}
	total := 0.0
	for i, j := range m.Assign(m.cost, n) {
		total += m.cost[i*n+j]
	}
	return math.Sqrt(total / float64(n))
}
