package expr

import "math"

// lowerForVectors is lower, and also spells out the common elementary functions
// in ops that have vector kernels. It relies on multiply-adds that round once.
func lowerForVectors(e *Expr, args []*Expr) *Expr {
	if len(args) == 1 && args[0].op == opConst {
		return nil // an argument became constant, so e folds
	}
	switch e.op {
	case opSign:
		return Select(args[0], one, Select(Neg(args[0]), Const(-1), args[0]))
	case opSin, opCos, opTan:
		return trigonometric(e.op, args[0])
	case opAtan:
		return arctangent(args[0])
	case opExp:
		// With 2ᵏ⁻¹, the ends of the range give exactly 0 and +Inf.
		k, rest := reduceExp(Clamp(args[0], -708.5, 710))
		return Mul(mulAdd(rest, Const(2), Const(2)), primitive(opPow2, Shift(k, -1)))
	case opTanh:
		k, rest := reduceExp(Scale(2, Clamp(args[0], -20, 20)))
		scale := primitive(opPow2, k)
		m := mulAdd(rest, scale, Shift(scale, -1)) // e²ˣ − 1
		return Div(m, Shift(m, 2))
	case opLog:
		return logarithm(args[0])
	}
	return lower(e, args)
}

func primitive(o op, args ...*Expr) *Expr { return &Expr{op: o, args: args} }

func mulAdd(a, b, c *Expr) *Expr { return primitive(opMulAdd, a, b, c) }

// series returns Σ coefficient(i)·zⁱ over i < n, by Horner's rule.
func series(z *Expr, n int, coefficient func(i int) float64) *Expr {
	sum := Const(coefficient(n - 1))
	for i := n - 2; i >= 0; i-- {
		sum = mulAdd(sum, z, Const(coefficient(i)))
	}
	return sum
}

func factorial(n int) float64 { return math.Round(math.Gamma(float64(n + 1))) }

func alternating(i int) float64 { return float64(1 - 2*(i%2)) }

// Constants as the nearest float64 and what that leaves.
const (
	piHigh, piLow   = 0x1.921fb54442d18p1, math.Pi - piHigh
	ln2High, ln2Low = 0x1.62e42fefa39efp-1, math.Ln2 - ln2High
)

// remainder returns the integer k nearest x/(high+low), and x − k·(high+low).
func remainder(x *Expr, high, low float64) (k, r *Expr) {
	k = Round(Scale(1/high, x))
	return k, mulAdd(k, Const(-low), mulAdd(k, Const(-high), x))
}

// trigonometric uses sin x = (−1)ᵏ sin r and cos x = (−1)ᵏ cos r, for x = kπ + r.
func trigonometric(o op, x *Expr) *Expr {
	k, r := remainder(x, piHigh, piLow)
	r = Clamp(r, -2, 2) // matters only past 10¹⁵, where x no longer names an angle
	z := Sq(r)
	sin := Mul(series(z, 11, func(i int) float64 { return alternating(i) / factorial(2*i+1) }), r)
	cos := series(z, 11, func(i int) float64 { return alternating(i) / factorial(2*i) })
	odd := mulAdd(Round(Scale(0.5, k)), Const(-2), k)
	parity := mulAdd(Abs(odd), Const(-2), one)
	switch o {
	case opSin:
		return Mul(sin, parity)
	case opCos:
		return Mul(cos, parity)
	}
	return Div(sin, cos)
}

// arctangent uses atan x = θ + atan((x − tan θ)/(1 + x tan θ)) at θ = 0, π/4 or π/2.
func arctangent(x *Expr) *Expr {
	a := Abs(x)
	medium, large := Shift(a, 1-math.Sqrt2), Shift(a, -1-math.Sqrt2)
	choose := func(ifSmall, ifMedium, ifLarge *Expr) *Expr {
		return Select(large, ifLarge, Select(medium, ifMedium, ifSmall))
	}
	t := Div(choose(a, Shift(a, -1), Const(-1)), choose(one, Shift(a, 1), a))
	sum := series(Sq(t), 20, func(i int) float64 { return alternating(i) / float64(2*i+1) })
	y := mulAdd(sum, t, choose(zero, Const(math.Pi/4), Const(math.Pi/2)))
	return Select(Neg(x), Neg(y), y)
}

// reduceExp returns k and rest such that eˣ = 2ᵏ·(1 + rest).
func reduceExp(x *Expr) (k, rest *Expr) {
	k, r := remainder(x, ln2High, ln2Low)
	return k, Mul(series(r, 13, func(i int) float64 { return 1 / factorial(i+1) }), r)
}

// logarithm uses log x = k log 2 + 2 atanh((m−1)/(m+1)), for x = 2ᵏm with m near 1.
func logarithm(x *Expr) *Expr {
	k, m := primitive(opExponent, x), primitive(opMantissa, x)
	high := Shift(m, -math.Sqrt2)
	k, m = Select(high, Shift(k, 1), k), Select(high, Scale(0.5, m), m)
	s := Div(Shift(m, -1), Shift(m, 1))
	sum := series(Sq(s), 10, func(i int) float64 { return 2 / float64(2*i+1) })
	y := mulAdd(sum, s, Scale(math.Ln2, k))
	inf := Const(math.Inf(1))
	return Select(x, Select(Sub(inf, x), y, x), Select(Neg(x), Const(math.NaN()), Sub(x, inf)))
}
