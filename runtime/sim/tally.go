package sim

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/plant"
	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/runtime/control"
)

// tally keeps the score of a run, whoever drives it. Its times count from the run's start.
type tally struct {
	problem *problem.Problem
	stepper *plant.Stepper
	miss    *expr.Scalar // x -> the distance to the goal, in tolerances
	arrival *expr.Scalar // x -> the distance to the goal, the terminal cost
	holdEnd float64

	outcome Outcome
	holding bool // between the horizon and holdEnd
}

func newTally(p *problem.Problem, holds bool) *tally {
	j := &tally{problem: p, holdEnd: p.Goal.Horizon}
	if j.measure(p.Model.X); holds {
		j.holdEnd += p.Goal.Hold
	}
	return j
}

// measure has the goal applied to x, an expression of the true state.
func (j *tally) measure(x []*expr.Expr) {
	p := j.problem
	j.miss, j.arrival = ofState(p, p.Miss(x)), ofState(p, p.Distance(x), cmp.Or(p.TerminalCost(x), expr.Const(0)))
}

// relative returns the true state, relative to whatever goal the controller has at the time.
func relative(p *problem.Problem, c *control.Controller) []*expr.Expr {
	n := len(p.Model.X)
	return (&expr.Func{In: n, Out: n, F: c.Relative}).Call(p.Model.X)
}

func ofState(p *problem.Problem, out ...*expr.Expr) *expr.Scalar {
	return expr.Compile([][]*expr.Expr{p.Model.X}, [][]*expr.Expr{out}).NewScalar()
}

// begin starts a run from the stepper's state.
func (j *tally) begin() {
	inf, start := math.Inf(1), j.stepper.State
	j.outcome = Outcome{Cost: inf, Energy: inf, Distance: inf, Settled: inf, Low: slices.Clone(start), High: slices.Clone(start)}
	j.holding = false
	j.observe(0, start)
}

// verdict ends the run at the time t. The largest value of the problem's Violation was worst.
func (j *tally) verdict(t, worst float64, err error) Outcome {
	o := j.outcome
	if o.Duration = t; o.Final == nil {
		o.Final = slices.Clone(j.stepper.State)
	}
	if reason := j.cutShort(worst, err); reason != "" {
		o.Reason, o.Fault, o.Settled = reason, err, math.Inf(1)
	}
	o.Success = o.Reason == ""
	return o
}

// observe sees the true state after every substep.
func (j *tally) observe(t float64, x []float64) {
	o := &j.outcome
	for i, v := range x {
		j.miss.In[0][i] = v
		if v < o.Low[i] {
			o.Low[i] = v
		} else if v > o.High[i] {
			o.High[i] = v
		}
	}
	if j.miss.Run(); j.miss.Out[0][0] <= 1 {
		o.Settled = min(o.Settled, t)
		return
	}
	o.Settled = math.Inf(1)
	if j.holding && o.Reason == "" {
		o.Reason = LeftGoal
	}
}

// arrive takes stock at the horizon.
func (j *tally) arrive(t, runningCost, energy float64) {
	o := &j.outcome
	o.Final = slices.Clone(j.stepper.State)
	copy(j.arrival.In[0], o.Final)
	j.arrival.Run()
	o.Distance, o.Cost, o.Energy = j.arrival.Out[0][0], runningCost+j.arrival.Out[0][1], energy
	if j.observe(t, o.Final); math.IsInf(o.Settled, 1) {
		o.Reason = MissedGoal
	}
	j.holding = true
}

// cutShort returns the reason why the run ended early, if it did.
func (j *tally) cutShort(worst float64, err error) Reason {
	o := &j.outcome
	for i, limit := range j.problem.StateLimits {
		if x := j.stepper.State[i]; min(x, o.Low[i]) < limit.Low || max(x, o.High[i]) > limit.High {
			return CrossedLimit
		}
	}
	switch violated := worst > 0; {
	case violated && len(j.problem.Obstacles) > 0:
		return TouchedObstacle
	case violated: // within a substep
		return CrossedLimit
	case errors.Is(err, plant.ErrDiverged) || math.IsNaN(worst):
		return Diverged
	case err != nil:
		return Tripped
	}
	return ""
}
