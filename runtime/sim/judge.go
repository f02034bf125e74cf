package sim

import (
	"cmp"
	"context"
	"math"

	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/plant"
	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/control"
	"github.com/ebbctl/ebbctl/runtime/loop"
)

// Reason says why a run failed.
type Reason string

// The reasons. All but the first two end a run at once.
const (
	MissedGoal      Reason = "outside the tolerance at the horizon"
	LeftGoal        Reason = "left the tolerance during the hold"
	CrossedLimit    Reason = "crossed a state limit"
	TouchedObstacle Reason = "touched an obstacle"
	Diverged        Reason = "the plant diverged"
	Tripped         Reason = "a guard switched off"
	Unfinished      Reason = "switched off before the end of the hold" // only from a [Referee]
)

// Outcome is the result of one run.
//
// A run succeeds if it is within tolerance at the horizon and through the hold, and
// has at no time crossed a state limit, touched an obstacle or tripped a guard. A
// goal of samples has no tolerance; it is judged on the Final states of many runs.
type Outcome struct {
	Success bool
	Reason  Reason // empty on success
	Fault   error  // what switched the outputs off, if anything did

	// At the horizon. A run that ended earlier has +Inf for the numbers, and its last state.
	Cost     float64 // the running cost over the horizon, plus the terminal cost
	Energy   float64 // ∫|u|² dt
	Distance float64 // to the goal, in the states' own units
	Final    []float64

	// Over the whole run.
	Duration  float64
	Settled   float64   // the time from which it stayed within tolerance; +Inf if it ended outside
	Low, High []float64 // the envelope of the states
	Saturated float64   // the share of ticks with an input at a limit
}

// judge runs cases one after another.
type judge struct {
	*tally
	world      *World
	controller *control.Controller
	tick       *loop.Tick

	// Of the present run.
	record func(row []float64)
	row    []float64
}

func newJudge(pol *policy.Policy, p *problem.Problem, believed *plant.Model) (*judge, error) {
	controller, err := control.New(pol, control.Settings{Rate: p.Rate, Model: believed})
	if err != nil {
		return nil, err
	}
	x, u, zero := p.Model.X, p.Model.U, expr.Const(0)
	j := &judge{tally: newTally(p, pol.Hold > 0), controller: controller}
	watch := p.Violation(x)
	if _, constant := watch.Constant(); constant {
		watch = nil
	}
	j.world = newWorld(p, p.Rate, pol.Rest, plant.StepperSettings{
		Integrands: []*expr.Expr{cmp.Or(p.RunningCost(x, u), zero), expr.Dot(u, u)},
		Watch:      watch,
		Hook:       j.observe,
	})
	j.stepper = j.world.stepper
	if j.tick, err = loop.NewTick(loop.Config{Problem: p, Controller: controller, World: j.world, Log: j.log}); err != nil {
		return nil, err
	}
	return j, nil
}

func (j *judge) run(ctx context.Context, c *Case) Outcome {
	j.record = c.Record
	j.world.reset(c)
	j.tick.Arm()
	j.begin()
	ticks, saturated, err := j.simulate(ctx, max(j.holdEnd, c.Duration))
	j.outcome.Saturated = float64(saturated) / float64(max(1, ticks))
	return j.verdict(j.stepper.Time, j.stepper.Worst, err)
}

// simulate ticks up to and including the time end. It stops the plant exactly at
// the horizon, the end of the hold and the end, which may all lie between ticks.
func (j *judge) simulate(ctx context.Context, end float64) (ticks, saturated int64, err error) {
	const atHorizon, atHoldEnd = 0, 1
	stops, stop := [...]float64{j.problem.Goal.Horizon, j.holdEnd, end}, 0
	rate := j.controller.Rate()
	due := control.Ticks(stops[stop], rate) // the first tick that is not before the stop
	for n := int64(0); j.world.stepper.Worst <= 0 && ctx.Err() == nil; n++ {
		t := float64(n) / rate
		for n == due {
			if err := j.world.advance(min(stops[stop], t)); err != nil {
				return n, saturated, err
			}
			switch stop {
			case atHorizon:
				if s := j.stepper; s.Worst <= 0 {
					j.arrive(s.Time, s.Integrals[0], s.Integrals[1])
				}
			case atHoldEnd:
				j.holding = false
			default:
				if math.Abs(t-end) < 1e-9*end { // the log ends with the last state
					err = j.tick.Step(n, 0)
				}
				return n, saturated, err
			}
			stop++
			due = control.Ticks(stops[stop], rate)
		}
		if err := j.tick.Step(n, 0); err != nil {
			return n, saturated, err
		}
		if ticks++; j.controller.Saturated() {
			saturated++
		}
	}
	return ticks, saturated, nil
}

// log passes on the tick's row, with the true state in place of the measured one.
func (j *judge) log(row []float64) {
	if j.record != nil {
		j.row = append(j.row[:0], row...)
		copy(j.row[1:], j.world.State())
		j.record(j.row)
	}
}
