package sim

import (
	"math"
	"slices"

	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/plant"
	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/runtime/loop"
)

// Referee is a world that judges the runs of a controller somewhere else, by the rules
// of [Trials]. A run lasts from a Write to the next Halt. It measures no cost or energy.
type Referee struct {
	loop.World
	score     *tally
	violation *expr.Scalar
	outcomes  []Outcome

	// Of the present run.
	running bool
	began   float64
	worst   float64
	err     error
}

// NewReferee wraps a world whose true state is that of the stepper, and takes over its hook.
func NewReferee(p *problem.Problem, w loop.World, s *plant.Stepper) *Referee {
	_, _, rests := p.Rest()
	r := &Referee{World: w, score: newTally(p, rests), violation: ofState(p, p.Violation(p.Model.X))}
	r.score.stepper = s
	s.SetHook(r.observe)
	return r
}

// Length returns the seconds that a run needs to be judged in full.
func (r *Referee) Length() float64 { return r.score.holdEnd }

// Outcomes returns those of the runs that have ended. One that was too short and had
// not failed yet is [Unfinished], and has a finite Settled if it was on course.
func (r *Referee) Outcomes() []Outcome { return slices.Clone(r.outcomes) }

// Read implements [loop.World].
func (r *Referee) Read(y []loop.Measurement, t float64) error {
	r.err = r.World.Read(y, t)
	return r.err
}

// Write implements [loop.World].
func (r *Referee) Write(u []float64) error {
	if s := r.score.stepper; !r.running {
		r.running, r.began, r.worst = true, s.Time, math.Inf(-1)
		r.score.begin()
		r.observe(s.Time, s.State)
	}
	return r.World.Write(u)
}

// Halt implements [loop.World].
func (r *Referee) Halt() error {
	if r.running {
		r.running = false
		t := r.score.stepper.Time - r.began
		o := r.score.verdict(t, r.worst, r.err)
		if o.Success && !reached(t, r.Length()) {
			o.Success, o.Reason = false, Unfinished
		}
		r.outcomes = append(r.outcomes, o)
	}
	return r.World.Halt()
}

func (r *Referee) observe(t float64, x []float64) {
	if !r.running {
		return
	}
	copy(r.violation.In[0], x)
	r.violation.Run()
	r.worst = max(r.worst, r.violation.Out[0][0])
	t -= r.began
	r.score.observe(t, x)
	if r.score.outcome.Final == nil && reached(t, r.score.problem.Goal.Horizon) {
		r.score.arrive(t, math.NaN(), math.NaN())
	}
	r.score.holding = r.score.holding && !reached(t, r.Length())
}

func reached(t, mark float64) bool { return t >= mark*(1-1e-9) }
