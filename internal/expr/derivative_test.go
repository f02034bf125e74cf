package expr

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestDerivativesMatchDifferences(t *testing.T) {
	const h, tolerance = 1e-6, 1e-5
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 2))
		x := Vars("x", 3)
		fs := randomGraph(rng, x, 1+rng.IntN(15))
		at := []float64{rng.NormFloat64(), rng.NormFloat64(), rng.NormFloat64()}
		jacobian := Jacobian(fs, x)
		for j := range x {
			above, below, direction := slices.Clone(at), slices.Clone(at), make([]float64, len(x))
			above[j] += h
			below[j] -= h
			direction[j] = 2
			high, low := Eval(fs, x, above), Eval(fs, x, below)
			pushed := Pushforward(fs, x, Consts(direction))
			for i, f := range fs {
				want := (high[i] - low[i]) / (2 * h)
				for mode, got := range Eval([]*Expr{jacobian[i][j], Gradient(f, x)[j], Scale(0.5, pushed[i])}, x, at) {
					if !near(got, want, tolerance) {
						t.Fatalf("seed %d, mode %d: ∂f%d/∂x%d = %v, want %v", seed, mode, i, j, got, want)
					}
				}
			}
		}
	}
}
