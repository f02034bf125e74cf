package fit

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/internal/lanes"
	"github.com/ebbctl/ebbctl/internal/parallel"
)

// quadratic is a cost near some θ: cost + 2gᵀδ + δᵀhδ.
type quadratic struct {
	cost     float64
	g        []float64
	h        *mat.Dense
	diagonal []float64 // of h, were the initial states known
	freedom  float64   // the number of samples, less that of initial states
	logDet   float64   // of the information about the initial states
}

func newQuadratic(q int) quadratic {
	return quadratic{g: make([]float64, q), h: mat.NewDense(q, q, nil), diagonal: make([]float64, q)}
}

func (q *quadratic) add(weight float64, other *quadratic) {
	q.cost += weight * other.cost
	q.freedom += other.freedom
	q.logDet += other.logDet
	floats.AddScaled(q.g, weight, other.g)
	floats.AddScaled(q.h.RawMatrix().Data, weight, other.h.RawMatrix().Data)
	floats.AddScaled(q.diagonal, weight, other.diagonal)
}

// variance returns that of a weighted residual.
func (q *quadratic) variance() float64 { return max(q.cost/max(q.freedom, 1), 1e-6) }

// shot is a segment's cost as a function of θ alone, with the initial state at its best.
type shot struct {
	quadratic
	start   []float64
	drift   [][]float64 // per unknown: how the best start falls as that rises
	squares []float64   // per output: Σr²

	states *spectrum // the curvature in the initial state
	slope  []float64 // and half the gradient
	gain   float64   // what a Gauss-Newton step in it would save
}

// newShot eliminates the initial state from the normal equations, by their Schur
// complement. It returns nil if the simulation has diverged.
func newShot(start, sums []float64, q, samples int) *shot {
	if !allFinite(sums) {
		return nil
	}
	n := len(start)
	full, diagonal := mat.NewSymDense(n+q, nil), make([]float64, n+q)
	for i := range n + q {
		for j := range i + 1 {
			full.SetSym(i, j, sums[j])
		}
		diagonal[i], sums = sums[i], sums[i+1:]
	}
	s := &shot{quadratic: newQuadratic(q), start: start, slope: sums[:n], squares: sums[n+q:]}
	s.states = newSpectrum(full, unitScale(diagonal[:n]))
	s.cost, s.diagonal, s.freedom, s.logDet = floats.Sum(s.squares), diagonal[n:], float64(max(0, samples-n)), s.states.logDet()
	s.gain = floats.Dot(s.slope, s.states.solve(s.slope, 0))
	for i := range q {
		row := mat.Row(nil, n+i, full)
		s.drift = append(s.drift, s.states.solve(row[:n], 0))
		s.g[i] = sums[n+i] - floats.Dot(s.drift[i], s.slope)
		for j := range i + 1 {
			v := row[n+j] - floats.Dot(s.drift[j], row[:n])
			s.h.Set(i, j, v)
			s.h.Set(j, i, v)
		}
	}
	return s
}

// shooter simulates a batch of segments, one a lane.
type shooter struct {
	*expr.Batch
	steps [expr.Lanes][]step
}

// shoot finds each segment's best initial state under theta, from the given ones.
// The shot of a segment that diverges is nil. With trace, the tracks keep the simulation.
func (f *fitter) shoot(ctx context.Context, segments []*segment, starts [][]float64, theta []float64, trace bool) ([]*shot, error) {
	shots := make([]*shot, len(segments))
	err := parallel.For(ctx, (len(segments)+expr.Lanes-1)/expr.Lanes, func(worker, batch int) {
		from, to := batch*expr.Lanes, min((batch+1)*expr.Lanes, len(segments))
		m := f.shooters[f.implicit].Of(worker)
		for lane, s := range segments[from:to] {
			m.steps[lane] = s.steps(m.steps[lane][:0], f.delayOf(theta), f.longest, f.settings.Delay)
			lanes.Scatter(m.In[thetaGroup], lane, theta)
		}
		f.settle(shots[from:to], m, segments[from:to], slices.Clone(starts[from:to]), trace)
	})
	return shots, err
}

// settle is Levenberg-Marquardt on each lane's initial state. A lane rests once its start is nil.
func (f *fitter) settle(best []*shot, m *shooter, segments []*segment, starts [][]float64, trace bool) {
	const tries, tolerance = 10, 1e-5
	var damping [expr.Lanes]float64
	for try, busy := 0, true; busy && try < tries; try++ {
		samples := f.simulate(m, segments, starts, false)
		busy = false
		for lane, start := range starts {
			if start == nil {
				continue
			}
			s := newShot(start, lanes.Gather([]float64(nil), m.In[sumsGroup], lane), len(f.theta), samples[lane])
			if s != nil && (best[lane] == nil || s.cost < best[lane].cost) {
				best[lane], damping[lane] = s, damping[lane]/10
			} else {
				damping[lane] = max(1e-3, 10*damping[lane])
			}
			if s, starts[lane] = best[lane], nil; s == nil {
				continue
			}
			next := minus(s.start, s.states.solve(s.slope, damping[lane]))
			if s.gain <= tolerance*s.cost+1e-9 { // so small a step needs no trial
				s.start, s.cost = next, max(0, s.cost-s.gain)
			} else {
				starts[lane], busy = next, true
			}
		}
	}
	if trace {
		for lane, s := range best {
			if s != nil {
				starts[lane] = s.start
			}
		}
		f.simulate(m, segments, starts, true)
	}
}

// simulate runs the lanes that have a start, and counts the samples that each met.
func (f *fitter) simulate(m *shooter, segments []*segment, starts [][]float64, trace bool) (samples [expr.Lanes]int) {
	in, count := m.In, 0
	clear(in[sensitivityGroup])
	clear(in[sumsGroup])
	for i := range in[stateGroup] {
		lanes.Fill(&in[sensitivityGroup][i*(len(in[stateGroup])+len(f.theta)+1)], 1)
	}
	lanes.Fill(&in[lengthGroup][2], f.longest)
	for lane, start := range starts {
		if start != nil {
			lanes.Scatter(in[stateGroup], lane, start)
			count = max(count, len(m.steps[lane]))
		}
	}
	for k := range count {
		clear(in[lengthGroup][:2])
		clear(in[weightGroup])
		clear(in[sampleGroup])
		for lane, s := range segments {
			if starts[lane] != nil && k < len(m.steps[lane]) {
				samples[lane] += f.load(in, lane, s, m.steps[lane][k])
			}
		}
		m.Run()
		for group := range sumsGroup + 1 {
			copy(in[group], m.Out[group])
		}
		for lane := 0; trace && lane < len(segments); lane++ {
			if starts[lane] != nil && k < len(m.steps[lane]) {
				segments[lane].keep(m.Out, lane, m.steps[lane][k].sample)
			}
		}
	}
	return samples
}

// load puts a step into a lane, and returns the number of samples at its end.
func (f *fitter) load(in [][]expr.Lane, lane int, s *segment, at step) (samples int) {
	in[lengthGroup][0][lane], in[lengthGroup][1][lane] = at.length, at.stretch
	for i, u := range s.inputs {
		in[inputGroup][i][lane] = u[at.input]
	}
	for j, y := range s.y {
		if at.sample >= 0 && finite(y[at.sample]) {
			in[sampleGroup][j][lane], in[weightGroup][j][lane] = y[at.sample], 1/f.noise[j]
			samples++
		}
	}
	return samples
}

// keep stores a lane's simulation of a row.
func (k *track) keep(out [][]expr.Lane, lane, row int) {
	if row < 0 {
		return
	}
	for j, y := range k.y {
		k.simulated[j][row] = y[row] + out[errorGroup][j][lane] // an angle stays on the sample's turn
	}
	for i, known := range k.known {
		if x := out[stateGroup][i][lane]; !known && !math.IsNaN(x) {
			k.state[i][row] = x
		}
	}
}
