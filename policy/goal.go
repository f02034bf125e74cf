package policy

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ebbctl/ebbctl/internal/expr"
)

// Moves says how the goal can be moved. A goal is a value for each state; those that
// cannot move are as in [Policy.Goal]. With the zero value, none can.
type Moves struct {
	States []Move `msgpack:"states"`
	// Plane lists the pairs of states that turn with the one of kind [Turn], the position first.
	Plane [][2]int `msgpack:"plane"`
	// Miss takes x, and is at most 1 within tolerance of Policy.Goal.
	Miss *expr.Listing `msgpack:"miss"`
}

// Move is one state's part in [Moves].
type Move struct {
	Kind  MoveKind `msgpack:"kind"`
	Cause string   `msgpack:"cause"` // why it cannot move, or cannot go further
	Low   float64  `msgpack:"low"`   // its goal may be from Low to High
	High  float64  `msgpack:"high"`
	Angle bool     `msgpack:"angle"`
	// The law was trained from starts up to this far below and above its goal.
	Below float64 `msgpack:"below"`
	Above float64 `msgpack:"above"`
}

// MoveKind is the way in which the law reaches another goal in one state.
type MoveKind string

// The kinds.
const (
	Stay     MoveKind = ""
	Shift    MoveKind = "shift"     // the law is shown the state less the goal's move
	Turn     MoveKind = "turn"      // likewise, and the plane is turned back by that angle
	SetPoint MoveKind = "set-point" // the law is told the goal, in [Args.Target]
)

// SetPoints returns the states whose goals make up [Args.Target].
func (m *Moves) SetPoints() (states []int) {
	for i, s := range m.States {
		if s.Kind == SetPoint {
			states = append(states, i)
		}
	}
	return states
}

// Gap returns to − from, the short way round for an angle.
func (m *Move) Gap(from, to float64) float64 {
	if m.Angle {
		return math.Remainder(to-from, 2*math.Pi)
	}
	return to - from
}

// nearest returns the allowed goal that is nearest to v.
func (m *Move) nearest(v float64) float64 {
	if centre := (m.Low + m.High) / 2; m.Angle && (v < m.Low || v > m.High) {
		v = centre + m.Gap(centre, v)
	}
	return min(max(v, m.Low), m.High)
}

// CheckGoal returns the reason why the law cannot take a goal, or nil. It allocates only to refuse.
func (p *Policy) CheckGoal(goal []float64) error {
	switch {
	case len(p.Moves.States) == 0:
		return errors.New("this policy's goal cannot be moved")
	case len(goal) != len(p.States):
		return fmt.Errorf("the goal has %d values, and the policy %d states", len(goal), len(p.States))
	}
	for i, v := range goal {
		const rounding = 1e-9
		switch m, name := &p.Moves.States[i], p.States[i]; {
		case !finite(v):
			return fmt.Errorf("the goal of %s is %v", name, v)
		case math.Abs(m.Gap(m.nearest(v), v)) <= rounding*(1+math.Abs(v)):
		case m.Kind == Stay:
			return fmt.Errorf("the goal of %s cannot move from %.6g: %s", name, p.Goal[i], m.Cause)
		default:
			return fmt.Errorf("the goal of %s must be from %.6g to %.6g, not %.6g: %s", name, m.Low, m.High, v, m.Cause)
		}
	}
	return nil
}

// Show sets dst to the state that the law must see in place of x, for the plant to go
// to a goal that has been checked. It does not allocate or block.
func (p *Policy) Show(dst, x, goal []float64) {
	copy(dst, x)
	turn := 0.0
	for i := range p.Moves.States {
		switch p.Moves.States[i].Kind {
		case Turn:
			turn = goal[i] - p.Goal[i]
			dst[i] -= turn
		case Shift:
			dst[i] -= goal[i] - p.Goal[i]
		}
	}
	if turn == 0 {
		return
	}
	sin, cos := math.Sincos(turn)
	for k, pair := range p.Moves.Plane {
		i, j := pair[0], pair[1]
		var pivotX, pivotY float64
		if k == 0 {
			pivotX, pivotY = p.Goal[i], p.Goal[j]
		}
		dx, dy := dst[i]-pivotX, dst[j]-pivotY
		dst[i], dst[j] = pivotX+cos*dx+sin*dy, pivotY-sin*dx+cos*dy
	}
}

// Relative is [Policy.Show] with the set-points shifted too. So dst is to the policy's
// own goal as x is to this one, and the problem's tolerance and cost apply to it.
func (p *Policy) Relative(dst, x, goal []float64) {
	p.Show(dst, x, goal)
	for i := range p.Moves.States {
		if p.Moves.States[i].Kind == SetPoint {
			dst[i] -= goal[i] - p.Goal[i]
		}
	}
}

func (p *Policy) validateMoves() error {
	m, n := &p.Moves, len(p.States)
	if len(m.States) == 0 && m.Plane == nil {
		return nil
	}
	if len(m.States) != n || len(p.Goal) != n || m.Miss == nil {
		return errors.New("moves needs a goal, an entry for each state, and a miss")
	}
	for i, s := range m.States {
		moves := s.Kind == Shift || s.Kind == Turn
		if !moves && s.Kind != Stay && s.Kind != SetPoint || !(s.Low <= p.Goal[i] && p.Goal[i] <= s.High) || moves && !(s.Below > 0 && s.Above > 0) {
			return fmt.Errorf("the move of state %q is malformed", p.States[i])
		}
	}
	if slices.ContainsFunc(m.Plane, func(pair [2]int) bool { return min(pair[0], pair[1]) < 0 || max(pair[0], pair[1]) >= n }) {
		return errors.New("moves.plane names a state that does not exist")
	}
	return nil
}
