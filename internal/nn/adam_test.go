package nn

import (
	"math"
	"slices"
	"testing"
)

func TestAdamFollowsThePublishedRule(t *testing.T) {
	n := randomNet([]int{3, 15}, ReLU)
	adam, rng := NewAdam(n), seeded(1)
	want := convert[float64](n.Params)
	m, v := make([]float64, len(want)), make([]float64, len(want))
	for step := 1.0; step <= 50; step++ {
		grad, rate := normal(rng, len(want), 0.01), 0.1/step
		adam.Step(grad, rate)
		for i, g := range convert[float64](grad) {
			m[i], v[i] = 0.9*m[i]+0.1*g, 0.999*v[i]+0.001*g*g
			want[i] -= rate * m[i] / (1 - math.Pow(0.9, step)) / (math.Sqrt(v[i]/(1-math.Pow(0.999, step))) + 1e-12)
		}
	}
	checkClose(t, "params", n.Params, convert[float32](want), 1e-5)
}

func TestDeadUnitsLeaveNoDenormals(t *testing.T) {
	forEachSet(t, func(t *testing.T, k *kernels) {
		a := NewAdam(New([]int{line - 1, 1}, ReLU, nil))
		a.begin(0.01)
		a.factors[squareDecay] = 0.5 // to get there sooner
		params, grad := make([]float32, line), normal(seeded(1), line, 1)
		grad[0] = 0
		for step := range 1200 {
			k.adam(params, a.mean, a.square, grad, a.factors[:])
			clear(grad)
			for _, v := range slices.Concat(a.mean, a.square) {
				if v != 0 && math.Abs(float64(v)) < 1e-30 {
					t.Fatalf("step %d leaves a moment of %g", step, v)
				}
			}
		}
		if params[0] != 0 {
			t.Errorf("a parameter without a gradient moved to %g", params[0])
		}
	})
}
