package verify

import (
	"context"
	"math"
	"math/cmplx"
	"slices"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/mat"

	"github.com/ebbctl/ebbctl/internal/lqr"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/control"
	"github.com/ebbctl/ebbctl/runtime/sim"
	"github.com/ebbctl/ebbctl/trainer/internal/learn"
)

// largestLoop bounds the size of the loop's matrix, which grows with the delay.
const largestLoop = 500

// Eigenvalue is a mode of the sampled loop at the goal, as s = rate·log z, per
// second. One with an imaginary part stands for its conjugate too.
type Eigenvalue struct {
	Real float64 `json:"real"`
	Imag float64 `json:"imag"`
}

// findEigenvalues lists the slowest modes: as many as the loop would have without its
// delay, and one more for each input that it remembers or whose delay it has wrong.
func (v *verifier) findEigenvalues(context.Context) error {
	if err := v.needsFeedback(); err != nil {
		return err
	}
	loop, order, err := v.closedLoop()
	if err != nil {
		return err
	}
	modes := lqr.Eigenvalues(loop)
	if modes == nil {
		return inapplicable("the loop has no finite slope at the goal")
	}
	v.result.Eigenvalues = []Eigenvalue{}
	for _, z := range modes {
		if order <= 0 || imag(z) < 0 || cmplx.Abs(z) < 1e-9 { // that last is gone within a tick
			continue
		}
		if order--; imag(z) > 0 {
			order--
		}
		s := cmplx.Log(z) * complex(v.Rate, 0)
		v.result.Eigenvalues = append(v.result.Eigenvalues, Eigenvalue{real(s), math.Abs(imag(s))})
	}
	if growth := math.Log(cmplx.Abs(modes[0])) * v.Rate; growth*v.Goal.Horizon > 1e-3 {
		v.warnf("The loop is unstable at the goal: a small error grows at %.3g /s.", growth)
	}
	return nil
}

// needsFeedback returns the reason, if there is one, why no fixed law holds the plant at one point.
func (v *verifier) needsFeedback() error {
	switch law := v.policy.Law; {
	case v.Goal.Samples != nil:
		return errSamples
	case !v.CanRest:
		return errNoRest
	case law.Timed && law.Holder == nil:
		return inapplicable("the law is timed, and after the horizon it rests without feedback")
	}
	return nil
}

// closedLoop returns the matrix that takes the linearised loop from one tick to
// the next. Its state is that of the plant, of the integrator, and the past
// inputs, all scaled. A signal is a matrix that gives it from that state.
func (v *verifier) closedLoop() (loop *mat.Dense, order int, err error) {
	believed, err := v.believedPlant()
	if err != nil {
		return nil, 0, err
	}
	law, err := v.policy.NewEvaluator()
	if err != nil {
		return nil, 0, err
	}
	byState, byPrevious, integrand := v.lawSlopes(law)
	n, m := len(v.Matters), len(v.RestInput)
	// The offset z can only move along these directions.
	directions := lqr.Reachable(mat.NewDense(n, n, nil), integrand)
	order = n + len(directions)
	depth := max(1, control.Ticks(max(v.Delay, v.policy.Delay), v.Rate))
	if int64(order)+depth*int64(m) > largestLoop {
		return nil, 0, inapplicable("the delay is too many ticks long")
	}
	size := order + int(depth)*m
	part := func(from, count int) mat.Matrix { return lqr.Identity(size).Slice(from, from+count, 0, size) }
	x, inputs := part(0, n), make([]mat.Matrix, depth+1) // inputs[k] was commanded k ticks ago
	for k := range inputs[1:] {
		inputs[k+1] = part(order+k*m, m)
	}

	seen := x
	if believed != nil {
		ticks, oldest := v.inFlight(v.policy.Delay)
		for k, seconds := ticks, oldest; k > 0; k, seconds = k-1, v.Period() {
			seen = believed.advance(seen, inputs[k], seconds)
		}
	}
	var next []mat.Matrix
	for i, direction := range directions {
		z, along := part(n+i, 1), mat.NewVecDense(n, direction)
		var shown, step mat.Dense
		shown.Sub(seen, lqr.Product(along, z))
		step.Scale(v.Period(), lqr.Product(along.T(), integrand, x))
		seen, next = &shown, append(next, lqr.Sum(z, &step))
	}
	inputs[0] = lqr.Sum(lqr.Product(byState, seen), lqr.Product(byPrevious, inputs[1]))

	plant := v.linearPlant(v.Study)
	ticks, oldest := v.inFlight(v.Delay)
	if x = plant.advance(x, inputs[ticks], oldest); ticks > 0 {
		x = plant.advance(x, inputs[ticks-1], v.Period()-oldest)
	}
	var entries []float64
	for _, signal := range slices.Concat([]mat.Matrix{x}, next, inputs[:depth]) {
		entries = append(entries, mat.DenseCopyOf(signal).RawMatrix().Data...)
	}
	if mat.Norm(byPrevious, 1) > 0 || v.Delay != v.policy.Delay {
		order += m
	}
	return mat.NewDense(size, size, entries), order, nil
}

// inFlight returns how many commands are on their way, and for how long the oldest still acts.
func (v *verifier) inFlight(delay float64) (ticks int64, oldest float64) {
	ticks = control.Ticks(delay, v.Rate)
	return ticks, delay - float64(ticks-1)/v.Rate
}

// linearPlant is ẋ = ax + bu, in the states that matter and in units of the scales.
type linearPlant struct{ a, b *mat.Dense }

func (v *verifier) linearPlant(s *learn.Study) *linearPlant {
	a, b := s.Linearise(nil)
	return &linearPlant{
		learn.Keep(a, v.Matters, v.Matters, v.StateScale, v.StateScale),
		learn.Keep(b, v.Matters, learn.Indices(len(v.RestInput)), v.StateScale, v.InputScale),
	}
}

func (p *linearPlant) advance(x, u mat.Matrix, seconds float64) mat.Matrix {
	phi, gamma := lqr.Sample(p.a, p.b, max(0, seconds))
	return lqr.Sum(lqr.Product(phi, x), lqr.Product(gamma, u))
}

// believedPlant returns the model with which the controller predicts, or nil if it does not.
func (v *verifier) believedPlant() (*linearPlant, error) {
	switch text := v.policy.Problem.Text; {
	case v.policy.Delay == 0:
		return nil, nil
	case text == "" || text == v.Source.Text:
		return v.linearPlant(v.Study), nil
	}
	own, err := sim.ProblemOf(v.policy)
	if err != nil || own.Model.F == nil {
		return nil, err
	}
	return v.linearPlant(learn.NewStudy(own)), nil
}

// lawSlopes returns the scaled slopes at the goal: of the law by the state and by
// the last input, and of the integrator's rate by the state.
func (v *verifier) lawSlopes(law *policy.Evaluator) (byState, byPrevious, integrand *mat.Dense) {
	// A smaller step would drown in the rounding of a network, which has single precision.
	settings := &fd.JacobianSettings{Formula: fd.Central, Step: 1e-5}
	n, m, k := len(v.RestState), len(v.RestInput), len(v.Matters)
	scale, at := slices.Concat(v.StateScale, v.InputScale), slices.Concat(v.RestState, v.RestInput)
	moved := slices.Concat(v.Matters, learn.Indices(n + m)[n:])
	slopes := mat.NewDense(k+m, k+m, nil)
	fd.Jacobian(slopes, func(out, change []float64) {
		in, result := slices.Clone(at), make([]float64, n+m)
		for row, i := range moved {
			in[i] += change[row] * scale[i]
		}
		if copy(result, law.Integrand(in[:n])); v.policy.Law.Timed {
			law.Hold(result[n:], in[:n], v.RestState)
		} else {
			law.Steer(result[n:], 0, in[:n], in[n:])
		}
		for row, i := range moved {
			out[row] = result[i] / scale[i]
		}
	}, make([]float64, k+m), settings)
	block := func(top, bottom, left, right int) *mat.Dense {
		return mat.DenseCopyOf(slopes.Slice(top, bottom, left, right))
	}
	return block(k, k+m, 0, k), block(k, k+m, k, k+m), block(0, k, 0, k)
}
