package control

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ebbctl/ebbctl/internal/embedded"
	"github.com/ebbctl/ebbctl/plant"
	"github.com/ebbctl/ebbctl/policy"
)

// The errors of [Controller.Step].
var (
	ErrState = errors.New("the state, or its prediction across the delay, is not finite")
	ErrInput = errors.New("the law's output is not finite")
)

// Settings adjust a controller. The zero value is right for a policy as it was tested.
type Settings struct {
	// Rate is the ticks a second at which Step is called; by default the policy's.
	Rate float64
	// Model predicts the state across the policy's delay; by default the one in the
	// policy. Give it for a plant written in Go. Without dynamics nothing is predicted.
	Model *plant.Model
}

// Controller is a policy with its memory. It serves one goroutine. Apart from
// [New], Fits and Excite, nothing here allocates or blocks.
type Controller struct {
	policy    *policy.Policy
	law       *policy.Evaluator
	rate      float64
	predictor *predictor // nil without a delay or a model
	exciter   *exciter   // nil without an excitation
	journey

	// The law's clock reads origin + ticks/rate, and reaches the horizon at tick end.
	origin     float64
	ticks, end int64

	holding   bool      // past the horizon
	latched   []float64 // the state that the law saw then
	previous  []float64 // the input last commanded
	offset    []float64 // the integrator's z
	seen      []float64 // x as it is shown, less z
	saturated bool
}

// New returns a controller that is ready for its first step.
func New(p *policy.Policy, s Settings) (*Controller, error) {
	law, err := p.NewEvaluator()
	if err != nil {
		return nil, err
	}
	n := len(p.States)
	c := &Controller{
		policy: p, law: law, rate: cmp.Or(s.Rate, p.Rate), journey: newJourney(p),
		latched: make([]float64, n), offset: make([]float64, n), seen: make([]float64, n),
		previous: make([]float64, len(p.Inputs)),
	}
	if c.rate <= 0 || !finite(c.rate) {
		return nil, fmt.Errorf("the rate is %g; it must be a positive number of ticks a second", c.rate)
	}
	if p.Delay > 0 && s.Model == nil && p.Problem.Text != "" {
		own, err := embedded.Problem(p)
		if err != nil {
			return nil, fmt.Errorf("predicting across the delay needs a model (for a plant written in Go, give Settings.Model): %w", err)
		}
		s.Model = own.Model
	}
	if p.Delay > 0 && s.Model != nil && s.Model.F != nil {
		if err := c.Fits(s.Model); err != nil {
			return nil, err
		}
		if c.predictor, err = newPredictor(s.Model, p.Delay, c.rate); err != nil {
			return nil, err
		}
	}
	c.Reset()
	return c, nil
}

// Fits returns an error unless m has the policy's states and inputs, in its order.
func (c *Controller) Fits(m *plant.Model) error {
	if p := c.policy; !slices.Equal(m.States, p.States) || !slices.Equal(m.Inputs, p.Inputs) {
		return fmt.Errorf("the policy has the states %q and inputs %q, but the plant has %q and %q", p.States, p.Inputs, m.States, m.Inputs)
	}
	return nil
}

// Policy returns the policy that it runs.
func (c *Controller) Policy() *policy.Policy { return c.policy }

// Rate returns the ticks a second at which Step must be called.
func (c *Controller) Rate() float64 { return c.rate }

// Saturated reports whether the last step left an input at one of its limits.
func (c *Controller) Saturated() bool { return c.saturated }

// Reset begins a new run with the next step. Only the goal is kept; a route begins again.
func (c *Controller) Reset() {
	copy(c.previous, c.policy.Rest)
	clear(c.offset)
	c.saturated = false
	c.planned = false
	c.startClock()
	if c.predictor != nil {
		c.predictor.repeat(c.previous, math.MaxInt64)
	}
	if c.route != nil {
		c.head(c.policy.Goal)
		c.beginRoute()
	}
	if c.exciter != nil {
		c.exciter.reset()
	}
}

// TakeOver is [Controller.Reset] in the middle of another controller's run, on the same
// plant. The inputs slew from that one's last, and those on their way are predicted. A goal
// that was set, a route and an excitation go on; it refuses if the law cannot reach them.
func (c *Controller) TakeOver(from *Controller) error {
	c.Reset()
	if err := c.inherit(from); err != nil {
		return err
	}
	c.exciter = from.exciter
	for i, u := range from.previous {
		c.previous[i] = clamp(u, c.policy.Low[i], c.policy.High[i])
	}
	if c.predictor == nil {
		return nil
	}
	c.predictor.repeat(from.previous, math.MaxInt64)
	if p := from.predictor; p != nil {
		for i := range p.inFlight {
			c.predictor.repeat(p.inFlight[(p.oldest+i)%len(p.inFlight)], 1)
		}
	}
	return nil
}

// startClock begins the law's time. A law that sees the state at which its input will
// take effect sees that time too.
func (c *Controller) startClock() {
	if c.predictor == nil {
		c.setClock(0)
	} else {
		c.setClock(c.policy.Delay)
	}
}

func (c *Controller) setClock(t float64) {
	c.origin, c.ticks, c.end, c.holding = t, 0, math.MaxInt64, false
	if c.policy.Law.Timed {
		c.end = Ticks(c.policy.Horizon-t, c.rate)
	}
}

// Step sets u to the input for this tick, given the state x. The slices follow the
// order of the policy's Inputs and States. After an error, switch the plant off: u
// is then as near to zero as its limits allow, and Reset begins a new run.
func (c *Controller) Step(u, x []float64) error {
	if len(u) != len(c.previous) || len(x) != len(c.seen) {
		clear(u)
		return fmt.Errorf("the policy has %d inputs and %d states, not %d and %d", len(c.previous), len(c.seen), len(u), len(x))
	}
	if err := c.decide(u, x); err != nil {
		for i := range u {
			u[i] = clamp(0, c.policy.Low[i], c.policy.High[i])
		}
		return err
	}
	if c.exciter != nil {
		c.exciter.add(u, c.policy.Low, c.policy.High)
	}
	c.saturated = false
	for i, last := range c.previous {
		reach := c.policy.Slew[i] / c.rate
		u[i] = clamp(u[i], last-reach, last+reach)
		c.previous[i] = u[i]
		c.saturated = c.saturated || u[i] == c.policy.Low[i] || u[i] == c.policy.High[i]
	}
	c.integrate(x)
	c.Skip(1)
	return nil
}

// Skip lets the given number of ticks pass without a step, the last input held.
// Call it for ticks that were missed, so that the law's clock keeps real time.
func (c *Controller) Skip(ticks int64) {
	if ticks <= 0 {
		return
	}
	c.ticks, c.leg, c.elapsed = c.ticks+ticks, c.leg+ticks, c.elapsed+ticks
	if c.exciter != nil {
		c.exciter.advance(float64(ticks) / c.rate)
	}
	if c.predictor != nil {
		c.predictor.repeat(c.previous, ticks)
	}
}

// decide sets u to what the law asks for, within its limits.
func (c *Controller) decide(u, x []float64) error {
	if !allFinite(x) {
		return ErrState
	}
	if c.exciter != nil && c.exciter.Alone {
		copy(u, c.policy.Rest)
		return nil
	}
	c.travel(x)
	if c.predictor != nil {
		if x = c.predictor.predict(x); x == nil {
			return ErrState
		}
	}
	x = c.Shown(x)
	for i, z := range c.offset {
		c.seen[i] = x[i] - z
	}
	if c.ticks >= c.end && c.law.Restarts(x) {
		c.setClock(c.policy.Law.RestartAt)
	}
	if c.ticks < c.end {
		c.law.Steer(u, c.origin+float64(c.ticks)/c.rate, c.seen, c.exciter.without(c.previous))
	} else {
		if !c.holding {
			c.holding = true
			copy(c.latched, c.seen)
		}
		c.law.Hold(u, c.seen, c.latched)
	}
	if !allFinite(u) {
		return ErrInput
	}
	return nil
}

// integrate advances z on the measured state: a predicted one would carry the very
// model error that z is to remove. It waits while the law cannot act on z.
func (c *Controller) integrate(x []float64) {
	if c.saturated || c.holding && c.policy.Law.Holder == nil {
		return
	}
	for i, rate := range c.law.Integrand(c.Shown(x)) {
		limit := c.policy.Law.IntegralLimit[i]
		c.offset[i] = clamp(c.offset[i]+rate/c.rate, -limit, limit)
	}
}

// roundingTicks is the share of a tick that counts as rounding error: 0.07 s at
// 100 Hz is 7 ticks, although the product is a little more.
const roundingTicks = 1e-6

// Ticks returns how many ticks begin within the given seconds, the end excluded.
func Ticks(seconds, rate float64) int64 {
	return int64(clamp(math.Ceil(seconds*rate-roundingTicks), 0, 1<<62))
}

// clamp lets NaN through.
func clamp(v, low, high float64) float64 {
	if v < low {
		return low
	}
	if v > high {
		return high
	}
	return v
}

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

func allFinite(values []float64) bool {
	for _, v := range values {
		if !finite(v) {
			return false
		}
	}
	return true
}
