package control

import (
	"math"
	"slices"

	"github.com/ebbctl/ebbctl/policy"
)

// journey is where a controller is going. The law is always led to aim, which is the
// goal itself if that is no further off than the starts were, and otherwise a step toward it.
type journey struct {
	goal, aim []float64
	moved     bool  // a goal or a route has been given
	planned   bool  // aim is for this goal; until then it follows the state
	leg       int64 // ticks since it was planned

	route   *Route
	hull    [2][]float64 // of its goals
	next    int          // the first waypoint that has not been the goal yet
	elapsed int64        // ticks since the route began

	view []float64 // scratch for a state
}

func newJourney(p *policy.Policy) journey {
	state := func() []float64 { return append(make([]float64, 0, len(p.States)), p.Goal...)[:len(p.States)] }
	return journey{goal: state(), aim: state(), hull: [2][]float64{state(), state()}, view: state()}
}

// SetGoal sends the plant to a goal, and ends any route. The goal has a value for each
// state, and differs from the policy's own only where that can move. Call it between
// steps. It allocates only to refuse.
//
// A timed law starts its clock again, unless the goal is the one that it has already.
func (c *Controller) SetGoal(goal []float64) error {
	if err := c.policy.CheckGoal(goal); err != nil {
		return err
	}
	c.moved, c.route = true, nil
	c.head(goal)
	return nil
}

// Begin is [Controller.Reset] with a route, or else a goal. With neither, it is as if none had ever been given.
func (c *Controller) Begin(goal []float64, route *Route) error {
	c.head(c.policy.Goal)
	c.moved, c.route = false, nil
	switch c.Reset(); {
	case route != nil:
		return c.Follow(route)
	case goal != nil:
		return c.SetGoal(goal)
	}
	return nil
}

// Abandon ends any route, and gives the marked states the policy's own goal again. It is
// for states that are about to be counted from another origin.
func (c *Controller) Abandon(states []bool) {
	if !c.moved || !slices.Contains(states, true) {
		return
	}
	copy(c.view, c.goal)
	for i, own := range c.policy.Goal {
		if states[i] {
			c.view[i] = own
		}
	}
	c.head(c.view)
	c.moved, c.route = !slices.Equal(c.goal, c.policy.Goal), nil
}

// head makes a goal that has been checked the present one.
func (c *Controller) head(goal []float64) {
	if !slices.Equal(goal, c.goal) {
		copy(c.goal, goal)
		c.law.Aim(c.goal)
		c.planned = false
	}
}

// Goal returns the present goal, as a view that must not be changed.
func (c *Controller) Goal() []float64 { return c.goal }

// Travelling reports whether more steps or waypoints may follow the one under way.
func (c *Controller) Travelling() bool {
	return c.moved && (!c.planned || !slices.Equal(c.aim, c.goal) || c.route != nil && c.next < len(c.route.Goals))
}

// Stalled reports whether a step or a waypoint that the next one waits for has taken two horizons.
func (c *Controller) Stalled() bool {
	return c.Travelling() && c.planned && (c.route == nil || c.route.Times == nil || c.next == len(c.route.Goals)) &&
		c.leg > Ticks(2*c.policy.Horizon, c.rate)
}

// Arrived reports whether x is within tolerance of the last goal.
func (c *Controller) Arrived(x []float64) bool { return !c.Travelling() && c.within(x, c.goal) }

// Relative sets dst to the state that is to the policy's own goal as x is to the present one.
func (c *Controller) Relative(dst, x []float64) { c.policy.Relative(dst, x, c.goal) }

// Shown returns x as the law sees it, which is what the trained region bounds. The
// slice is valid until the controller is next called.
func (c *Controller) Shown(x []float64) []float64 {
	if !c.moved {
		return x
	}
	if !c.planned {
		c.plan(x)
	}
	c.policy.Show(c.view, x, c.aim)
	return c.view
}

func (c *Controller) within(x, goal []float64) bool {
	c.policy.Relative(c.view, x, goal)
	return c.law.Within(c.view)
}

// travel goes on to the next waypoint or step, if it is time to.
func (c *Controller) travel(x []float64) {
	if !c.moved {
		return
	}
	if c.route != nil {
		c.followRoute(x)
	}
	if !c.planned || !slices.Equal(c.aim, c.goal) && c.stepTaken(x) {
		c.plan(x)
		c.startClock()
		c.planned, c.leg = true, 0
	}
}

// stepTaken reports whether x has come to the aim, or near it and like a start in all else.
func (c *Controller) stepTaken(x []float64) bool {
	if c.within(x, c.aim) {
		return true
	}
	for i, v := range c.view {
		m := &c.policy.Moves.States[i]
		gap := m.Gap(c.policy.Goal[i], v)
		if symmetric(m) {
			gap *= 4
		}
		if gap < -m.Below || gap > m.Above {
			return false
		}
	}
	return true
}

func symmetric(m *policy.Move) bool { return m.Kind == policy.Shift || m.Kind == policy.Turn }

// stride is the share of the starts' extent that a step covers. Their very edge is learned least well.
const stride = 0.9

// plan sets the aim so that x is among the starts as the law sees it. Angles go as far
// as they can, and the other states along the straight line to the goal.
func (c *Controller) plan(x []float64) {
	moves, home := c.policy.Moves.States, c.policy.Goal
	turns := func(m *policy.Move) bool { return m.Kind == policy.Turn || m.Kind == policy.Shift && m.Angle }
	copy(c.aim, c.goal)
	for i := range moves {
		m := &moves[i]
		if gap := m.Gap(c.goal[i], x[i]); turns(m) && (gap < -m.Below || gap > m.Above) {
			c.aim[i] = clamp(x[i]-stride*clamp(gap, -m.Below, m.Above), m.Low, m.High)
		}
	}
	c.policy.Show(c.view, x, c.aim)
	share := 1.0
	for i := range moves {
		if m, gap := &moves[i], c.view[i]-home[i]; symmetric(m) && !turns(m) {
			share = math.Min(share, 1/max(gap/m.Above, -gap/m.Below, 1))
		}
	}
	for i := range moves {
		if m := &moves[i]; share < 1 && symmetric(m) && !turns(m) {
			c.aim[i] = clamp(x[i]+stride*share*(c.goal[i]-x[i]), m.Low, m.High)
		}
	}
}

// inherit takes over another controller's goal and route, if this one's law can reach them.
func (c *Controller) inherit(from *Controller) error {
	if !from.moved {
		return nil
	}
	if err := c.SetGoal(from.goal); err != nil || from.route == nil {
		return err
	}
	for k, corner := range from.hull {
		if err := c.policy.CheckGoal(corner); err != nil {
			return err
		}
		copy(c.hull[k], corner)
	}
	c.route, c.next, c.elapsed = from.route, from.next, from.elapsed
	return nil
}
