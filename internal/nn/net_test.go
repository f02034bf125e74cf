package nn

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// A reference is a net in float64 that shares no arithmetic with the kernels.
type reference struct {
	act    Activation
	layers [][][]float64 // [layer][out][in], with the bias last
}

func newReference(n *Net) reference {
	r := reference{act: n.Activation}
	for i := range len(n.Widths) - 1 {
		w, b := n.Layer(i)
		rows := make([][]float64, len(w))
		for o := range w {
			rows[o] = convert[float64](append(w[o], b[o]))
		}
		r.layers = append(r.layers, rows)
	}
	return r
}

func (r reference) at(x []float64) []float64 {
	for i, rows := range r.layers {
		y := make([]float64, len(rows))
		for o, row := range rows {
			y[o] = row[len(x)]
			for j, v := range x {
				y[o] += row[j] * v
			}
			if i < len(r.layers)-1 {
				y[o] = exact(r.act, y[o])
			}
		}
		x = y
	}
	return x
}

func convert[To, From float32 | float64](s []From) []To {
	c := make([]To, len(s))
	for i, v := range s {
		c[i] = To(v)
	}
	return c
}

// randomNet has no zero among its weights and biases.
func randomNet(widths []int, act Activation) *Net {
	rng := seeded(4)
	n := New(widths, act, rng)
	w, b := n.Layer(len(widths) - 2)
	n.SetLayer(len(widths)-2, w, normal(rng, len(b), 1))
	return n
}

// shapes have every width of block, whole and ragged, and inputs on both sides of 48 and 64.
var shapes = [][]int{
	{1, 1}, {20, 3}, {1, 1, 1}, {5, 64, 64, 64, 2}, {3, 16, 32, 48, 1}, {30, 17, 33, 63, 65, 4},
	{70, 130, 31, 100, 19}, {4, 300, 50, 20, 2}, {7, 70, 57, 66, 2},
}

func forEachNet(t *testing.T, test func(t *testing.T, k *kernels, n *Net)) {
	forEachSet(t, func(t *testing.T, k *kernels) {
		for _, widths := range shapes {
			for _, act := range activations {
				t.Run(fmt.Sprint(act, widths), func(t *testing.T) { test(t, k, randomNet(widths, act)) })
			}
		}
	})
}

func TestLayersSurviveCopying(t *testing.T) {
	for _, widths := range shapes {
		n, rebuilt := randomNet(widths, Tanh), New(widths, Tanh, nil)
		for i := range len(widths) - 1 {
			w, b := n.Layer(i)
			rebuilt.SetLayer(i, w, b)
		}
		clone := n.Clone()
		clear(n.Params)
		if !slices.Equal(clone.Params, rebuilt.Params) || slices.Equal(clone.Params, n.Params) {
			t.Errorf("%v: a clone and a net rebuilt from the layers differ, or share memory", widths)
		}
	}
}

func TestAKnownNet(t *testing.T) {
	n := New([]int{2, 2, 1}, ReLU, nil)
	n.SetLayer(0, [][]float32{{1, -1}, {-1, 1}}, []float32{0, 1})
	n.SetLayer(1, [][]float32{{2, 3}}, []float32{10})
	e := n.NewEvaluator()
	clear(n.Params) // the evaluator has its own copy
	for in, want := range map[[2]float32]float32{{5, 1}: 18, {1, 5}: 25} {
		copy(e.In, in[:])
		if e.Run(); e.Out[0] != want {
			t.Errorf("at %v: got %v, want %v", in, e.Out[0], want)
		}
	}
}

func TestParseActivation(t *testing.T) {
	for name, want := range map[string]Activation{"relu": ReLU, "Tanh": Tanh, "SiLU": SiLU, SiLU.String(): SiLU} {
		if got, err := ParseActivation(name); got != want || err != nil {
			t.Errorf("%q: got %v, %v", name, got, err)
		}
	}
	if _, err := ParseActivation("gelu"); fmt.Sprint(err) != `unknown activation "gelu": choose from relu, tanh, silu` {
		t.Errorf("gelu: got %v", err)
	}
}

func TestEvaluatorMatchesTheReference(t *testing.T) {
	forEachNet(t, func(t *testing.T, k *kernels, n *Net) {
		e, inGo, r, rng := n.newEvaluator(k), n.newEvaluator(&plain), newReference(n), seeded(5)
		for _, spread := range []float64{1, 0, 1, 0.1} {
			x := normal(rng, len(e.In), spread)
			copy(e.In, x)
			copy(inGo.In, x)
			e.Run()
			inGo.Run()
			checkClose(t, "against float64", e.Out, convert[float32](r.at(convert[float64](x))), 2e-6)
			checkClose(t, "against plain Go", e.Out, inGo.Out, 2e-6)
			checkClose(t, "In", e.In, x, 0)
		}
	})
}

func TestEvaluatorPassesNaNOnAndRecovers(t *testing.T) {
	forEachNet(t, func(t *testing.T, k *kernels, n *Net) {
		e := n.newEvaluator(k)
		e.Run()
		want := slices.Clone(e.Out)
		for _, i := range []int{0, len(e.In) - 1} {
			e.In[i] = float32(math.NaN())
			e.Run()
			checkClose(t, "with a NaN", e.Out, slices.Repeat(e.In[i:i+1], len(e.Out)), 0)
			e.In[i] = 0
			e.Run()
			checkClose(t, "after a NaN", e.Out, want, 0)
		}
	})
}

func TestTileAndEvaluatorAgreeOnAnyShape(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		widths := rapid.SliceOfN(rapid.IntRange(1, 70), 2, 4).Draw(rt, "widths")
		n := randomNet(widths, rapid.SampledFrom(activations).Draw(rt, "activation"))
		k, s := rapid.SampledFrom(supported()).Draw(rt, "kernels"), rapid.IntRange(0, Lanes-1).Draw(rt, "lane")
		e, tile := n.newEvaluator(k), n.newTile(k)
		for i, v := range normal(seeded(6), widths[0], 1) {
			tile.In[i][(s+1)%Lanes] = float32(math.NaN()) // which must stay in its lane
			e.In[i], tile.In[i][s] = v, v
		}
		e.Run()
		tile.Forward()
		for o, want := range e.Out {
			if got := tile.Out[o][s]; !(math.Abs(float64(got-want)) < 1e-5) {
				rt.Fatalf("output %d: the tile gives %v, the evaluator %v", o, got, want)
			}
		}
	})
}

func column(lanes []Lane, s int) []float32 {
	c := make([]float32, len(lanes))
	for i := range lanes {
		c[i] = lanes[i][s]
	}
	return c
}

func TestBackwardMatchesFiniteDifferences(t *testing.T) {
	forEachNet(t, func(t *testing.T, k *kernels, n *Net) {
		tile, r, rng := n.newTile(k), newReference(n), seeded(7)
		live := []int{0, 13, Lanes - 1} // the lanes with a DOut
		for i := range tile.In {
			tile.In[i] = Lane(normal(rng, Lanes, 1))
		}
		var xs [][]float64
		for _, s := range live {
			xs = append(xs, convert[float64](column(tile.In, s)))
			for o := range tile.DOut {
				tile.DOut[o][s] = float32(rng.NormFloat64())
			}
		}
		tile.Forward()
		tile.Backward()
		tile.Backward() // adds to Grad again

		loss := func() (sum float64) {
			for i, s := range live {
				for o, y := range r.at(xs[i]) {
					sum += y * float64(tile.DOut[o][s])
				}
			}
			return sum
		}
		check := func(what string, got float32, v *float64) {
			const h = 1e-7
			*v += h
			above := loss()
			*v -= 2 * h
			below := loss()
			*v += h
			checkClose(t, what, []float32{got}, []float32{float32((above - below) / (2 * h))}, 1e-5)
		}
		grad := &Net{Widths: n.Widths, Params: tile.Grad}
		for i, rows := range newReference(grad).layers {
			for _, o := range []int{0, len(rows) - 1} {
				for _, j := range []int{rng.IntN(n.Widths[i]), n.Widths[i]} {
					check(fmt.Sprintf("layer %d, weight (%d, %d)", i, o, j), float32(rows[o][j]/2), &r.layers[i][o][j])
				}
			}
		}
		for i, s := range live {
			j := rng.IntN(len(tile.In))
			check("DIn", tile.DIn[j][s], &xs[i][j])
		}
		for i, g := range tile.Grad {
			if n.Params[i] == 0 && g != 0 {
				t.Fatalf("padding at %d has the gradient %v", i, g)
			}
		}
	})
}

func TestRunningDoesNotAllocate(t *testing.T) {
	n := randomNet([]int{5, 40, 2}, SiLU)
	e, tile, adam := n.NewEvaluator(), n.NewTile(), NewAdam(n)
	if allocations := testing.AllocsPerRun(10, func() {
		e.Run()
		tile.Forward()
		tile.Backward()
		adam.Step(tile.Grad, 0.01)
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
