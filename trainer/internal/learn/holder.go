package learn

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/ebbctl/ebbctl/internal/algebra"
	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/internal/lqr"
	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/policy"
)

// StaysPut reports whether the resting input is enough to keep the plant where
// it has arrived, as for a parked car: no error grows much during the hold.
func (s *Study) StaysPut() bool {
	a, b := s.ScaledLinear()
	flow, _ := lqr.Sample(a, b, max(s.Goal.Hold, s.Goal.Horizon))
	growth := mat.Norm(flow, math.Inf(1))
	damped := len(lqr.Reachable(a, b)) < len(s.Matters) && growth < 1.5+s.Goal.Horizon/4
	if s.Goal.State == nil || slices.ContainsFunc(s.Goal.State, func(r problem.Range) bool { return r.Kind == problem.Uniform }) {
		// In a set, the point of arrival need not be an equilibrium for the resting input.
		return growth < 1.5 && mat.Norm(a, 1) == 0
	}
	return growth < 1.5 || damped
}

// Holder returns a linear law for after the horizon, as policy.Law describes.
// It holds the plant at the equilibrium nearest to where it arrived.
func (s *Study) Holder() (*expr.Listing, error) {
	n, m, k := len(s.RestState), len(s.RestInput), len(s.Matters)
	a, b := s.ScaledLinear()
	// A state is held the more firmly, and given up the less, the tighter its tolerance.
	slack := make([]float64, k)
	for row, i := range s.Matters {
		slack[row] = math.Sqrt(min(1, s.Tolerance(i)/s.StateScale[i]))
	}
	loose := mat.NewDiagDense(k, slack)
	phi, gamma := lqr.Sample(a, b, s.Period())
	// A slight discount lets the design ignore what no input reaches.
	phi.Scale(math.Exp(-0.1*s.Period()/s.Goal.Horizon), phi)
	design, err := lqr.Problem{A: phi, B: gamma, Q: lqr.PseudoInverse(lqr.Product(loose, loose), 0), R: lqr.Identity(m)}.Discrete()
	if err != nil {
		return nil, err
	}

	x, latched := expr.Vars("x", n), expr.Vars("latched", n)
	aim := slices.Clone(latched)
	for i, r := range s.Goal.State {
		if r.Kind == problem.Fixed {
			aim[i] = expr.Const(r.Mean)
		}
	}
	// One Newton step, the shortest, from there to an equilibrium.
	var slopes mat.Dense
	slopes.Augment(lqr.Product(a, loose), b)
	drift := Pick(algebra.Over(s.rateAtRest(aim), s.StateScale), s.Matters)
	step := algebra.Apply(algebra.Consts(lqr.PseudoInverse(&slopes, 1e-9)), drift)
	offsets := algebra.Add(Pick(algebra.Over(algebra.Difference(x, aim, s.Model.Angles), s.StateScale), s.Matters), algebra.Times(step[:k], slack))
	push := algebra.Add(step[k:], algebra.Apply(algebra.Consts(design.K), offsets))
	return Listing(slices.Concat(x, latched), algebra.Sub(expr.Consts(s.RestInput), algebra.Times(push, s.InputScale)))
}

// rateAtRest returns ẋ under the resting input. A plant written in Go cannot be
// stored in a law, so its linearisation stands in.
func (s *Study) rateAtRest(x vector) vector {
	rates := s.Model.Bind(s.Frictionless(s.Model.F), x, expr.Consts(s.RestInput), nil)
	if _, err := expr.List(s.Model.X, s.Model.Rates(nil, expr.Consts(s.RestInput), nil)); err != nil {
		a, _ := s.Linearise(nil)
		return algebra.Apply(algebra.Consts(a), s.Offsets(x))
	}
	return rates
}

// Unrest returns the part of ẋ that no input can cancel, as the share of each
// state's tolerance that it would use up during the hold. A plant that arrives
// with none can stay.
func (s *Study) Unrest(x vector) vector {
	_, b := s.Linearise(nil)
	reach := make([]float64, len(s.RestState))
	for i := range reach {
		reach[i] = min(s.Tolerance(i), s.StateScale[i]) / max(s.Goal.Hold, s.Period())
	}
	b = Keep(b, s.Matters, Indices(len(s.RestInput)), reach, s.InputScale)
	rates := Pick(algebra.Over(s.Model.Bind(s.Frictionless(s.Model.F), x, expr.Consts(s.RestInput), nil), reach), s.Matters)
	return algebra.Sub(rates, algebra.Apply(algebra.Consts(lqr.Product(b, lqr.PseudoInverse(b, 1e-9))), rates))
}

// AfterHorizon gives a timed law what it does once it has arrived: it rests, or
// holds the plant if resting would not, and starts again when pushed off the goal.
func (s *Study) AfterHorizon(law *policy.Law) (err error) {
	if !s.CanRest {
		return nil
	}
	if !s.StaysPut() {
		if law.Holder, err = s.Holder(); err != nil && !errors.Is(err, lqr.ErrUnstabilisable) {
			return err
		}
	}
	law.Restart, err = Listing(s.Model.X, vector{expr.Shift(s.Miss(s.Model.X), -1)})
	return err
}
