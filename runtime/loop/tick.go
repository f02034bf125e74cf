package loop

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ebbctl/ebbctl/plant/problem"
	"github.com/ebbctl/ebbctl/runtime/control"
)

// Config gives the parts of a tick. The first three are required.
type Config struct {
	Problem    *problem.Problem // its state limits are always guarded
	Controller *control.Controller
	World      World

	// Estimator turns the given number of measurements into the state. Without one,
	// the world measures the states themselves.
	Estimator    Estimator
	Measurements int

	Guards     []Guard
	Thresholds Thresholds // for [Watch]
	stillness  *stillness

	// Log receives a row of [Columns] at the end of each tick, such as
	// record.Ring.Push does. It must not allocate, block or keep the row.
	Log func(row []float64)
	// Details lengthens that row by the [DetailColumns].
	Details bool
}

// LateColumn names the tick's lateness, in microseconds, in a log.
const LateColumn = "late_us"

// Columns names the values of a log's row: t, the states, the inputs and the lateness.
func Columns(p *problem.Problem) []string {
	return slices.Concat([]string{"t"}, p.Model.States, p.Model.Inputs, []string{LateColumn})
}

// Tick is one pass of the control loop, with its buffers. It serves one goroutine.
type Tick struct {
	config Config
	frame  Frame
	row    []float64 // frame.X and frame.U lie within it
	last   int64     // the number of the last step; -1 before the first
	fresh  bool      // the controller has not stepped since arming, so it has missed nothing

	fault      *Fault
	interlocks []Interlock
	proposed   []float64 // the state that arming would begin from
	from       []float64 // the dead-reckoned states at the last arming, and otherwise 0

	// The estimator, or nil. They are found once: now and then, an assertion to an interface allocates.
	reckoner  Reckoner
	canceller Canceller
}

// NewTick returns a tick that is not armed.
func NewTick(c Config) (*Tick, error) {
	if c.Problem == nil || c.Controller == nil || c.World == nil {
		return nil, errors.New("loop: a tick needs a problem, a controller and a world")
	}
	model := c.Problem.Model
	if err := c.Controller.Fits(model); err != nil {
		return nil, err
	}
	n, m := len(model.States), len(model.Inputs)
	if c.Estimator == nil {
		c.Estimator, c.Measurements = direct{}, n
	}
	c.Guards = append([]Guard{limitsOf(c.Problem)}, c.Guards...)
	k := &Tick{config: c, from: make([]float64, n), row: make([]float64, 1+n+m+1), last: -1, proposed: make([]float64, n)}
	k.reckoner, _ = c.Estimator.(Reckoner)
	k.canceller, _ = c.Estimator.(Canceller)
	k.row = slices.Grow(k.row, len(DetailColumns(model.States, make([]string, c.Measurements))))
	for _, part := range []any{c.World, c.Estimator} {
		k.addInterlock(part)
	}
	for _, guard := range c.Guards {
		k.addInterlock(guard)
	}
	k.frame = Frame{Y: make([]Measurement, c.Measurements), X: k.row[1:][:n:n], U: k.row[1+n:][:m:m]}
	return k, nil
}

// Halt switches the outputs off until the next [Tick.Arm]. That will count dead-reckoned
// states from a new origin, so their goal and any route end with the outputs.
func (k *Tick) Halt() (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the outputs may still be on: %w", err)
		}
	}()
	defer catch(&err)
	if k.frame.Armed && k.reckoner != nil {
		defer k.config.Controller.Abandon(k.reckoner.Reckoned())
	}
	k.frame.Armed = false
	clear(k.frame.U)
	return k.config.World.Halt()
}

// Controller returns the one that runs, for its goal to be set between steps.
func (k *Tick) Controller() *control.Controller { return k.config.Controller }

// Frame returns what the last step knew and did.
func (k *Tick) Frame() *Frame { return &k.frame }

// Step runs tick number n, which was due n periods into the run and woke late by
// the given time. Numbers left out are ticks missed, and n = 0 begins a new run.
// While disarmed it only reads, estimates and logs.
//
// If anything goes wrong, a panic included, Step halts the world and returns an
// error that holds a [*Fault]. Otherwise it does not allocate or block.
func (k *Tick) Step(n int64, late time.Duration) (err error) {
	f, rate := &k.frame, k.config.Controller.Rate()
	var periods int64
	if n > 0 && k.last >= 0 {
		periods = n - k.last
	}
	k.last = n
	f.T, f.Dt, f.Late = float64(n)/rate, float64(periods)/rate, float64(late)/1e9
	driving := f.Armed
	if err = k.act(periods - 1); err != nil {
		err = k.Trip(err)
	}
	if k.config.Log != nil {
		k.row[0], k.row[len(k.row)-1] = f.T, float64(late)/1e3
		k.config.Log(k.withDetails(driving))
	}
	return err
}

func (k *Tick) act(missed int64) (err error) {
	defer catch(&err)
	c, f := &k.config, &k.frame
	if err := c.World.Read(f.Y, f.T); err != nil {
		return asFault(WorldError, err)
	}
	if err := c.Estimator.Estimate(f); err != nil {
		return asFault(OtherError, err)
	}
	if !f.Armed {
		c.stillness.observe(f)
		return nil
	}
	if err := checkFinite(f, c.Problem.Model.States); err != nil {
		return err
	}
	for _, guard := range c.Guards {
		if err := guard.Check(f); err != nil {
			return asFault(OtherError, err)
		}
	}
	if !k.fresh {
		c.Controller.Skip(missed)
	}
	k.fresh = false
	if err := c.Controller.Step(f.U, f.X); err != nil {
		return asFault(NotFinite, err)
	}
	if k.canceller != nil {
		k.canceller.Cancel(f.U)
	}
	if err := c.World.Write(f.U); err != nil {
		return asFault(WorldError, err)
	}
	return nil
}

// catch, when deferred, turns a panic into a fault.
func catch(err *error) {
	if r := recover(); r != nil {
		*err = Faultf(Panic, "%v", r)
	}
}

// asFault names err after guard, unless it is a fault already.
func asFault(guard string, err error) error {
	if _, ok := errors.AsType[*Fault](err); ok {
		return err
	}
	return &Fault{guard, err}
}
