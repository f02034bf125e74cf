package nn

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var activations = []Activation{ReLU, Tanh, SiLU}

// forEachSet runs a test with every set of kernels that this processor supports.
func forEachSet(t *testing.T, test func(t *testing.T, k *kernels)) {
	for _, k := range supported() {
		t.Run(k.name, func(t *testing.T) { test(t, k) })
	}
}

func normal(rng *rand.Rand, n int, spread float64) []float32 {
	s := make([]float32, n)
	for i := range s {
		s[i] = float32(spread * rng.NormFloat64())
	}
	return s
}

// checkClose fails unless |got − want| ≤ tolerance · max(1, |want|) throughout. NaN is close only to NaN.
func checkClose(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	for i := range want {
		g, w := float64(got[i]), float64(want[i])
		if !(math.Abs(g-w) <= tolerance*max(1, math.Abs(w))) && (!math.IsNaN(g) || !math.IsNaN(w)) {
			t.Fatalf("%s: element %d is %v, want %v", what, i, g, w)
		}
	}
}

// compare runs call with k and with the plain kernels, on copies of the same slices, and compares all of them.
// Each slice has spare capacity, to show a write past its end.
func compare(t *testing.T, what string, k *kernels, tolerance float64, args [][]float32, call func(k *kernels, s [][]float32)) {
	t.Helper()
	run := func(k *kernels) (copies [][]float32) {
		for _, s := range args {
			copies = append(copies, slices.Concat(s, slices.Repeat([]float32{7}, line))[:len(s)])
		}
		call(k, copies)
		return copies
	}
	got, want := run(k), run(&plain)
	for i, s := range args {
		checkClose(t, fmt.Sprintf("%s, slice %d", what, i), got[i][:len(s)+line], want[i][:len(s)+line], tolerance)
	}
}

func TestProductsMatchPlainGo(t *testing.T) {
	forEachSet(t, func(t *testing.T, k *kernels) {
		rng := seeded(1)
		for rows := 1; rows <= 14; rows++ {
			for _, cols := range []int{16, 32, 48, 80} {
				depth := 1 + rng.IntN(9)
				for _, steps := range [][2]int{{depth + 3, 1}, {1, rows + 2}} {
					args := [][]float32{normal(rng, rows*cols, 1), normal(rng, (rows+2)*(depth+3), 1), normal(rng, depth*cols, 1)}
					a := matrix{args[1], rows, depth, steps[0], steps[1]}
					what := fmt.Sprintf("%d × %d × %d", rows, depth, cols)
					compare(t, "product "+what, k, 3e-6, args, func(k *kernels, s [][]float32) { k.byStrips(k.product, s[0], a, s[2], cols) })
					compare(t, "addProduct "+what, k, 3e-6, args, func(k *kernels, s [][]float32) { k.byStrips(k.addProduct, s[0], a, s[2], cols) })
					compare(t, "mulProduct "+what, k, 3e-6, args, func(k *kernels, s [][]float32) { k.byStrips(k.mulProduct, s[0], a, s[2], cols) })
				}
			}
		}
	})
}

func TestSweepsMatchPlainGo(t *testing.T) {
	forEachSet(t, func(t *testing.T, k *kernels) {
		rng := seeded(2)
		for _, n := range []int{0, line, 5 * line} {
			args := make([][]float32, 5)
			for i := range args {
				args[i] = normal(rng, n, 1)
			}
			compare(t, "add", k, 0, args, func(k *kernels, s [][]float32) { k.add(s[0], s[1]) })
			for _, limits := range [][]float32{{-9, 9, math.MaxFloat32}, {-0.5, 0.7, 0.8}} {
				compare(t, "residual", k, 1e-6, args, func(k *kernels, s [][]float32) { k.residual(s[0], s[1], s[2], s[3], s[4], limits) })
			}
			for i, v := range args[2] {
				args[2][i] = v * v
			}
			compare(t, "adam", k, 1e-6, args, func(k *kernels, s [][]float32) {
				k.adam(s[0], s[1], s[2], s[3], []float32{0.9, 1e-18, 0.99, 0.01, 0.1})
			})
			for _, act := range activations {
				compare(t, act.String(), k, 2e-6, [][]float32{normal(rng, n, 3), args[1]}, func(k *kernels, s [][]float32) { k.activate[act](s[0], s[1]) })
			}
			if n > 0 {
				square := [][]float32{normal(rng, n*Lanes, 1), normal(rng, n*Lanes, 1)}
				compare(t, "transpose", k, 0, square, func(k *kernels, s [][]float32) { k.transpose(s[0], s[1], n) })
			}
		}
	})
}

// exact returns an activation's value by its definition.
func exact(act Activation, z float64) float64 {
	switch act {
	case Tanh:
		return math.Tanh(z)
	case SiLU:
		return z / (1 + math.Exp(-z))
	default:
		return max(z, 0)
	}
}

func TestActivationsMatchTheirDefinitions(t *testing.T) {
	var zs []float32
	for i := range 256 * line {
		zs = append(zs, float32(i)/100-20.475)
	}
	copy(zs, []float32{1e30, -1e30, 1e3, -1e3, 1e-3})
	forEachSet(t, func(t *testing.T, k *kernels) {
		for _, act := range activations {
			y, slope := slices.Clone(zs), make([]float32, len(zs))
			k.activate[act](y, slope)
			for i, z32 := range zs {
				z := float64(z32)
				// SiLU multiplies tanh's error by z.
				tolerance := 5e-7
				if act == SiLU {
					tolerance *= max(1, math.Abs(z))
				}
				if want := exact(act, z); !(math.Abs(float64(y[i])-want) <= tolerance) {
					t.Fatalf("%v(%v) = %v, want %v", act, z, y[i], want)
				}
				h := 1e-6 * max(1, math.Abs(z))
				if want := (exact(act, z+h) - exact(act, z-h)) / (2 * h); !(math.Abs(float64(slope[i])-want) <= 2*tolerance) {
					t.Fatalf("%v′(%v) = %v, want %v", act, z, slope[i], want)
				}
			}
		}
	})
}

func TestChooseFallsBackToTheBestSet(t *testing.T) {
	best := &kernels{name: "avx2"}
	for name, want := range map[string]*kernels{"": best, "avx512": best, "avx2": best, "go": &plain} {
		if got := choose([]*kernels{best, &plain}, name); got != want {
			t.Errorf("%q chose %s, want %s", name, got.name, want.name)
		}
	}
}
