package loop

import (
	"errors"
	"math"
	"slices"

	"github.com/ebbctl/ebbctl/policy"
	"github.com/ebbctl/ebbctl/runtime/control"
)

// The names of the refusals to arm, besides those of guards and interlocks.
const (
	AlreadyArmed = "already-armed"
	BadPolicy    = "policy"
	WrongRate    = "rate"
	NoState      = "no-state"

	// EmergencyStop is for a world that has one to report, as a fault and as a refusal.
	EmergencyStop = "emergency-stop"

	// Only for [Tick.Ready].
	NotAtStart = "start-region"
	Moving     = "moving"
)

var (
	errArmed    = &Fault{AlreadyArmed, errors.New("the outputs are on: disarm first")}
	errUntested = &Fault{BadPolicy, errors.New("the policy is untested: train it on a problem that has dynamics")}
	errFailed   = &Fault{BadPolicy, errors.New("the policy failed its test: see ebbctl inspect, and train it again")}
	errRate     = &Fault{WrongRate, errors.New("the loop's rate is not the one at which the policy was tested")}
	errNoState  = &Fault{NoState, errors.New("the state has not been measured yet")}
	errFrom     = &Fault{NoState, errors.New("the state to begin from has the wrong number of entries")}
	errNaN      = &Fault{NotFinite, errors.New("the state is not finite")}
	errMoving   = &Fault{Moving, errors.New("the robot is not being held still")}
)

// Arm resets the controller, sets dead-reckoned states to zero and lets the next step
// drive the outputs. It asks no questions, so real outputs call for [Tick.TryArm].
func (k *Tick) Arm() {
	k.propose(nil)
	k.arm()
}

// TryArm is [Tick.Arm], unless it returns a [*Fault] that says why not. Dead-reckoned
// states begin at their entries of from, or at zero if that is nil. Call it between
// steps. It allocates only to refuse.
func (k *Tick) TryArm(from []float64) error {
	if r := k.refusal(from); r != (refusal{}) {
		return r.explain(k.proposed)
	}
	k.arm()
	return nil
}

// Ready reports whether [Tick.TryArm] would succeed and, in a tick under [Watch], the
// robot is held still in the start region. It does not allocate or block.
func (k *Tick) Ready(from []float64) bool { return k.hesitation(from) == refusal{} }

// WhyNotReady returns nil, or a [*Fault] that says why [Tick.Ready] is false.
func (k *Tick) WhyNotReady(from []float64) error { return k.hesitation(from).explain(k.proposed) }

// Trip switches the outputs off because of cause, which [Tick.Fault] then gives if
// they were on. It returns cause as a fault, with any failure to switch off.
func (k *Tick) Trip(cause error) error {
	cause = asFault(OtherError, cause)
	if k.frame.Armed {
		k.fault, _ = errors.AsType[*Fault](cause)
	}
	return errors.Join(cause, k.Halt())
}

// Fault returns what switched the outputs off since the last arming, or nil.
func (k *Tick) Fault() *Fault { return k.fault }

func (k *Tick) addInterlock(part any) {
	if i, ok := part.(Interlock); ok {
		k.interlocks = append(k.interlocks, i)
	}
}

func (k *Tick) propose(from []float64) {
	copy(k.proposed, k.frame.X)
	if r := k.reckoner; r != nil {
		for i, reckoned := range r.Reckoned() {
			if reckoned && from == nil {
				k.proposed[i] = 0
			} else if reckoned {
				k.proposed[i] = from[i]
			}
		}
	}
}

func (k *Tick) arm() {
	if r := k.reckoner; r != nil {
		r.Place(k.proposed)
		for i, reckoned := range r.Reckoned() {
			if reckoned {
				k.from[i] = k.proposed[i]
			}
		}
	}
	k.config.Controller.Reset()
	k.config.stillness.reset()
	k.frame.Armed, k.fresh, k.fault = true, true, nil
}

// refusal is a reason not to arm that is not yet put into words, which would allocate.
type refusal struct {
	fault  *Fault
	bounds *Bounds
	state  int // that is outside the bounds
}

func (r refusal) explain(x []float64) error {
	switch {
	case r.fault != nil:
		return r.fault
	case r.bounds != nil:
		return r.bounds.fault(x, r.state)
	}
	return nil
}

// unfit returns the reason why c may not drive real outputs, or nil.
func unfit(c *control.Controller) *Fault {
	switch pol := c.Policy(); {
	case pol.Test.Status == policy.Untested:
		return errUntested
	case pol.Test.Status != policy.Passed:
		return errFailed
	case math.Abs(c.Rate()/pol.Rate-1) > 1e-9:
		return errRate
	}
	return nil
}

func (k *Tick) refusal(from []float64) refusal {
	switch fault := unfit(k.config.Controller); {
	case k.frame.Armed:
		return refusal{fault: errArmed}
	case fault != nil:
		return refusal{fault: fault}
	case from != nil && len(from) != len(k.proposed):
		return refusal{fault: errFrom}
	}
	for _, i := range k.interlocks {
		if fault := i.Blocks(); fault != nil {
			return refusal{fault: fault}
		}
	}
	if k.last < 0 {
		return refusal{fault: errNoState}
	}
	if k.propose(from); slices.ContainsFunc(k.proposed, func(x float64) bool { return !finite(x) }) {
		return refusal{fault: errNaN}
	}
	for _, guard := range k.config.Guards {
		if b, ok := guard.(*Bounds); ok && b.crossed(k.proposed) >= 0 {
			return refusal{bounds: b, state: b.crossed(k.proposed)}
		}
	}
	return refusal{}
}

func (k *Tick) hesitation(from []float64) refusal {
	r, s := k.refusal(from), k.config.stillness
	if r != (refusal{}) || s == nil {
		return r
	}
	copy(k.proposed, k.config.Controller.Shown(k.proposed))
	if s.wrap(k.proposed); s.start.crossed(k.proposed) >= 0 {
		return refusal{bounds: &s.start, state: s.start.crossed(k.proposed)}
	}
	if s.lasted < s.needed {
		return refusal{fault: errMoving}
	}
	return refusal{}
}
