package nn

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

// sample returns rows of (x, y) in [−1, 1]², labelled by f.
func sample(rows int, f func(x, y float64) float64) Data {
	var d Data
	rng := seeded(1)
	for range rows {
		x, y := 2*rng.Float64()-1, 2*rng.Float64()-1
		d.In = append(d.In, float32(x), float32(y))
		d.Out = append(d.Out, float32(f(x, y)))
	}
	return d
}

func wave(x, y float64) float64 { return math.Sin(2*x) * y }

func mustFit(t *testing.T, n *Net, d Data, s FitSettings) FitResult {
	t.Helper()
	result, err := Fit(t.Context(), n, d, s)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestFitLearnsAFunction(t *testing.T) {
	for _, act := range []Activation{ReLU, Tanh, SiLU} {
		n := New([]int{2, 16, 12, 1}, act, seeded(2))
		result := mustFit(t, n, sample(1000, wave), FitSettings{Steps: 500, Batch: 32, Rate: 0.03})
		e := n.NewEvaluator()
		fresh := sample(1500, wave)
		var loss float64
		for row := 1000; row < 1500; row++ {
			copy(e.In, fresh.In[2*row:])
			e.Run()
			loss += math.Pow(float64(e.Out[0]-fresh.Out[row]), 2) / 500
		}
		if loss > 1e-3 || result.Loss > 2*loss || result.Loss < loss/2 {
			t.Errorf("%v: loss %g on fresh rows, %g reported", act, loss, result.Loss)
		}
	}
}

func TestFitIgnoresTheNumberOfWorkers(t *testing.T) {
	var want []float32
	for _, workers := range []int{1, 2, 3, 64} {
		n := New([]int{2, 20, 1}, ReLU, seeded(3))
		mustFit(t, n, sample(1000, wave), FitSettings{Steps: 40, Batch: 330, Workers: workers})
		if want == nil {
			want = n.Params
		} else if !slices.Equal(n.Params, want) {
			t.Errorf("%d workers give other weights than one", workers)
		}
	}
}
