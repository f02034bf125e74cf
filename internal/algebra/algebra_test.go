package algebra

import (
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/ebbctl/ebbctl/internal/expr"
)

func TestFactorisationsAgreeWithGonum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, rng := rapid.IntRange(1, 6).Draw(t, "n"), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 1))
		a, b := mat.NewDense(n, n, nil), make([]float64, n)
		a.Apply(func(int, int, float64) float64 { return 2*rng.Float64() - 1 }, a)
		for i := range n {
			a.Set(i, i, a.At(i, i)+float64(n+1))
			b[i] = rng.NormFloat64()
		}
		vars := expr.Vars("a", n*n)
		symbolic := slices.Collect(slices.Chunk(vars, n))

		var x mat.VecDense
		if err := x.SolveVec(a, mat.NewVecDense(n, b)); err != nil {
			t.Fatal(err)
		}
		if got := expr.Eval(Solver(symbolic)(expr.Consts(b)), vars, a.RawMatrix().Data); !floats.EqualApprox(got, x.RawVector().Data, 1e-12) {
			t.Errorf("x = %v, want %v", got, x.RawVector().Data)
		}

		var square, again mat.Dense
		square.Mul(a, a.T())
		root := Eval(Cholesky(FromLower(n, Lower(symbolic)), Zeros(n)), vars, square.RawMatrix().Data)
		if again.Mul(root, root.T()); !mat.EqualApprox(&again, &square, 1e-12) {
			t.Errorf("LLᵀ = %v, want %v", again, square)
		}
	})
}
