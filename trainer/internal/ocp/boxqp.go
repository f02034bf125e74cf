package ocp

import (
	"github.com/ebbctl/ebbctl/internal/algebra"
	"github.com/ebbctl/ebbctl/internal/expr"
)

// boxQP returns the d within [low, high] that minimises ½dᵀHd + gᵀd, for a
// positive definite H. It is the primal–dual active set method with masks for
// branches, so the derivative of d is the gain of the inputs that are free.
func boxQP(h matrix, g, low, high vector) vector {
	m := len(g)
	zero, one := expr.Const(0), expr.Const(1)
	clamp := func(d vector) vector {
		return algebra.Map(m, func(i int) *expr.Expr { return expr.Min(expr.Max(d[i], low[i]), high[i]) })
	}
	if m == 1 {
		return clamp(vector{expr.Neg(expr.Div(g[0], h[0][0]))})
	}
	d := algebra.Zeros(m)
	for range min(m+1, 4) {
		slope := algebra.Add(g, algebra.Apply(h, d))
		free, pinned := make(vector, m), make(vector, m)
		for i := range m {
			trial := expr.Sub(d[i], expr.Mul(slope[i], expr.Div(one, h[i][i])))
			below, above := expr.Sub(low[i], trial), expr.Sub(trial, high[i])
			free[i] = expr.Select(expr.Max(below, above), zero, one)
			pinned[i] = expr.Select(below, low[i], expr.Select(above, high[i], zero))
		}
		masked := algebra.Symmetric(m, func(i, j int) *expr.Expr {
			if i == j {
				return h[i][i]
			}
			return expr.Mul(free[i], free[j], h[i][j])
		})
		pull := algebra.Add(g, algebra.Apply(h, pinned))
		descent := algebra.Solver(masked)(algebra.Map(m, func(i int) *expr.Expr { return expr.Mul(free[i], pull[i]) }))
		d = algebra.Sub(pinned, descent)
	}
	return clamp(d)
}
