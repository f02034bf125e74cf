package expr

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func near(got, want, tolerance float64) bool {
	return got == want || math.IsNaN(got) && math.IsNaN(want) ||
		!math.IsInf(want, 0) && math.Abs(got-want) <= tolerance*max(1, math.Abs(want))
}

var polar = &Func{In: 2, Out: 3, F: func(out, in []float64) {
	out[0], out[1], out[2] = in[0]*math.Cos(in[1]), in[0]*math.Sin(in[1]), math.Sin(in[0]*in[1])
}}

// randomGraph uses every op, on arguments at which it is well conditioned.
func randomGraph(rng *rand.Rand, x []*Expr, size int) []*Expr {
	pool := slices.Clone(x)
	pick := func() *Expr {
		switch rng.IntN(6) {
		case 0:
			return Const(rng.NormFloat64())
		case 1, 2:
			return pool[len(pool)-1]
		}
		return pool[rng.IntN(len(pool))]
	}
	for range size {
		a, b, c := pick(), pick(), pick()
		positive, small := Shift(Sq(b), 0.5), Scale(0.9, Tanh(a))
		choices := []*Expr{
			Add(a, b), Sub(a, b), Mul(a, b), Add(Mul(a, b), c), Sub(Mul(a, b), c), Sub(c, Mul(a, b)),
			Dot([]*Expr{a, b, c}, []*Expr{pick(), pick(), pick()}), Sq(a), Neg(a), Add(Sq(a), a),
			Div(a, positive), Div(a, Const(3)), Pow(positive, small), Pow(small, Const(3)), Atan2(a, positive),
			Min(a, b), Max(a, b), Abs(a), Sign(x[0]), Round(Scale(3, x[1])), Wrap(Scale(4, a)), Clamp(a, -1, 0.5),
			Select(x[rng.IntN(len(x))], b, c), Select(Shift(a, 0.123), b, c), Sqrt(positive), Log(positive), Exp(small),
			Sin(a), Cos(a), Tan(small), Asin(small), Acos(small), Atan(a), Sinh(small), Cosh(small),
			polar.Call([]*Expr{a, b})[rng.IntN(3)],
		}
		e := choices[rng.IntN(len(choices))]
		if rng.IntN(3) == 0 {
			e = Sin(e)
		}
		pool = append(pool, Clamp(e, -5, 5), e)[:len(pool)+1+rng.IntN(2)]
	}
	out := []*Expr{pool[len(pool)-1]}
	for range rng.IntN(8) {
		out = append(out, pick())
	}
	return out
}

func TestMachinesAgreeWithEval(t *testing.T) {
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 1))
		x := Vars("x", 4)
		out := randomGraph(rng, x, 1+rng.IntN(40))
		p := Compile([][]*Expr{x[:1], nil, x[1:]}, [][]*Expr{out})
		s, b := p.NewScalar(), p.NewBatch()
		var points [Lanes][4]float64
		for l := range points {
			for i := range x {
				points[l][i] = rng.NormFloat64()
			}
			b.In[0][0][l], b.In[2][0][l], b.In[2][1][l], b.In[2][2][l] = points[l][0], points[l][1], points[l][2], points[l][3]
		}
		b.Run()
		clear(b.Out[0])
		b.Run() // In is intact, and nothing depends on Out
		for l, point := range points {
			s.In[0][0] = point[0]
			copy(s.In[2], point[1:])
			s.Run()
			for k, want := range Eval(out, x, point[:]) {
				if !near(s.Out[0][k], want, 1e-9) || !near(b.Out[0][k][l], want, 1e-9) {
					t.Fatalf("seed %d, output %d: scalar %v, batch %v, want %v", seed, k, s.Out[0][k], b.Out[0][k][l], want)
				}
			}
		}
	}
}
