package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/ebbctl/ebbctl/internal/lqr"
	"github.com/ebbctl/ebbctl/internal/parallel"
	"github.com/ebbctl/ebbctl/internal/suggest"
	"github.com/ebbctl/ebbctl/plant/problem"
)

const (
	maxUnknowns = 100
	// fewSegments are enough to find the way; only the last stage needs them all.
	fewSegments = 256
	// heldOutEvery says which segments are held out, unless there are logs to validate on.
	heldOutEvery = 5
)

// Settings say what to estimate.
type Settings struct {
	Params []string // by name; the problem's values are the first guesses
	Delay  bool     // estimate control.delay too
	// Segment is the segments' length in seconds. 0 chooses it from the plant and the logs.
	Segment float64
	// Validate holds logs to test the result on. Without any, every fifth segment is held out.
	Validate []*Log
}

// fitter is the state of one fit.
type fitter struct {
	*equations
	problem  *problem.Problem
	settings Settings

	tracks, validation []*track
	interval, duration float64 // the longest usual time between rows; that of all runs
	fewest             int     // rows in a segment

	guesses, values []float64 // of θ
	spread, noise   []float64 // per output: the standard deviation of its samples, and of its residuals

	modes    pace
	implicit bool
	longest  float64 // step of the integrator
	shooters map[bool]parallel.Scratch[shooter]
}

// Run fits the problem's model to the logs. The result does not depend on the number of cores.
func Run(ctx context.Context, p *problem.Problem, logs []*Log, s Settings) (*Result, error) {
	f, err := newFitter(p, logs, s)
	if err != nil {
		return nil, err
	}
	length, err := f.approach(ctx)
	if err != nil {
		return nil, err
	}
	fitted, heldOut := f.holdOut(length)
	if len(heldOut) == 0 {
		return nil, f.tooShort("validate on")
	}
	best, converged, err := f.finish(ctx, fitted)
	if err != nil {
		return nil, err
	}
	r := f.newResult(best, length, converged, len(fitted))
	if err := f.estimate(ctx, r, best); err != nil {
		return nil, err
	}
	return r, f.validate(ctx, r, heldOut, length)
}

func choose(p *problem.Problem, s Settings) (chosen []int, _ error) {
	names := p.Model.ParamNames()
	switch {
	case p.Model.F == nil:
		return nil, errors.New("the problem has no plant.dynamics to fit")
	case len(s.Params) == 0 && !s.Delay:
		return nil, fmt.Errorf("there is nothing to estimate; choose the delay, or params among %v", names)
	case len(s.Params) > maxUnknowns:
		return nil, fmt.Errorf("%d params are chosen; the limit is %d", len(s.Params), maxUnknowns)
	case !(s.Segment >= 0) || !finite(s.Segment):
		return nil, fmt.Errorf("a segment cannot be %v s long", s.Segment)
	}
	for _, name := range s.Params {
		i := slices.Index(names, name)
		if i < 0 {
			return nil, suggest.Unknown("param", name, names)
		}
		if slices.Contains(chosen, i) {
			return nil, fmt.Errorf("the param %s is chosen twice", name)
		}
		chosen = append(chosen, i)
	}
	return chosen, nil
}

func newFitter(p *problem.Problem, logs []*Log, s Settings) (*fitter, error) {
	chosen, err := choose(p, s)
	if err != nil {
		return nil, err
	}
	f := &fitter{problem: p, settings: s, shooters: map[bool]parallel.Scratch[shooter]{}}
	var outputs []string
	for _, name := range measurable(p) {
		var samples []float64
		for _, l := range logs {
			samples = append(samples, l.measured[name]...)
		}
		if samples = slices.DeleteFunc(samples, func(v float64) bool { return !finite(v) }); len(samples) > 0 {
			outputs, f.spread = append(outputs, name), append(f.spread, cmp.Or(stat.PopStdDev(samples, nil), 1))
		}
	}
	if outputs == nil {
		return nil, errors.New("there is no log to fit")
	}
	f.equations, f.noise = newEquations(p.Model, chosen, s.Delay, outputs), slices.Clone(f.spread)
	f.fewest = max(8, 4*len(p.Model.States)/len(outputs))
	for _, i := range chosen {
		f.guesses = append(f.guesses, p.Model.Params[i].Value)
	}
	if s.Delay {
		f.guesses = append(f.guesses, p.Delay)
	}
	f.values = f.guesses
	for _, l := range logs {
		f.tracks, f.interval = append(f.tracks, newTrack(l, p, outputs)), max(f.interval, l.interval)
		for _, run := range l.runs {
			f.duration += l.t[run.to-1] - l.t[run.from]
		}
	}
	for _, l := range s.Validate {
		f.validation = append(f.validation, newTrack(l, p, outputs))
	}
	return f, nil
}

func (f *fitter) delayOf(theta []float64) float64 {
	if f.settings.Delay {
		return theta[len(theta)-1]
	}
	return f.problem.Delay
}

func (f *fitter) cut(tracks []*track, seconds float64) []*segment {
	return cut(tracks, seconds, f.delayOf(f.values), f.fewest)
}

func (f *fitter) tooShort(purpose string) error {
	return fmt.Errorf("there is too little to %s: a segment takes %d rows without a gap, and a fit takes %d segments", purpose, f.fewest, heldOutEvery)
}

// useScheme picks the integrator for a plant of the given modes.
func (f *fitter) useScheme(modes pace) {
	f.modes, f.implicit, f.longest = modes, modes.fastest*f.interval > 8, min(1.01*f.interval, 1/modes.fastest)
	if f.implicit {
		f.longest = 1.01 * f.interval / 2
	}
	if _, ok := f.shooters[f.implicit]; !ok {
		program := f.compile(f.implicit)
		f.shooters[f.implicit] = parallel.NewScratch(func() *shooter { return &shooter{Batch: program.NewBatch()} })
	}
}

// fullLength is that of the last stage's segments: there should be count of them, short
// beside the task, and too short for an unstable mode to grow more than 150 times.
func (f *fitter) fullLength(p pace, count float64) float64 {
	length := cmp.Or(f.settings.Segment, min(f.duration/count, f.problem.Goal.Horizon/6))
	return max(min(length, 5/p.growth), float64(f.fewest)*f.interval)
}

// approach fits ever longer segments, and returns their full length. Short ones have
// no false minima however poor the guesses, and reveal the unmeasured states.
func (f *fitter) approach(ctx context.Context) (length float64, err error) {
	segments := f.cut(f.tracks, f.duration/fewSegments)
	if len(segments) < heldOutEvery {
		return 0, f.tooShort("fit")
	}
	f.useScheme(f.pace(segments))
	length = max(min(f.fullLength(f.modes, 20)/16, 2/f.modes.turning), float64(f.fewest)*f.interval)
	for stage := 0; stage == 0 || length < 0.6*f.fullLength(f.modes, 20); stage++ {
		explicit, longest := !f.implicit, f.longest
		if err := f.stage(ctx, length, stage < 2); err != nil {
			return 0, err
		}
		// If the integrator's stability may be what stopped the search, repeat it.
		if stage >= 8 || !explicit || f.modes.fastest*longest < 2 {
			length *= 4
		}
	}
	// In a short log, fewer and longer segments tell more, if the model follows them to within the noise.
	length, longer, noise := f.fullLength(f.modes, 20), f.fullLength(f.modes, 10), slices.Clone(f.noise)
	if err := f.smooth(ctx, f.tracks, longer); err != nil {
		return 0, err
	}
	if longer > length {
		err = f.stage(ctx, length, false)
		if floats.EqualFunc(f.noise, noise, func(now, before float64) bool { return now < 1.15*before }) {
			length = longer
		}
	}
	return length, err
}

// stage roughly fits a few segments of one length, and adapts the weights and the integrator.
func (f *fitter) stage(ctx context.Context, length float64, cautious bool) error {
	segments := f.cut(f.tracks, length)
	if len(segments) == 0 {
		return f.tooShort("fit")
	}
	p, err := f.evaluate(ctx, thin(segments, fewSegments), f.values, false)
	if err != nil {
		return err
	}
	if p, _, err = f.minimise(ctx, p, 1, cautious); err != nil {
		return err
	}
	if err := f.reveal(ctx, segments); err != nil {
		return err
	}
	f.reweigh(p, false)
	f.useScheme(f.pace(p.segments))
	return nil
}

func (f *fitter) holdOut(length float64) (fitted, heldOut []*segment) {
	segments := f.cut(f.tracks, length)
	if f.validation != nil {
		return segments, f.cut(f.validation, length)
	}
	for i, s := range segments {
		if i%heldOutEvery == heldOutEvery/2 {
			heldOut = append(heldOut, s)
		} else {
			fitted = append(fitted, s)
		}
	}
	return fitted, heldOut
}

// finish fits the segments until the weights and the integrator no longer move the result.
func (f *fitter) finish(ctx context.Context, segments []*segment) (p *point, converged bool, err error) {
	const rounds, tolerance = 6, 0.01
	for round := range rounds {
		before := f.values
		if p, err = f.evaluate(ctx, segments, f.values, false); err != nil {
			return nil, false, err
		}
		if p, converged, err = f.minimise(ctx, p, tolerance, false); err != nil {
			return nil, false, err
		}
		if round == rounds-1 || round > 0 && (!converged || negligible(p, minus(p.theta, before))) {
			break
		}
		if f.reweigh(p, true); round == 0 {
			if err := f.refine(ctx, p); err != nil {
				return nil, false, err
			}
		}
	}
	return p, converged, nil
}

// negligible reports whether a change of θ is within a third of a standard error, or the fifth digit.
func negligible(p *point, change []float64) bool {
	return floats.Dot(change, lqr.Apply(p.h, change)) < 0.1*p.variance() ||
		floats.EqualFunc(change, p.theta, func(d, v float64) bool { return math.Abs(d) <= 5e-5*math.Abs(v) })
}

// refine halves the integrator's step for as long as that changes the result.
func (f *fitter) refine(ctx context.Context, all *point) error {
	var coarse []float64
	for halvings := 0; ; halvings++ {
		p, err := f.evaluate(ctx, thin(all.segments, fewSegments/4), all.theta, false)
		if err != nil {
			return err
		}
		fine := newSpectrum(p.h, f.scale(p)).solve(p.g, 0)
		if coarse != nil && negligible(all, minus(fine, coarse)) {
			f.longest *= 2
			return nil
		}
		if halvings == 4 {
			return nil
		}
		coarse, f.longest = fine, f.longest/2
	}
}
