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
	Stalled         Reason = "did not reach a waypoint or a step in two horizons"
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

	Began float64 // when the last step to a moved goal did; the horizon counts from then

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
	record           func(row []float64)
	row              []float64
	ticks, saturated int64
}

func newJudge(pol *policy.Policy, p *problem.Problem, believed *plant.Model, moving bool) (*judge, error) {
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
	if moving {
		x = relative(p, controller)
		j.measure(x)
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
	_ = j.controller.Begin(c.Goal, c.Route) // Trials has checked them
	j.tick.Arm()
	j.begin()
	j.ticks, j.saturated = 0, 0
	err := j.travel(ctx)
	j.outcome.Began = float64(max(j.ticks-1, 0)) / j.controller.Rate()
	if j.controller.Stalled() {
		j.outcome.Reason = Stalled
	} else if err == nil {
		err = j.simulate(ctx, c.Duration)
	}
	j.outcome.Saturated = float64(j.saturated) / float64(max(1, j.ticks))
	return j.verdict(j.stepper.Time, j.stepper.Worst, err)
}

func (j *judge) running(ctx context.Context) bool { return j.stepper.Worst <= 0 && ctx.Err() == nil }

func (j *judge) step() error {
	if err := j.tick.Step(j.ticks, 0); err != nil {
		return err
	}
	if j.ticks++; j.controller.Saturated() {
		j.saturated++
	}
	return nil
}

// travel ticks until the controller has begun the last step to its last goal.
func (j *judge) travel(ctx context.Context) (err error) {
	for err == nil && j.controller.Travelling() && !j.controller.Stalled() && j.running(ctx) {
		err = j.step()
	}
	return err
}

// simulate ticks through the hold, and up to and including the time end. It stops the plant
// exactly at the horizon, the end of the hold and the end, which may all lie between ticks.
func (j *judge) simulate(ctx context.Context, end float64) (err error) {
	const atHorizon, atHoldEnd = 0, 1
	rate, began := j.controller.Rate(), j.outcome.Began
	end = max(end, began+j.holdEnd)
	stops, stop := [...]float64{began + j.problem.Goal.Horizon, began + j.holdEnd, end}, 0
	due := control.Ticks(stops[stop], rate) // the first tick that is not before the stop
	for err == nil && j.running(ctx) {
		t := float64(j.ticks) / rate
		for j.ticks >= due {
			if err := j.world.advance(min(stops[stop], t)); err != nil {
				return err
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
					err = j.tick.Step(j.ticks, 0)
				}
				return err
			}
			stop++
			due = control.Ticks(stops[stop], rate)
		}
		err = j.step()
	}
	return err
}

// log passes on the tick's row, with the true state in place of the measured one.
func (j *judge) log(row []float64) {
	if j.record != nil {
		j.row = append(j.row[:0], row...)
		copy(j.row[1:], j.world.State())
		j.record(j.row)
	}
}
