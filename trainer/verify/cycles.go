package verify

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/ebbctl/ebbctl/runtime/sim"
	"github.com/ebbctl/ebbctl/trainer/internal/exam"
)

// Cycles says what runs do long after the hold.
type Cycles struct {
	Seconds float64 `json:"seconds"` // the length of each run
	Runs    int     `json:"runs"`    // that were near the goal at the horizon
	Cycling int     `json:"cycling"` // of those, the ones that go on oscillating
	Leaving int     `json:"leaving"` // the ones that succeed, but end outside the tolerance

	// The largest oscillation, relative to the scale of its state or input.
	Signal     string  `json:"signal,omitzero"`
	PeakToPeak float64 `json:"peak_to_peak,omitzero"`
	Period     float64 `json:"period,omitzero"`
}

// dying is the most that an oscillation may keep of its size, from one window to the next, if it is to die out.
const dying = 0.95

// window is the time over which a motion's size is measured. A long run lasts
// three: one to arrive, and two to compare.
func (v *verifier) window() float64 { return max(v.Goal.Horizon+v.Goal.Hold, 20*v.Period()) }

// prolong runs cases for three windows, and records the last two.
func (v *verifier) prolong(ctx context.Context, cases []sim.Case) ([]recording, error) {
	return v.record(ctx, varied(cases, func(_ int, c *sim.Case) { c.Duration = 3 * v.window() }), v.window())
}

// near reports whether each state that matters is within two scales of the goal, and
// each angle within a radian: a pendulum that has fallen also comes to rest.
func (v *verifier) near(x []float64) bool {
	for _, i := range v.Matters {
		if offset := math.Abs(v.Offset(i, x[i])); !(offset <= 2*v.StateScale[i]) || v.Model.Angles[i] && offset > 1 {
			return false
		}
	}
	return true
}

func (v *verifier) findCycles(ctx context.Context) error {
	switch {
	case v.Goal.Samples != nil:
		return errSamples
	case !v.CanRest:
		return errNoRest
	}
	runs, err := v.prolong(ctx, v.cases[:min(probeRuns, len(v.cases))])
	if err != nil {
		return err
	}
	c, largest := &Cycles{Seconds: 3 * v.window()}, 0.0
	names, scales := slices.Concat(v.Model.States, v.Model.Inputs), slices.Concat(v.StateScale, v.InputScale)
	for k, run := range runs {
		succeeded := v.outcomes[k].Success
		if !succeeded && (!finite(run.Distance) || !v.near(run.Final)) {
			continue
		}
		c.Runs++
		if succeeded && !finite(run.Settled) {
			c.Leaving++
		}
		cycling := false
		for i, scale := range scales {
			if i < len(v.RestState) && !slices.Contains(v.Matters, i) {
				continue
			}
			size, ticks := oscillation(exam.Column(run.rows, i))
			if size > 1e-4*scale {
				if cycling = true; size/scale > largest {
					largest, c.Signal, c.PeakToPeak, c.Period = size/scale, names[i], size, ticks*v.Period()
				}
			}
		}
		if cycling {
			c.Cycling++
		}
	}
	if c.Runs == 0 {
		return inapplicable("no run came near the goal")
	}
	if v.result.Cycles = c; c.Cycling > 0 {
		v.warnf("There is a limit cycle: %d of %d runs go on oscillating at the goal.", c.Cycling, c.Runs)
	}
	if c.Leaving > 0 {
		v.warnf("%d of %d runs succeed, but are outside the tolerance after %s.", c.Leaving, c.Runs, seconds(c.Seconds))
	}
	return nil
}

// oscillation returns the size, peak to peak, and the period in ticks, of an
// oscillation that does not die from the first half of y to the second; or zeros.
func oscillation(y []float64) (size, period float64) {
	if len(y) < 4 {
		return 0, 0
	}
	early, late := y[:len(y)/2], y[len(y)/2:]
	size, mean := floats.Max(late)-floats.Min(late), stat.Mean(y, nil)
	var rises []int
	for k := 1; k < len(y); k++ {
		if y[k-1] < mean && y[k] >= mean {
			rises = append(rises, k)
		}
	}
	if len(rises) < 2 || !finite(size) || size <= dying*(floats.Max(early)-floats.Min(early)) {
		return 0, 0
	}
	return size, float64(rises[len(rises)-1]-rises[0]) / float64(len(rises)-1)
}

// stable reports whether two runs, nudged off the goal in opposite directions,
// come together again near it. Where they rest may be off the goal: a wrong
// parameter leaves an offset. Their difference shows a drift as well as a swing.
func (v *verifier) stable(ctx context.Context, vary func(*sim.Case)) (bool, error) {
	const nudge = 1e-3
	runs, err := v.prolong(ctx, varied(make([]sim.Case, 2), func(k int, c *sim.Case) {
		c.Start = slices.Clone(v.RestState)
		for _, i := range v.Matters { // unequal shares, lest the nudge miss a mode by symmetry
			c.Start[i] += float64(2*k-1) * nudge * v.StateScale[i] * (1 + math.Sin(float64(i))/2)
		}
		vary(c)
	}))
	if err != nil {
		return false, err
	}
	for _, run := range runs {
		if cutShort(run.Outcome) || slices.ContainsFunc(run.rows, func(x []float64) bool { return !v.near(x) }) {
			return false, nil
		}
	}
	var gaps [2]float64
	for k, a := range runs[0].rows {
		half := 2 * k / len(runs[0].rows)
		for _, i := range v.Matters {
			gaps[half] = max(gaps[half], math.Abs(a[i]-runs[1].rows[k][i])/v.StateScale[i])
		}
	}
	return gaps[1] < 1e-2*nudge || gaps[1] < dying*gaps[0] && gaps[1] < 100*nudge, nil
}
