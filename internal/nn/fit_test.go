package nn

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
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

// constant fits a net that can only output a constant, and returns that constant and the loss.
func constant(t *testing.T, d Data, huber float64) (value, loss float64) {
	t.Helper()
	d.In = make([]float32, len(d.Out))
	n := New([]int{1, 1}, ReLU, nil)
	result := mustFit(t, n, d, FitSettings{Steps: 600, Batch: 1, Rate: 0.1, Huber: huber})
	_, bias := n.Layer(0)
	return float64(bias[0]), result.Loss
}

func TestFitFindsTheLossesMinimum(t *testing.T) {
	for name, c := range map[string]struct {
		data               Data
		huber, value, loss float64
	}{
		"mean":    {data: Data{Out: []float32{1, 2, 6}}, value: 3, loss: 14.0 / 3},
		"weights": {data: Data{Out: []float32{0, 4, 9}, Weight: []float32{30, 10, 0}}, value: 1, loss: 3},
		// Two errors of 0.25 balance one that is clipped at 0.5.
		"Huber": {data: Data{Out: []float32{0, 0, 10}}, huber: 0.5, value: 0.25, loss: (0.125 + 9.5) / 3},
		// A saturated label pulls as far as its bound, and no further.
		"high": {data: Data{Out: []float32{-3, 5}, High: []float32{-1}}, value: -2, loss: 1},
		"low":  {data: Data{Out: []float32{3, 1}, Low: []float32{1}}, value: 2, loss: 1},
	} {
		value, loss := constant(t, c.data, c.huber)
		if math.Abs(value-c.value) > 1e-3 || math.Abs(loss-c.loss) > 1e-3 {
			t.Errorf("%s: got %g with loss %g, want %g with loss %g", name, value, loss, c.value, c.loss)
		}
	}
}

func TestOvershootingABoundIsFree(t *testing.T) {
	// A line fits a clamped line exactly only if it may go on past the bounds.
	d := sample(500, func(x, _ float64) float64 { return min(max(3*x, -1), 2) })
	d.Low, d.High = []float32{-1}, []float32{2}
	n := New([]int{2, 1}, ReLU, nil)
	mustFit(t, n, d, FitSettings{Steps: 600, Batch: 64, Rate: 0.1})
	w, b := n.Layer(0)
	checkClose(t, "weights and bias", append(w[0], b[0]), []float32{3, 0, 0}, 1e-3)
}

func TestEachPassDealsEveryRowOnce(t *testing.T) {
	const rows = 3*Lanes + 5
	d := Data{In: make([]float32, rows), Out: make([]float32, rows)}
	for i := range rows {
		d.In[i], d.Out[i] = float32(i), float32(-i)
	}
	deck := newDeck(d, 1, 1, rows, seeded(1))
	hand := make([]int, 4)
	for i := range hand {
		deck.fill(i)
	}
	for range 3 {
		var seen []float32
		deck.deal(hand)
		for _, card := range hand {
			in, labels, weights := deck.card(card)
			for s, weight := range weights {
				if weight > 0 && labels[s] == -in[s] {
					seen = append(seen, in[s])
				}
			}
		}
		if slices.IsSorted(seen) || !slices.Equal(slices.Sorted(slices.Values(seen)), d.In) {
			t.Fatalf("dealt %v", seen)
		}
	}
}

func TestFitRefusesBadInput(t *testing.T) {
	nan, in, out := float32(math.NaN()), []float32{1, 2, 3, 4}, []float32{1, 2}
	for want, c := range map[string]struct {
		d Data
		s FitSettings
	}{
		"no samples":                 {},
		"do not make rows":           {d: Data{In: in, Out: out[:1]}},
		"1 weights for 2 rows":       {d: Data{In: in, Out: out, Weight: out[:1]}},
		"2 high bounds for 1":        {d: Data{In: in, Out: out, High: out}},
		"bounds 2 and 1":             {d: Data{In: in, Out: out, Low: out[1:], High: out[:1]}},
		"row 1: input 0 is NaN":      {d: Data{In: []float32{1, 2, nan, 4}, Out: out}},
		"row 1: label 0 is +Inf":     {d: Data{In: in, Out: []float32{1, float32(math.Inf(1))}}},
		"row 0: the weight is -1":    {d: Data{In: in, Out: out, Weight: []float32{-1, 1}}},
		"every weight is zero":       {d: Data{In: in, Out: out, Weight: []float32{0, 0}}},
		"must not be negative":       {d: Data{In: in, Out: out}, s: FitSettings{Steps: -1}},
		"diverged at the rate 1e+38": {d: Data{In: in, Out: out}, s: FitSettings{Steps: 20, Rate: 1e38}},
	} {
		_, err := Fit(t.Context(), New([]int{2, 3, 1}, ReLU, seeded(1)), c.d, c.s)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFitStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result, err := Fit(ctx, New([]int{2, 3, 1}, ReLU, seeded(1)), sample(100, wave), FitSettings{Steps: 1 << 30, Progress: func(step int) {
		if step == 3 {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || result.Samples != 3*256 {
		t.Errorf("got %v after %d samples", err, result.Samples)
	}
}
