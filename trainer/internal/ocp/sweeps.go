package ocp

import (
	"slices"

	"github.com/ebbctl/ebbctl/internal/algebra"
	"github.com/ebbctl/ebbctl/internal/expr"
)

// The graphs of iterative LQR. V is the cost to go, and Q(x, u) = Stage + V(Next).

// The groups of inputs and outputs of the programs, in order.
const (
	inX = iota
	inParam
	inU       // the nominal input
	inSetting // the damping of a backward step; the step length of a forward one
	inModel   // V of the next step, going backward; the local model, going forward
	inNominal // the nominal state of a forward step
)

const (
	outCost  = iota // the cost of the step, and a second number that each program describes
	outValue        // going backward: V's gradient, then the lower triangle of its Hessian
	outLocal

	outNext  = outValue // going forward
	outInput = outLocal
)

// local is the model of Q around one step of a path: all that the best input
// at a nearby state depends on.
type local struct {
	qu       vector
	quu, qux matrix
}

func (t *Task) localSize() int {
	n, m := len(t.X), len(t.U)
	return m + m*(m+1)/2 + m*n
}

func (t *Task) valueSize() int { return len(t.X) * (len(t.X) + 3) / 2 }

func (l local) flatten() vector {
	return slices.Concat(l.qu, algebra.Lower(l.quu), algebra.Flatten(l.qux))
}

func (t *Task) unflatten(entries vector) local {
	n, m := len(t.X), len(t.U)
	return local{
		qu:  entries[:m],
		quu: algebra.FromLower(m, entries[m:]),
		qux: slices.Collect(slices.Chunk(entries[len(entries)-m*n:], n)),
	}
}

// correction returns the change of t.U that is best, by the model, at the state
// x, which is offset from the nominal one. length shortens the model's own step.
func (t *Task) correction(l local, x, offset vector, length *expr.Expr) vector {
	slope := algebra.Add(algebra.Scale(length, l.qu), algebra.Apply(l.qux, offset))
	low, high := expr.Substitute(t.Low, t.X, x), expr.Substitute(t.High, t.X, x)
	return boxQP(l.quu, slope, algebra.Sub(low, t.U), algebra.Sub(high, t.U))
}

// arrived is positive where a path may end early.
func (t *Task) arrived(x vector) *expr.Expr {
	if t.Tail == nil {
		return expr.Const(0)
	}
	return expr.Substitute(vector{t.Tail.Arrived}, t.X, x)[0]
}

// compileEnd gives V at a path's last state. Its second cost says whether that has arrived.
func (t *Task) compileEnd() *expr.Program {
	cost := t.Terminal.Value()
	value := slices.Concat(expr.Gradient(cost, t.X), algebra.Lower(t.Terminal.Curvature(t.X)))
	return expr.Compile(matrix{t.X, t.Param}, matrix{{cost, t.arrived(t.X)}, value})
}

// compileBackward carries V back one step. Its second cost is the change that the model expects.
func (t *Task) compileBackward() *expr.Program {
	n, m := len(t.X), len(t.U)
	z, scale := slices.Concat(t.X, t.U), slices.Concat(t.StateScale, t.InputScale)
	damping, next := expr.Var("damping"), expr.Vars("V", t.valueSize())
	vx, vxx := next[:n], algebra.FromLower(n, next[n:])

	cost, curvature := t.Stage.Value(), t.Stage.Curvature(z)
	columns := algebra.Transpose(expr.Jacobian(t.Next, z))
	weighted := make(matrix, n+m)
	for j, column := range columns {
		weighted[j] = algebra.Apply(vxx, column)
	}
	qz := algebra.Add(expr.Gradient(cost, z), algebra.Apply(columns, vx))
	qzz := algebra.Symmetric(n+m, func(i, j int) *expr.Expr {
		entry := expr.Add(curvature[i][j], expr.Dot(columns[j], weighted[i]))
		if i == j {
			entry = expr.Add(entry, expr.Scale(1/(scale[i]*scale[i]), damping))
		}
		return entry
	})
	l := local{qu: qz[n:]}
	for _, row := range qzz[n:] {
		l.qux, l.quu = append(l.qux, row[:n]), append(l.quu, row[n:])
	}

	// The step k and the gain K are the correction and its derivative at the nominal state.
	offset := expr.Vars("offset", n)
	correction := t.correction(l, algebra.Add(t.X, offset), offset, expr.Const(1))
	law := expr.Substitute(slices.Concat(correction, algebra.Flatten(algebra.Transpose(expr.Jacobian(correction, offset)))), offset, algebra.Zeros(n))
	step, gainT := law[:m], slices.Collect(slices.Chunk(law[m:], m))

	qxu := algebra.Transpose(l.qux)
	residual := algebra.Add(l.qu, algebra.Apply(l.quu, step))
	gradient := algebra.Add(qz[:n], algebra.Add(algebra.Apply(gainT, residual), algebra.Apply(qxu, step)))
	residuals := make(matrix, n)
	for j := range residuals {
		residuals[j] = algebra.Add(qxu[j], algebra.Apply(l.quu, gainT[j]))
	}
	hessian := algebra.Symmetric(n, func(i, j int) *expr.Expr {
		return expr.Add(qzz[i][j], expr.Dot(gainT[i], residuals[j]), expr.Dot(qxu[i], gainT[j]))
	})
	expected := expr.Scale(0.5, expr.Dot(step, algebra.Add(l.qu, residual)))
	return expr.Compile(
		matrix{t.X, t.Param, t.U, {damping}, next},
		matrix{{cost, expected}, slices.Concat(gradient, algebra.Lower(hessian)), l.flatten()})
}

// compileForward takes one step under the local law. Its second cost says whether that step arrives.
func (t *Task) compileForward() *expr.Program {
	n := len(t.X)
	length, model, nominal := expr.Var("length"), expr.Vars("Q", t.localSize()), expr.Vars("nominal", n)
	u := algebra.Add(t.U, t.correction(t.unflatten(model), t.X, algebra.Difference(t.X, nominal, t.Angles), length))
	step := expr.Substitute(append(slices.Clone(t.Next), t.Stage.Value()), t.U, u)
	return expr.Compile(
		matrix{t.X, t.Param, t.U, {length}, model, nominal},
		matrix{{step[n], t.arrived(step[:n])}, step[:n], u})
}
