package loop

import (
	"fmt"
	"math"

	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/runtime/control"
)

// Fault is the reason why the outputs were switched off.
type Fault struct {
	Guard string // a short, fixed name, such as [StateLimit]
	Err   error
}

func (f *Fault) Error() string { return f.Guard + ": " + f.Err.Error() }

func (f *Fault) Unwrap() error { return f.Err }

// The names of the faults that every tick detects.
const (
	NotFinite  = "not-finite"
	StateLimit = "state-limit"
	Panic      = "panic"
	WorldError = "world" // Read or Write failed
	OtherError = "error" // an estimator or a guard gave an error that is no Fault
)

// Faultf returns a [*Fault] of the named guard.
func Faultf(guard, format string, args ...any) error {
	return &Fault{guard, fmt.Errorf(format, args...)}
}

// Bounds is a guard that keeps each state within an interval.
type Bounds struct {
	Name   string // of the fault
	States []string
	Limits []problem.Interval

	shownBy *control.Controller // if set, the intervals move with its goal
}

func limitsOf(p *problem.Problem) *Bounds {
	return &Bounds{Name: StateLimit, States: p.Model.States, Limits: p.StateLimits}
}

// Check implements [Guard].
func (b *Bounds) Check(f *Frame) error {
	if i := b.crossed(f.X); i >= 0 {
		return b.fault(f.X, i)
	}
	return nil
}

// crossed returns the first state that is outside its interval, or -1.
func (b *Bounds) crossed(x []float64) int {
	x = b.view(x)
	for i, limit := range b.Limits {
		if x[i] < limit.Low || x[i] > limit.High {
			return i
		}
	}
	return -1
}

func (b *Bounds) view(x []float64) []float64 {
	if b.shownBy == nil {
		return x
	}
	return b.shownBy.Shown(x)
}

func (b *Bounds) fault(x []float64, i int) error {
	shift := x[i] - b.view(x)[i]
	return Faultf(b.Name, "%s = %.6g is outside [%.6g, %.6g]", b.States[i], x[i], b.Limits[i].Low+shift, b.Limits[i].High+shift)
}

// checkFinite comes before any guard, because NaN passes every comparison with a limit.
func checkFinite(f *Frame, states []string) error {
	for i, x := range f.X {
		if !finite(x) {
			return Faultf(NotFinite, "%s is %v", states[i], x)
		}
	}
	for i, y := range f.Y {
		if !finite(y.Value) {
			return Faultf(NotFinite, "measurement %d is %v", i+1, y.Value)
		}
	}
	return nil
}

func finite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }
