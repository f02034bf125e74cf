package learn

import (
	"github.com/ebbctl/ebbctl/internal/algebra"
	"github.com/ebbctl/ebbctl/internal/expr"
)

// TimeFeatures returns what the network of a timed law should see beside the
// state, if the law arrives at the given time and its paths have steps of h seconds.
func (s *Session) TimeFeatures(arrival, h float64) vector {
	toGo := expr.Max(expr.Sub(expr.Const(arrival), s.Args.T), expr.Const(0))
	// Errors shrink with the time to go, so errors over that time keep their detail to the end.
	pace := expr.Div(expr.Const(1), expr.Shift(toGo, arrival/12))
	return append(vector{toGo, expr.Log(expr.Shift(toGo, h))}, algebra.Scale(pace, s.GoalErrors(s.Args.X))...)
}

// StepsNeeded gives a path of so many seconds 60 steps, or more for a plant that swings or falls quickly.
func (s *Study) StepsNeeded(seconds float64) int {
	return int(min(max(60, 4*s.Natural()*seconds), 400))
}

// GoalProjector returns a function that moves a state, in place, to a point of
// the goal near it. Free states stay as they are. It is for one goroutine.
func (s *Study) GoalProjector() func(x []float64) {
	x := s.Model.X
	closer := x
	for _, e := range s.GoalErrors(x) {
		normal := algebra.Times(expr.Gradient(e, x), s.StateScale)
		square := expr.Shift(expr.Dot(normal, normal), 1e-30)
		// Nine tenths of a Newton step stay outside a box, where its normal is known.
		closer = algebra.Sub(closer, algebra.Scale(expr.Div(expr.Scale(0.9, e), square), algebra.Times(normal, s.StateScale)))
	}
	machine := expr.Compile(matrix{x}, matrix{closer}).NewScalar()
	return func(x []float64) {
		for range 8 {
			copy(machine.In[0], x)
			machine.Run()
			copy(x, machine.Out[0])
		}
	}
}
