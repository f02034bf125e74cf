package fit

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	confidence = 0.95
	// maxBlocks bounds the jackknife's blocks, so that in a long log they outlast slow disturbances.
	maxBlocks = 40
	// vague is the margin, as a share of the value, above which an estimate gets a warning.
	vague = 0.25
)

// estimate gives the result its values and their intervals.
func (f *fitter) estimate(ctx context.Context, r *Result, p *point) error {
	scale := f.scale(p)
	curvature := newSpectrum(p.h, scale)
	jackknifed, blocks := jackknife(p, scale)
	pull, err := f.feedbackPull(ctx, p, scale)
	if err != nil {
		return err
	}
	bias := curvature.solve(pull, 0)
	student := distuv.StudentsT{Sigma: 1, Nu: float64(max(1, blocks-1))}
	for k, value := range p.theta {
		unit := make([]float64, len(scale))
		unit[k] = 1
		white := curvature.solve(unit, 0)[k] * p.variance() // were the residuals independent
		deviation, shift := math.Sqrt(max(jackknifed[k], white)), math.Abs(bias[k])*p.variance()
		margin := max(student.Quantile((1+confidence)/2)*deviation, student.Quantile(confidence)*deviation+shift)
		if curvature.undetermined(k) {
			margin = math.Inf(1)
		}
		e := Estimate{Name: "control.delay", Guess: f.guesses[k], Value: value, Margin: margin}
		if k < len(f.settings.Params) {
			e.Name = f.settings.Params[k]
		}
		r.Estimates = append(r.Estimates, e)
	}
	r.warnOfEstimates(p, scale)
	return nil
}

// jackknife returns the variance of each unknown from how it moves when a block of
// neighbouring segments is left out. That holds however residuals correlate within a block.
func jackknife(p *point, scale []float64) (variances []float64, blocks int) {
	variances, blocks = make([]float64, len(scale)), min(maxBlocks, len(p.shots))
	for b := range blocks {
		others := newQuadratic(len(scale))
		others.h.Copy(p.h)
		for i := b * len(p.shots) / blocks; i < (b+1)*len(p.shots)/blocks; i++ {
			others.add(-p.segments[i].weight, &p.shots[i].quadratic)
		}
		for k, move := range newSpectrum(others.h, scale).solve(others.g, 0) {
			variances[k] += move * move * float64(blocks-1) / float64(blocks)
		}
	}
	return variances, blocks
}

// feedbackPull returns how hard noise may pull on θ in a log taken under feedback.
//
// There a segment's later inputs depend on the noise that its initial state has absorbed.
// The mean of g is then not 0, as in an open loop, but under tight feedback the gradient
// of ½ log det of the information about the initial states. The log does not say how
// tight its feedback was, so this widens the interval and does not move the value.
func (f *fitter) feedbackPull(ctx context.Context, all *point, scale []float64) ([]float64, error) {
	p, err := f.evaluate(ctx, thin(all.segments, fewSegments/4), all.theta, false)
	if err != nil {
		return nil, err
	}
	pull := make([]float64, len(scale))
	for k := range f.settings.Params {
		if scale[k] == 0 {
			continue
		}
		theta, nudge := slices.Clone(p.theta), 1e-3*math.Abs(p.theta[k])+1e-3*scale[k]
		theta[k] += nudge
		moved, err := f.move(ctx, p, theta)
		if err != nil {
			return nil, err
		}
		if finite(moved.cost) {
			pull[k] = (moved.logDet - p.logDet) / (2 * nudge) * float64(len(all.shots)) / float64(len(p.shots))
		}
	}
	return pull, nil
}

// undetermined reports whether an unknown has a part in a flat direction.
func (s *spectrum) undetermined(i int) bool {
	for k, value := range s.values {
		if value <= flat && math.Abs(s.vectors.At(i, k)) > 1e-3 {
			return true
		}
	}
	return false
}

// warnOfEstimates names the unknowns that trade off against each other, and the other doubtful ones.
func (r *Result) warnOfEstimates(p *point, scale []float64) {
	const entangled = 0.01 // for two unknowns, a correlation of 0.99
	own := make([]float64, len(scale))
	for k := range own {
		if own[k] = p.h.At(k, k); own[k]*scale[k]*scale[k] <= flat {
			own[k] = 0
		}
	}
	// Unknowns that share a flat direction, directly or through others, get one label.
	correlation, labels := newSpectrum(p.h, unitScale(own)), make([]int, len(own))
	for k, value := range correlation.values {
		direction := mat.Col(nil, k, &correlation.vectors)
		for i, e := range r.Estimates {
			if value < entangled && math.Abs(direction[i]) > 0.1*floats.Norm(direction, math.Inf(1)) && own[i] > 0 && e.share() > vague/2 {
				old := labels[i]
				for j, label := range labels {
					if j == i || label == old && old > 0 {
						labels[j] = k + 1
					}
				}
			}
		}
	}
	for k := range labels {
		var group []string
		for i, e := range r.Estimates {
			if labels[i] == k+1 {
				group = append(group, e.Name)
			}
		}
		if last := len(group) - 1; last > 0 {
			r.Confounded = append(r.Confounded, group)
			r.warnf("the logs cannot tell %s and %s apart: a change in one is made up by the rest. Measure one and leave it out of the fit, or record a more varied run",
				strings.Join(group[:last], ", "), group[last])
		}
	}
	for _, e := range r.Estimates {
		switch {
		case e.Value*e.Guess < 0:
			r.warnf("%s has changed its sign; if it cannot, measure it or set it to 0, and leave it out of the fit", e.Name)
		case r.confounded(e.Name):
		case !finite(e.Margin):
			r.warnf("the logs do not determine %s", e.Name)
		case e.share() > vague && e.Value != 0:
			r.warnf("the logs say little about %s, which is %.3g ± %.2g; record a longer or livelier run", e.Name, e.Value, e.Margin)
		}
	}
}

func (r *Result) warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Warnings, text) {
		r.Warnings = append(r.Warnings, text)
	}
}
