package learn

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/internal/nn"
	"github.com/ebbctl/ebbctl/internal/policytest"
	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/sim"
)

const swing = `
[plant]
states = ["theta", "omega"]
inputs = ["torque"]
params = { k = 2.0 }
dynamics = { theta = "omega", omega = "torque - k*sin(theta) - omega" }
[limits]
torque = [-1, 1]
[start]
state = { theta = [-1, 1], omega = [-1, 1] }
[goal]
state = { theta = 0, omega = 0 }
horizon = 2
tolerance = 0.05
[cost]
running = "theta^2 + 0.1*omega^2 + 0.1*torque^2"
[control]
rate = 100
`

// untrained returns a loop around a random network, with an integrator.
func untrained(t *testing.T, text string) *Loop {
	t.Helper()
	p := policytest.Problem(t, text)
	s := &Session{Study: NewStudy(p), Args: policy.NewArgs(2, 1), Rand: rand.New(rand.NewPCG(1, 2)), Activation: nn.Tanh}
	var samples Samples
	for _, x := range s.Starts(64) {
		samples.Add(0, x, s.RestInput, []float64{x[0]}, 1)
	}
	student, err := s.NewStudent(Form{Features: s.StateFeatures()}, []int{8}, &samples)
	if err != nil {
		t.Fatal(err)
	}
	x := p.Model.X
	return student.NewLoop(Course{
		Step: s.Period(), Seconds: p.Goal.Horizon, Running: p.RunningCost(x, p.Model.U), Final: expr.Const(0), Miss: p.Miss(x),
		Integral: vector{expr.Neg(x[0]), expr.Const(0)}, IntegralLimit: []float64{0.3, 0},
	})
}

var conditions = map[string]string{
	"plain":                    "",
	"slew":                     "slew = { torque = 3 }",
	"delay":                    "delay = 0.025",
	"uncertain with delay":     "delay = 0.025\n[uncertainty]\nk = 0.3",
	"uncertain, a whole delay": "delay = 0.03\nslew = { torque = 3 }\n[uncertainty]\nk = 0.3",
}

// The twin must arrive where the real controller does, on the real simulator.
func TestLoopAgreesWithTheRuntime(t *testing.T) {
	for name, condition := range conditions {
		t.Run(name, func(t *testing.T) {
			loop := untrained(t, swing+condition)
			s := loop.student.session
			pol := policytest.Formula(t, s.Problem, "0")
			var err error
			if pol.Law, err = loop.student.Law(); err != nil {
				t.Fatal(err)
			}
			pol.Law.IntegralLimit = loop.course.IntegralLimit
			pol.Law.Integral, _ = Listing(s.Model.X, loop.course.Integral)
			cases := s.Cases(40)
			runs, err := loop.Run(t.Context(), cases, false)
			if err != nil {
				t.Fatal(err)
			}
			// Where the delay is predicted away, the twin's steps and its integrator are shifted by it.
			tolerance := 1e-5 + loop.begin
			for i, c := range cases {
				outcomes, err := sim.Trials(t.Context(), pol, s.Problem, []sim.Case{{Start: c.Start, Params: c.Params}})
				if err != nil {
					t.Fatal(err)
				}
				if !floats.EqualApprox(runs[i].End, outcomes[0].Final, tolerance) {
					t.Fatalf("from %v the twin ends at %v, and the runtime at %v", c.Start, runs[i].End, outcomes[0].Final)
				}
			}
		})
	}
}

func TestGradientAgreesWithFiniteDifferences(t *testing.T) {
	const floor, nudge = 1, 2e-3
	for name, condition := range conditions {
		t.Run(name, func(t *testing.T) {
			// The integrator stops at an input limit, and that jump has no gradient.
			loop := untrained(t, strings.Replace(swing, "torque = [-1, 1]", "", 1)+condition)
			cases, r, params := loop.student.session.Cases(20), loop.newRunner(), loop.student.Net.Params
			r.forward(cases, true)
			r.backward(len(cases), floor)
			gradient, start := slices.Clone(r.tile.Grad), slices.Clone(params)
			size := 0.0
			for _, g := range gradient {
				size = math.Hypot(size, float64(g))
			}
			along := func(distance float64) (total float64) {
				for k, g := range gradient {
					params[k] = start[k] + float32(distance/size)*g
				}
				r.forward(cases, false)
				for _, run := range r.runs[:len(cases)] {
					total += math.Log(floor + run.Cost)
				}
				return total
			}
			if slope := (along(nudge) - along(-nudge)) / (2 * nudge); math.Abs(slope/size-1) > 0.01 {
				t.Errorf("the gradient has size %v, but the slope along it is %v", size, slope)
			}
		})
	}
}

func TestFlowFollowsAStiffPlant(t *testing.T) {
	const h = 0.05
	s := NewStudy(policytest.Problem(t, `
plant = { states = ["x", "v"], inputs = ["u"], dynamics = { x = "v", v = "1e5*(u - v)" } }
limits = { u = [-1, 1] }
start = { state = { x = [-1, 1], v = [-1, 1] } }
goal = { state = { x = 0 }, horizon = 4, tolerance = 0.01 }
control = { rate = 100 }`))
	got := expr.Eval(s.Flow(s.Model.F, expr.Consts([]float64{0.5, -1}), expr.Consts([]float64{1}), nil, h), nil, nil)
	if want := []float64{0.5 + h - 2e-5, 1}; !floats.EqualApprox(got, want, 1e-5) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// A speed that starts at zero, and a force without limits, must still get scales that can do the job.
func TestScalesFollowTheEquations(t *testing.T) {
	s := NewStudy(policytest.Problem(t, `
plant = { states = ["x", "v"], inputs = ["force"], dynamics = { x = "v", v = "force/2000" } }
start = { state = { x = [-300, 300], v = 0 } }
goal = { state = { x = 0, v = 0 }, horizon = 20, tolerance = 0.01 }
control = { rate = 10 }`))
	if got, want := slices.Concat(s.StateScale, s.InputScale), []float64{300, 30, 6000}; !floats.EqualApprox(got, want, 0.02) {
		t.Errorf("scales %v, want %v", got, want)
	}
}

func TestEncodeLeavesOutSamplesThatAreNotFinite(t *testing.T) {
	student, nan := untrained(t, swing).student, math.NaN()
	var samples Samples
	for _, row := range [][3]float64{{nan, 0, 1}, {0, math.Inf(1), 1}, {0, 0, nan}, {0, 0, 2}} {
		samples.Add(0, []float64{row[0], 0}, []float64{0}, []float64{row[1]}, row[2])
	}
	if weights := student.Encode(&samples).Weight; !slices.Equal(weights, []float32{2}) {
		t.Errorf("the weights left are %v", weights)
	}
}
