package plant

import (
	"math"
	"slices"

	"github.com/ebbctl/ebbctl/internal/algebra"
	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/internal/suggest"
)

// Param is a named constant of a model, with its nominal value.
type Param struct {
	Name  string
	Value float64
}

// Define is a named expression over a model's states, inputs and params.
type Define struct {
	Name string
	Expr *expr.Expr
}

// Model is a plant's names and equations. It is safe to share once built.
type Model struct {
	States, Inputs []string
	Angles         []bool            // per state: whether it lives on a circle
	Units          map[string]string // labels, by name
	Params         []Param
	// Defines are the named subexpressions. A param that is written in terms of
	// others is here too, as its variable plus what changes in those others add.
	Defines []Define

	X, U, P []*expr.Expr // the variables of the states, inputs and params
	F       []*expr.Expr // ẋ in X, U and P; nil if the dynamics are unknown
}

// NewModel returns a model with its variables, and as yet no dynamics.
func NewModel(states, inputs []string, params []Param) *Model {
	m := &Model{States: states, Inputs: inputs, Params: params, Angles: make([]bool, len(states))}
	m.X, m.U, m.P = variables(states), variables(inputs), variables(m.ParamNames())
	return m
}

func variables(names []string) []*expr.Expr {
	vars := make([]*expr.Expr, len(names))
	for i, name := range names {
		vars[i] = expr.Var(name)
	}
	return vars
}

// ParamNames returns the names of the params.
func (m *Model) ParamNames() []string {
	names := make([]string, len(m.Params))
	for i, p := range m.Params {
		names[i] = p.Name
	}
	return names
}

// Values returns the nominal values of the params.
func (m *Model) Values() []float64 {
	values := make([]float64, len(m.Params))
	for i, p := range m.Params {
		values[i] = p.Value
	}
	return values
}

// Bind returns es, which are in X, U and P, at (x, u, p). A nil x or u stays
// X or U, and a nil p means the nominal values.
func (m *Model) Bind(es, x, u, p []*expr.Expr) []*expr.Expr {
	if es == nil {
		return nil
	}
	if x == nil {
		x = m.X
	}
	if u == nil {
		u = m.U
	}
	if p == nil {
		p = expr.Consts(m.Values())
	}
	return expr.Substitute(es, slices.Concat(m.X, m.U, m.P), slices.Concat(x, u, p))
}

// Rates returns ẋ at (x, u, p), with nil as in Bind.
func (m *Model) Rates(x, u, p []*expr.Expr) []*expr.Expr { return m.Bind(m.F, x, u, p) }

// Parse reads a user's expression over the states, inputs, params and defines.
func (m *Model) Parse(src string) (*expr.Expr, error) { return expr.Parse(src, m.Lookup) }

// Lookup returns what a name means in an expression.
func (m *Model) Lookup(name string) (*expr.Expr, error) {
	for _, d := range m.Defines {
		if d.Name == name {
			return d.Expr, nil
		}
	}
	if i := slices.Index(m.States, name); i >= 0 {
		return m.X[i], nil
	}
	if i := slices.Index(m.Inputs, name); i >= 0 {
		return m.U[i], nil
	}
	if i := slices.IndexFunc(m.Params, func(p Param) bool { return p.Name == name }); i >= 0 {
		return m.P[i], nil
	}
	return nil, suggest.Unknown("name", name, append(m.Names(), "pi"))
}

// Names returns every name that Lookup knows.
func (m *Model) Names() []string {
	params := m.ParamNames()
	names := slices.Concat(m.States, m.Inputs, params)
	for _, d := range m.Defines {
		if !slices.Contains(params, d.Name) {
			names = append(names, d.Name)
		}
	}
	return names
}

// RK4 returns the state one classical Runge-Kutta step of length h after x, for ẋ = f(x).
func RK4(f func(x []*expr.Expr) []*expr.Expr, x []*expr.Expr, h *expr.Expr) []*expr.Expr {
	along := func(length *expr.Expr, slope []*expr.Expr) []*expr.Expr {
		y := make([]*expr.Expr, len(x))
		for i := range y {
			y[i] = expr.Add(x[i], expr.Mul(length, slope[i]))
		}
		return y
	}
	half := expr.Scale(0.5, h)
	k1 := f(x)
	k2 := f(along(half, k1))
	k3 := f(along(half, k2))
	k4 := f(along(h, k3))
	sum := make([]*expr.Expr, len(x))
	for i := range sum {
		sum[i] = expr.Add(k1[i], expr.Scale(2, expr.Add(k2[i], k3[i])), k4[i])
	}
	return along(expr.Scale(1.0/6, h), sum)
}

// Rosenbrock2 is like [RK4] for stiff plants. It is the L-stable Rosenbrock method of order 2:
//
//	Wk₁ = f(x)    Wk₂ = f(x + hk₁) − 2k₁    x⁺ = x + h(3k₁ + k₂)/2    W = I − γh∂f/∂x
func Rosenbrock2(f func(x []*expr.Expr) []*expr.Expr, x []*expr.Expr, h *expr.Expr) []*expr.Expr {
	const gamma = 1 - 1/math.Sqrt2
	at := expr.Vars("x", len(x))
	slopes := expr.Substitute(algebra.Flatten(expr.Jacobian(f(at), at)), at, x)
	w := slices.Collect(slices.Chunk(algebra.Scale(expr.Scale(-gamma, h), slopes), len(x)))
	for i := range w {
		w[i][i] = expr.Shift(w[i][i], 1)
	}
	solve := algebra.Solver(w)
	k1 := solve(f(x))
	k2 := solve(algebra.Sub(f(algebra.Add(x, algebra.Scale(h, k1))), algebra.Add(k1, k1)))
	return algebra.Add(x, algebra.Scale(expr.Scale(0.5, h), algebra.Add(algebra.Scale(expr.Const(3), k1), k2)))
}
