package estimate

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/ebbctl/ebbctl/internal/algebra"
	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/internal/lqr"
)

// Check returns an error that names each state which can be neither observed nor
// dead-reckoned. It needs only the channels' expressions.
func (s Sensing) Check() error {
	_, err := newModel(s, Settings{})
	return err
}

// classify finds how each state is known.
//
// A state that the sensors alone give is observed. Otherwise it is dead-reckoned if
// it is no speed and its rate is observed. Failing that, the model must reveal it.
func (m *model) classify() error {
	plant := m.Problem.Model
	speed := make([]bool, m.states)
	for i, x := range plant.X {
		speed[i] = slices.Contains(plant.F, x)
		m.forced[i] = speed[i] || plant.F[i].DependsOn(plant.U...)
	}
	// Kinematics stand still when no state that forces act on moves.
	still := slices.Clone(plant.X)
	for i := range still {
		if m.forced[i] {
			still[i] = expr.Const(0)
		}
	}
	for i, rate := range m.at(plant.Rates(still, nil, nil), m.point(0)) {
		m.forced[i] = m.forced[i] || rate != 0
	}

	coasting, driven := m.view(false, true, true), m.view(true, true, true)
	withoutGravity, undisturbed := m.view(false, true, false), m.view(true, false, true)
	rates := m.equations(true, nil).rates
	for progress := true; progress; {
		progress = false
		for i, x := range plant.X {
			if !m.reckoned[i] && !speed[i] && !coasting.gives(x) && driven.gives(rates[i]) {
				m.reckoned[i], progress = true, true
			}
		}
	}
	var lost []string
	for i, x := range plant.X {
		switch {
		case m.reckoned[i]:
			m.forced[i] = false
		case coasting.gives(x):
			m.tilt[i] = !m.forced[i] && !withoutGravity.gives(x) && m.periodic(i)
		case !undisturbed.gives(x):
			lost = append(lost, plant.States[i])
		}
	}
	if lost != nil {
		return fmt.Errorf("%w %s: add a sensor that measures it or its rate", ErrUnobservable, strings.Join(lost, ", "))
	}
	return nil
}

// ErrUnobservable is the fault of too few sensors.
var ErrUnobservable = errors.New("the sensors can neither observe nor dead-reckon")

// periodic reports whether a whole turn of state i leaves every absolute reading as it is.
func (m *model) periodic(i int) bool {
	readings, point := m.equations(false, nil).readings, m.point(0)
	before := m.at(readings, point)
	point[i] += 2 * math.Pi
	for j, after := range m.at(readings, point) {
		if m.Channels[j].Integrand == nil && math.Abs(after-before[j]) > 1e-9*(1+math.Abs(after)) {
			return false
		}
	}
	return true
}

// point returns values of z and u that have no special property.
func (m *model) point(seed uint64) []float64 {
	rng := rand.New(rand.NewPCG(seed, 0))
	values := make([]float64, len(m.z)+len(m.u))
	for i, rest := range m.scales.RestState {
		values[i] = m.Problem.StateLimits[i].Clamp(rest + m.scales.State[i]*(rng.Float64()-0.5))
	}
	for k, rest := range m.scales.RestInput {
		values[len(m.z)+k] = rest + m.scales.Input[k]*(rng.Float64()-0.5)
	}
	return values
}

func (m *model) at(es []*expr.Expr, point []float64) []float64 {
	return expr.Eval(es, slices.Concat(m.z, m.u), point)
}

// view is what the measurements and their derivatives reveal at a few points: at
// each, the span of H, HA, HA², … in scaled states.
type view struct {
	*model
	points [][]float64
	bases  [][][]float64
}

func (m *model) view(armed, disturbed, accelerometers bool) view {
	e := m.equations(armed, nil)
	var readings []*expr.Expr
	for j, c := range m.Channels {
		if accelerometers || c.Offset == 0 {
			readings = append(readings, e.readings[j])
		}
	}
	// Fading is a guess, which must not pass for knowledge; nor can an offset hide a state for good.
	hidden := make([]bool, len(m.z))
	for i := range m.z {
		hidden[i] = !disturbed && i >= m.states && i < m.states+len(m.u)
	}
	for j, c := range m.Channels {
		if c.Integrand == nil && m.extra[j] > 0 {
			hidden[m.extra[j]] = true
		}
	}
	v := view{model: m}
	for seed := range uint64(4) {
		point := m.point(seed)
		a, h := m.slopes(e.rates, point), m.slopes(append(readings, expr.Const(0)), point)
		for i := range m.z {
			floats.Scale(1/m.scale[i], a.RawRowView(i))
			if hidden[i] {
				a.SetCol(i, make([]float64, len(m.z)))
				h.SetCol(i, make([]float64, len(readings)+1))
			}
		}
		for j := range readings {
			normalise(h.RawRowView(j))
		}
		if finite(mat.Sum(a) + mat.Sum(h)) {
			v.points, v.bases = append(v.points, point), append(v.bases, lqr.Reachable(a.T(), h.T()))
		}
	}
	return v
}

// slopes returns the derivatives of es in the scaled states.
func (m *model) slopes(es []*expr.Expr, point []float64) *mat.Dense {
	a := algebra.Eval(expr.Jacobian(es, m.z), slices.Concat(m.z, m.u), point)
	for i := range es {
		floats.Mul(a.RawRowView(i), m.scale)
	}
	return a
}

// gives reports whether e follows from the measurements and the states that are dead-reckoned so far.
func (v view) gives(e *expr.Expr) bool {
	for k, point := range v.points {
		slope := v.slopes([]*expr.Expr{e}, point).RawRowView(0)
		for i, reckoned := range v.reckoned {
			if reckoned {
				slope[i] = 0
			}
		}
		normalise(slope)
		for _, b := range v.bases[k] {
			floats.AddScaled(slope, -floats.Dot(slope, b), b)
		}
		if floats.Norm(slope, 2) < 1e-6 {
			return true
		}
	}
	return false
}

func normalise(v []float64) {
	if size := floats.Norm(v, 2); size > 0 {
		floats.Scale(1/size, v)
	}
}

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }
