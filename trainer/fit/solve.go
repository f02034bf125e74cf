package fit

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

var errNoSegment = errors.New("the simulation diverges on every segment; check the first guesses, and the units of the log")

// point is the segments' costs at one θ.
type point struct {
	quadratic // their weighted sum; of infinite cost if one has diverged
	segments  []*segment
	shots     []*shot
	theta     []float64
}

func (p *point) sum() *point {
	p.quadratic = newQuadratic(len(p.theta))
	for i, s := range p.shots {
		if s == nil {
			p.cost = math.Inf(1)
			break
		}
		p.add(p.segments[i].weight, &s.quadratic)
	}
	return p
}

// levels returns each segment's mean square residual.
func (p *point) levels() []float64 {
	levels := make([]float64, len(p.shots))
	for i, s := range p.shots {
		levels[i] = s.variance()
	}
	return levels
}

// evaluate returns the point at theta of those segments that do not diverge.
func (f *fitter) evaluate(ctx context.Context, segments []*segment, theta []float64, trace bool) (*point, error) {
	starts := make([][]float64, len(segments))
	for i, s := range segments {
		starts[i] = s.start
	}
	shots, err := f.shoot(ctx, segments, starts, theta, trace)
	if err != nil {
		return nil, err
	}
	p := &point{theta: theta}
	for i, s := range shots {
		if s != nil {
			p.segments, p.shots = append(p.segments, segments[i]), append(p.shots, s)
		}
	}
	if p.shots == nil {
		return nil, errNoSegment
	}
	return p.sum(), nil
}

// move returns the point at theta, with the initial states following to first order.
func (f *fitter) move(ctx context.Context, p *point, theta []float64) (*point, error) {
	starts := make([][]float64, len(p.shots))
	for i, s := range p.shots {
		starts[i] = slices.Clone(s.start)
		for k, drift := range s.drift {
			floats.AddScaled(starts[i], p.theta[k]-theta[k], drift)
		}
	}
	shots, err := f.shoot(ctx, p.segments, starts, theta, false)
	return (&point{segments: p.segments, shots: shots, theta: theta}).sum(), err
}

// scale is the D of a point's spectrum. It is 0 for an unknown whose effect is only
// rounding, such as a mass that cancels.
func (f *fitter) scale(p *point) []float64 {
	scale := unitScale(p.diagonal)
	for k, guess := range f.guesses {
		if guess != 0 && scale[k] > 1e6*max(math.Abs(guess), math.Abs(p.theta[k])) {
			scale[k] = 0
		}
	}
	return scale
}

// minimise is Levenberg-Marquardt on θ, and makes the result the fitter's. It stops
// when what is left to gain is below tolerance, in variances of the estimate.
// If cautious, no param changes its sign or by more than a factor of 3 in a step:
// a mass must not jump across 0 while the guesses are poor.
func (f *fitter) minimise(ctx context.Context, p *point, tolerance float64, cautious bool) (_ *point, converged bool, _ error) {
	damping := 1e-6
	var costs []float64
	for try := range 80 {
		// Crawling along a valley that the logs barely slope changes nothing that they can tell.
		const window = 8
		costs = append(costs, p.cost)
		if converged = try >= window && costs[try-window] > p.cost && costs[try-window]-p.cost < p.variance(); converged {
			break
		}
		scale := f.scale(p)
		if last := len(scale) - 1; f.settings.Delay && p.theta[last] == 0 && newSpectrum(p.h, scale).solve(p.g, damping)[last] > 0 {
			scale[last] = 0 // the delay stays at its bound
		}
		curvature := newSpectrum(p.h, scale)
		step := curvature.solve(p.g, damping)
		enough := tolerance * p.variance()
		if converged = floats.Dot(p.g, curvature.solve(p.g, 0)) < enough; converged {
			break
		}
		trial, err := f.move(ctx, p, f.bound(minus(p.theta, step), p.theta, cautious))
		if err != nil {
			return nil, false, err
		}
		if saved := p.cost - trial.cost; saved > 0 {
			p, damping, converged = trial, damping/10, saved < enough/10
		} else {
			damping, converged = max(10*damping, 1e-6), floats.Dot(p.g, step) < enough
		}
		if converged {
			break
		}
	}
	f.values = p.theta
	for i, s := range p.segments {
		s.start = p.shots[i].start
	}
	return p, converged, nil
}

func (f *fitter) bound(theta, old []float64, cautious bool) []float64 {
	for k := range theta {
		if k == len(f.settings.Params) {
			theta[k] = max(0, min(theta[k], f.problem.Goal.Horizon/2))
		} else if cautious && f.guesses[k] != 0 {
			theta[k] = old[k] * max(1.0/3, min(theta[k]/old[k], 3))
		}
	}
	return theta
}

// reweigh sets each output's noise to the size of its residuals at p. If robust, segments
// far worse than the rest, as after a push or a collision, count for less.
func (f *fitter) reweigh(p *point, robust bool) {
	levels, limit := p.levels(), 4*quantile(0.75, p.levels())
	for j := range f.noise {
		var squares, count float64
		for i, s := range p.segments {
			if robust {
				s.weight = limit / max(limit, levels[i])
			}
			squares += s.weight * p.shots[i].squares[j]
			for _, y := range s.y[j][s.from:s.to] {
				if finite(y) {
					count++
				}
			}
		}
		if count > 0 {
			f.noise[j] = max(f.noise[j]*math.Sqrt(squares/count), 1e-4*f.spread[j])
		}
	}
}
