package problem

import (
	"math"
	"slices"

	"github.com/ebbctl/ebbctl/internal/expr"
)

// Wrap returns x with each angle within π of the goal's value, or of 0 if the goal has none.
func (p *Problem) Wrap(x []*expr.Expr) []*expr.Expr {
	wrapped := slices.Clone(x)
	for i, center := range p.Goal.center {
		if p.Model.Angles[i] {
			wrapped[i] = expr.Shift(expr.Wrap(expr.Shift(x[i], -center)), center)
		}
	}
	return wrapped
}

// at returns e with wrapped angles and nominal params; nil if e is.
func (p *Problem) at(e *expr.Expr, x, u []*expr.Expr) *expr.Expr {
	if e == nil {
		return nil
	}
	return p.Model.Bind([]*expr.Expr{e}, p.Wrap(x), u, nil)[0]
}

// RunningCost returns cost.running at (x, u), or nil if there is none.
func (p *Problem) RunningCost(x, u []*expr.Expr) *expr.Expr { return p.at(p.Cost.Running, x, u) }

// TerminalCost returns cost.terminal at x, or nil if there is none.
func (p *Problem) TerminalCost(x []*expr.Expr) *expr.Expr { return p.at(p.Cost.Terminal, x, nil) }

// Outputs returns what the columns of a goal's samples measure at x.
func (p *Problem) Outputs(x []*expr.Expr) []*expr.Expr {
	return p.Model.Bind(p.Goal.Outputs, p.Wrap(x), nil, nil)
}

// offsets returns how far x is from the goal's surface or from the target, in the states' own units, and the tolerance of each entry.
func (p *Problem) offsets(x []*expr.Expr, target []Range) (offsets []*expr.Expr, tolerances []float64) {
	if p.Goal.Surface != nil {
		return []*expr.Expr{p.at(p.Goal.Surface, x, nil)}, []float64{p.Goal.Tolerance}
	}
	for i, r := range target {
		if r.Kind == Free {
			continue
		}
		offset := expr.Shift(x[i], -r.Mean)
		if p.Model.Angles[i] {
			offset = expr.Wrap(offset)
		}
		if r.Kind == Uniform {
			offset = expr.Sub(offset, expr.Clamp(offset, r.Low-r.Mean, r.High-r.Mean))
		}
		offsets, tolerances = append(offsets, offset), append(tolerances, p.Goal.tolerance(i))
	}
	return offsets, tolerances
}

func (g *Goal) tolerance(state int) float64 {
	if g.Tolerances != nil {
		return g.Tolerances[state]
	}
	return g.Tolerance
}

// leeway is how far each state may be off its goal, all at once, within half the tolerance.
func (g *Goal) leeway(state int) float64 {
	share := 0.5
	if g.Tolerances == nil {
		share /= math.Sqrt(float64(len(g.State)))
	}
	return share * g.tolerance(state)
}

// GoalErrors returns the signed errors of x, each over its tolerance: one for
// each state of the goal, which is 0 inside a target box; one for a surface;
// none for samples. They are what a law should zero, so for a goal on a state
// limit they vanish a little inside it.
func (p *Problem) GoalErrors(x []*expr.Expr) []*expr.Expr { return p.errorsFrom(x, p.Goal.aim) }

func (p *Problem) errorsFrom(x []*expr.Expr, target []Range) []*expr.Expr {
	errs, tolerances := p.offsets(x, target)
	for i, e := range errs {
		errs[i] = expr.Scale(1/tolerances[i], e)
	}
	return errs
}

// Miss is at most 1 where x is within tolerance. It is the Euclidean norm of
// the errors over their tolerance, or their largest size if the tolerance is a table.
func (p *Problem) Miss(x []*expr.Expr) *expr.Expr {
	errs := p.errorsFrom(x, p.Goal.State)
	if p.Goal.Tolerances == nil {
		return norm(errs)
	}
	for i, e := range errs {
		errs[i] = expr.Abs(e)
	}
	return largest(errs)
}

// Distance returns the Euclidean distance from x to the goal, in the states'
// own units. It is 0 for a goal of samples.
func (p *Problem) Distance(x []*expr.Expr) *expr.Expr {
	offsets, _ := p.offsets(x, p.Goal.State)
	return norm(offsets)
}

// Violation is positive where x has crossed a state limit or is in an obstacle.
// It is the depth past the nearest boundary, or the constant -1 if there is none.
func (p *Problem) Violation(x []*expr.Expr) *expr.Expr {
	var depths []*expr.Expr
	for i, limit := range p.StateLimits {
		depths = append(depths, limit.excesses(x[i])...)
	}
	for _, o := range p.Obstacles {
		depths = append(depths, expr.Neg(o.Distance(x)))
	}
	if depths == nil {
		return expr.Const(-1)
	}
	return largest(depths)
}

// excesses returns how far v is past each finite end.
func (i Interval) excesses(v *expr.Expr) []*expr.Expr {
	var es []*expr.Expr
	if !math.IsInf(i.Low, 0) {
		es = append(es, expr.Sub(expr.Const(i.Low), v))
	}
	if !math.IsInf(i.High, 0) {
		es = append(es, expr.Shift(v, -i.High))
	}
	return es
}

func largest(es []*expr.Expr) *expr.Expr {
	top := es[0]
	for _, e := range es[1:] {
		top = expr.Max(top, e)
	}
	return top
}

// norm returns the Euclidean norm, with the derivative 0 at 0.
func norm(es []*expr.Expr) *expr.Expr {
	sum := expr.Dot(es, es)
	return expr.Div(sum, expr.Sqrt(expr.Shift(sum, 1e-200)))
}
